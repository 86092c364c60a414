"""One frame's result on every output topic of the onboard node."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2, PointField, Range
from std_msgs.msg import Float32, Header, String
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose
from visualization_msgs.msg import MarkerArray

from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.io.ros.messages import encode_cloud, encode_image, nanoseconds
from rail_bev_ros.nodes import markers
from rail_bev_ros.nodes.onboard.settings import NodeSettings
from rail_bev_ros.onboard.results import Obstacle, Perception, Status
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.viz.camera_view import overlay

TOPICS = {
    "clear_distance": Range,
    "level": String,
    "permitted_speed": Float32,
    "result": String,
    "obstacles": MarkerArray,
    "rails": MarkerArray,
    "status": MarkerArray,
    "detections": Detection3DArray,
    "ego_track": Path,
    "points": PointCloud2,
    "overlay": Image,
}
POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity")])


class Outputs:
    """A message is only built while its topic has a subscriber."""

    def __init__(self, node: Node, settings: OnboardSettings, own: NodeSettings) -> None:
        self._settings, self._own = settings, own
        self._publishers = {
            name: node.create_publisher(kind, f"~/output/{name}", 1 if kind in (Image, PointCloud2) else 10)
            for name, kind in TOPICS.items()
        }

    def publish(self, perception: Perception, header: Header) -> None:
        """What a driver needs goes out first."""
        settings, status = self._settings, perception.status

        def shown(items: Any) -> MarkerArray:
            return markers.marker_array(items, header, self._own.stale_s)

        self._send("clear_distance", lambda: clear_distance(status, header))
        self._send("level", lambda: String(data=status.level))
        self._send("permitted_speed", lambda: Float32(data=float(status.permitted_mps)))
        self._send("result", lambda: String(data=perception.to_json()))
        self._send("obstacles", lambda: shown(markers.obstacle_markers(perception, settings)))
        self._send("rails", lambda: shown(markers.rail_markers(perception, settings)))
        self._send("status", lambda: shown([markers.status_marker(status, settings)]))
        self._send("detections", lambda: detections(perception.obstacles, header))
        self._send("ego_track", lambda: centre_line(perception.ego, header))

    def show(self, frame: Frame, perception: Perception, header: Header) -> None:
        """The merged cloud and the overlay, which are for people and take longer."""

        def picture() -> np.ndarray:
            return overlay(frame, perception, self._settings, self._own.overlay_width)

        fields = frame.points.reshape(-1).view(POINT)
        self._send("points", lambda: encode_cloud(PointCloud2(header=header), fields, PointField))
        self._send("overlay", lambda: encode_image(Image(header=header), picture()))

    def _send(self, name: str, build: Callable[[], Any]) -> None:
        if self._publishers[name].get_subscription_count():
            self._publishers[name].publish(build())


def header_at(stamp: float, frame_id: str) -> Header:
    sec, nanosec = divmod(nanoseconds(stamp), 10**9)
    return Header(stamp=Time(sec=min(sec, 2**31 - 1), nanosec=nanosec), frame_id=frame_id)


def clear_distance(status: Status, header: Header) -> Range:
    """REP 117. A reader takes all that is short of `range` for free, and with +Inf all short of `max_range`.

    So neither may reach past `clear_m`, even where a doubt ends it before the obstacle or the view does.
    """
    distance = {"blocked": status.clear_m, "clear": math.inf, "unknown": math.nan}[status.state]
    return Range(
        header=header,
        radiation_type=Range.INFRARED,
        min_range=float(min(status.blind_m, status.clear_m)),
        max_range=float(max(status.seen_m, status.clear_m) if status.state == "blocked" else status.clear_m),
        range=float(distance),
    )


def detections(obstacles: list[Obstacle], header: Header) -> Detection3DArray:
    found = []
    for obstacle in obstacles:
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id, result.hypothesis.score = obstacle.label, float(obstacle.score)
        detection = Detection3D(header=header, id=str(obstacle.id), results=[result])
        detection.bbox.center = result.pose.pose = markers.upright_pose(obstacle.center, obstacle.yaw)
        detection.bbox.size = markers.vector(obstacle.size)
        found.append(detection)
    return Detection3DArray(header=header, detections=found)


def centre_line(ego: Track | None, header: Header) -> Path:
    if ego is None or len(ego.centre) < 2:
        return Path(header=header)
    step = np.gradient(ego.centre, axis=0)
    vertices = zip(ego.centre.tolist(), np.arctan2(step[:, 1], step[:, 0]).tolist(), strict=True)
    poses = [PoseStamped(header=header, pose=markers.upright_pose(*vertex)) for vertex in vertices]
    return Path(header=header, poses=poses)
