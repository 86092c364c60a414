"""One frame of a scene as a rig sees it, with its ground truth."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from rail_bev_ros.geometry.boxes import LABELS, Box
from rail_bev_ros.geometry.frames import transform
from rail_bev_ros.geometry.scenes import Frame, Labels
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.sim.raycast.caster import RayCaster
from rail_bev_ros.sim.rigs import Rig
from rail_bev_ros.sim.scene import Scene
from rail_bev_ros.sim.sensors.camera import render_image
from rail_bev_ros.sim.sensors.lidar import scan
from rail_bev_ros.sim.world.trackwork import track_owner

FEWEST_POINTS = 5
_STRETCH_M = 10.0
_FARTHEST_M = 250.0


@dataclass(frozen=True)
class Capture:
    """`pose` is the train in the world. `boxes[i]` is actor i, seen or not. For each point there is its time
    after the stamp, its `RailClass` (0 for an outlier) and its owner: an actor's index, or below 0.
    """

    frame: Frame
    labels: Labels
    pose: np.ndarray
    boxes: list[Box]
    time_s: np.ndarray
    rail_class: np.ndarray
    owner: np.ndarray


def capture(
    scene: Scene,
    rig: Rig,
    time_s: float = 0.0,
    *,
    image: bool = False,
    visibility_m: float = math.inf,
    rain_mm_h: float = 0.0,
) -> Capture:
    """Scan the scene. The same arguments give the same result.

    A box is labelled if it has five returns, and ignored otherwise. A track is labelled from the first to the
    last 10 m that hold five returns from its rails, sleepers or bed.
    """
    generator = torch.Generator().manual_seed((scene.seed * 1_000_003 + round(time_s * 1000)) % 2**63)
    solids, pose = scene.solids(time_s), scene.train_pose(time_s)
    caster = RayCaster(
        solids, np.array([(pose @ lidar.pose)[:3, 3] for lidar in rig.lidars]), rig.divergence_rad
    )
    returns = scan(caster, rig, pose, generator, visibility_m, rain_mm_h)
    points, times, sensor, rail_class, owner = (values.numpy() for values in vars(returns).values())
    frame = Frame(
        time_s,
        points,
        render_image(solids, rig.camera, pose, scene.seed, generator, visibility_m) if image else None,
        rig.camera if image else None,
        origins=np.array([lidar.pose[:3, 3] for lidar in rig.lidars]),
        sensor=sensor,
        speed_mps=scene.layout.spec.travel(time_s)[1],
    )

    to_train = np.linalg.inv(pose)
    boxes = _boxes(scene, to_train, time_s)
    counts = np.bincount(owner[owner >= 0], minlength=len(boxes))
    labelled = [
        box.label in LABELS and count >= FEWEST_POINTS for box, count in zip(boxes, counts, strict=True)
    ]
    ahead = [_ahead(track, to_train) for track in scene.tracks]
    seen = [_seen(track, points[owner == track_owner(i), 0]) for i, track in enumerate(ahead) if track]
    labels = Labels(
        [track for track in seen if track],
        [box for box, wanted in zip(boxes, labelled, strict=True) if wanted],
        [box for box, wanted in zip(boxes, labelled, strict=True) if not wanted],
        ego_ahead=next((track for track in ahead if track and track.ego), None),
    )
    return Capture(frame, labels, pose, boxes, times, rail_class, owner)


def _boxes(scene: Scene, to_train: np.ndarray, time_s: float) -> list[Box]:
    boxes = []
    for actor, pose in zip(scene.actors, to_train @ scene.actor_poses(time_s), strict=True):
        x, y, z = (pose[:3, 3] + pose[:3, 2] * actor.middle_m).tolist()
        length, width, height = actor.size.tolist()
        boxes.append(
            Box(actor.label, 1.0, (x, y, z), (length, width, height), math.atan2(pose[1, 0], pose[0, 0]))
        )
    return boxes


def _ahead(track: Track, to_train: np.ndarray) -> Track | None:
    """The track in the train frame, for as long as it leads away from the train."""
    left, right = transform(to_train, track.left), transform(to_train, track.right)
    x = (left[:, 0] + right[:, 0]) / 2
    onward = np.logical_and.accumulate((np.diff(x, prepend=-np.inf) > 0.5) | (x < 0))
    return _between(Track(left[onward], right[onward], track.ego), 0, _FARTHEST_M)


def _seen(track: Track, return_x: np.ndarray) -> Track | None:
    x = np.sort(return_x[return_x > 0])
    first, last = x[: 1 - FEWEST_POINTS], x[FEWEST_POINTS - 1 :]
    dense = last - first < _STRETCH_M
    return _between(track, 0 if track.ego else first[dense][0], last[dense][-1]) if dense.any() else None


def _between(track: Track, begins: float, ends: float) -> Track | None:
    """The part of a track between two values of x, if it is 5 m long."""
    x = track.centre[:, 0]
    if len(x) < 2 or (ends := min(ends, x[-1])) - (begins := max(begins, x[0])) < 5:
        return None
    at = np.r_[begins, x[(x > begins + 0.1) & (x < ends - 0.1)], ends]
    left, right = (
        np.column_stack([np.interp(at, x, axis) for axis in rail.T]) for rail in (track.left, track.right)
    )
    return Track(left, right, track.ego)
