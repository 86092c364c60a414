"""RViz markers. Each array starts by deleting the last one, and its markers expire by themselves."""

import cmath
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose, Vector3
from rclpy.duration import Duration
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.onboard.results import Perception, Status
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.viz import palette
from rail_bev_ros.viz.banner import alert, figures, status_colour
from rail_bev_ros.viz.drawing import by_urgency, distance_m
from rail_bev_ros.viz.palette import Colour
from rail_bev_ros.viz.text import Area

GAUGE_STEP_M = 5
MAX_LABELS = 40
# The viewpoint of config/onboard.rviz: x and z, and how far it looks down.
EYE_M, EYE_PITCH_RAD = (-22.2, 17.3), 0.32


def marker_array(markers: Iterable[Marker], header: Header, lifetime_s: float = 0.0) -> MarkerArray:
    """A `lifetime_s` of 0 is for ever."""
    lifetime, kept = Duration(seconds=lifetime_s).to_msg(), list(markers)
    for number, marker in enumerate(kept):
        marker.header, marker.id, marker.lifetime = header, number, lifetime
    return MarkerArray(markers=[Marker(header=header, action=Marker.DELETEALL), *kept])


def point(xyz: Any) -> Point:
    # rclpy writes anything but a Python float as garbage.
    return Point(x=float(xyz[0]), y=float(xyz[1]), z=float(xyz[2]))


def upright_pose(xyz: Any, yaw: float = 0.0) -> Pose:
    pose = Pose(position=point(xyz))
    pose.orientation.z, pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    return pose


def vector(xyz: Any) -> Vector3:
    return Vector3(x=float(xyz[0]), y=float(xyz[1]), z=float(xyz[2]))


def shape(name: str, kind: int, colour: Colour, scale: Any, alpha: float = 1.0, **fields: Any) -> Marker:
    blue, green, red = (value / 255 for value in colour)
    tint = ColorRGBA(r=red, g=green, b=blue, a=alpha)
    return Marker(ns=name, type=kind, color=tint, scale=vector(scale), **fields)


def line(name: str, xyz: np.ndarray, colour: Colour, width_m: float, kind: int = Marker.LINE_STRIP) -> Marker:
    return shape(name, kind, colour, (width_m, 0, 0), points=[point(vertex) for vertex in xyz.tolist()])


def thinned(xyz: np.ndarray) -> np.ndarray:
    """Messages are built vertex by vertex in Python. A rail's every third strays 2 cm from a 150 m curve."""
    return np.vstack([xyz[:-1:3], xyz[-1:]])


def label(name: str, text: str, xyz: Any, colour: Colour, height_m: float = 0.7) -> Marker:
    # RViz draws a space several letters wide.
    text = text.replace(" ", "\n")
    return shape(name, Marker.TEXT_VIEW_FACING, colour, (0, 0, height_m), text=text, pose=upright_pose(xyz))


def rail_markers(perception: Perception, settings: OnboardSettings) -> Iterator[Marker]:
    """Every rail, and the gauge as far as it is clear."""
    for track in perception.tracks:
        name, colour = ("ego_rails", palette.EGO_RAIL) if track.ego else ("rails", palette.OTHER_RAIL)
        for rail in (track.left, track.right):
            yield line(name, thinned(rail), colour, 0.12)
    if perception.ego is not None and perception.status.clear_m > 0:
        yield _gauge(perception.ego, perception.status, settings)


def _gauge(ego: Track, status: Status, settings: OnboardSettings) -> Marker:
    """One stroke: out along the left of the floor, round the profile, and back along the right."""
    profile = settings.clearance.outline
    along = np.append(np.arange(0, status.clear_m, GAUGE_STEP_M), status.clear_m)
    side = np.column_stack([along, np.full_like(along, profile.half_width_m), np.zeros_like(along)])
    gate = np.column_stack([np.full(len(profile.polygon), status.clear_m), profile.polygon])
    corridor = Corridor(ego, ego.centre[0, 0] - settings.train.front_offset_m)
    stroke = corridor.position(np.vstack([side, gate, side[::-1] * [1, -1, 1]]))
    return line("gauge", stroke, status_colour(status), 0.08)


def obstacle_markers(perception: Perception, settings: OnboardSettings) -> Iterator[Marker]:
    """A label that would cover the status, or a more urgent label, in the shipped RViz view is left out."""
    taken = [label_area(status_marker(perception.status, settings))]
    for rank, obstacle in enumerate(by_urgency(perception.obstacles)):
        colour, (x, y, z) = palette.ZONE_COLOURS[obstacle.zone], obstacle.center
        pose = upright_pose(obstacle.center, obstacle.yaw)
        yield shape("boxes", Marker.CUBE, colour, obstacle.size, alpha=0.55, pose=pose)
        if rank < MAX_LABELS:
            text = f"{obstacle.label} {distance_m(obstacle):.0f}m"
            marker = label("labels", text, (x, y, z + obstacle.size[2] / 2 + 1), colour)
            if not any(map((area := label_area(marker)).overlaps, taken)):
                taken.append(area)
                yield marker


def status_marker(status: Status, settings: OnboardSettings) -> Marker:
    """High above the train's front, where the shipped view has sky behind it."""
    words = [status.state.upper() + ("" if status.state == "unknown" else f":{status.clear_m:.0f}m")]
    words += [alert(status)] if status.level == "none" and alert(status) else []
    words += [f"{name}:{value}" for name, value in figures(status).items()]
    text = " ".join(word.replace(" km/h", "km/h").replace(" ", "_") for word in words)
    return label("status", text, (settings.train.front_offset_m + 5, 0, 16.5), status_colour(status), 0.7)


def label_area(marker: Marker) -> Area:
    """What a label covers in the shipped view, in focal lengths. A letter is about 0.6 lines wide."""
    lines, at = marker.text.split("\n"), marker.pose.position
    offset = complex(at.x - EYE_M[0], at.z - EYE_M[1]) * cmath.exp(1j * EYE_PITCH_RAD)
    depth, x, y = max(offset.real, 1), -at.y, -offset.imag
    across, up = 0.3 * marker.scale.z * max(map(len, lines)), 0.5 * marker.scale.z * len(lines)
    return Area((x - across) / depth, (y - up) / depth, (x + across) / depth, (y + up) / depth)
