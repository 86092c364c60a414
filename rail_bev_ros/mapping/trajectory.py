"""Where a bag's LiDAR was at any time: from odometry, from /tf, or from the scans themselves."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import make_pose, pose_from_xyz_rpy, transform
from rail_bev_ros.io.ros.bags import ODOMETRY, TRANSFORMS, Bag
from rail_bev_ros.io.ros.messages import decode_odometry, decode_pose, stamp_of
from rail_bev_ros.io.ros.transforms import TRAIN_FRAME, TransformTree
from rail_bev_ros.mapping.settings import MapSettings
from rail_bev_ros.motion.registration import Keypoints, register, search_along_track

MAX_GAP_S = 1.5  # between two poses; across a longer gap the train could be anywhere
MAX_OVERRUN_S = 0.25  # past the first or last pose
MAX_STEP_M = 8.0  # between two scans: 290 km/h at 10 Hz
KEYPOINTS = 12_000


class BagScan(NamedTuple):
    """Valid points (N, 3) in the sensor's frame, each measured `delays` (N,) seconds after `stamp`.

    An `onboard.sweeps.Sweep` keeps its invalid points and has a mount; a `Trajectory` places this one.
    """

    stamp: float
    frame_id: str
    xyz: np.ndarray
    intensity: np.ndarray
    delays: np.ndarray


class Motion:
    """One frame's pose in another over time. A pose that never changes holds at any time."""

    def __init__(self, samples: Sequence[tuple[float, np.ndarray]]) -> None:
        self.stamps, kept = np.unique([stamp for stamp, _ in samples], return_index=True)
        self.poses = np.array([samples[index][1] for index in kept])
        self.fixed = bool((self.poses == self.poses[0]).all())

    def at(self, time: float) -> np.ndarray | None:
        if self.fixed:
            return self.poses[0]
        after = int(np.clip(np.searchsorted(self.stamps, time), 1, len(self.stamps) - 1))
        (start, end), (first, second) = self.stamps[after - 1 : after + 1], self.poses[after - 1 : after + 1]
        if end - start > MAX_GAP_S or not start - MAX_OVERRUN_S <= time <= end + MAX_OVERRUN_S:
            return None
        share, step = (time - start) / (end - start), np.linalg.inv(first) @ second
        turn = Rotation.from_matrix(step[:3, :3]).as_rotvec()
        return first @ make_pose(share * step[:3, 3], Rotation.from_rotvec(share * turn))


class Trajectory(NamedTuple):
    """`links` lead from the sensor's frame to the map's. `source` says where they came from."""

    links: list[Motion]
    source: str

    def at(self, time: float) -> np.ndarray | None:
        pose = np.eye(4)
        for link in self.links:
            if (step := link.at(time)) is None:
                return None
            pose = step @ pose
        return pose


def find_trajectory(bag: Bag, frame: str, scans: Iterable[BagScan], settings: MapSettings) -> Trajectory:
    """The path of `frame`. `scans` is read only if the bag holds no poses."""
    static = bag.static_transforms()
    if settings.lidar_pose is not None and frame.lstrip("/") != TRAIN_FRAME:
        static.add(TRAIN_FRAME, frame, pose_from_xyz_rpy(settings.lidar_pose))
    odometry = {} if settings.fixed_frame else _odometry(bag, settings.odometry_topic)
    if links := _chain(frame, dict(odometry), static, None):
        return Trajectory(links, "odometry")
    moving = _transforms(bag)
    links = _chain(frame, odometry | moving, static, settings.fixed_frame)
    if links and (settings.fixed_frame or not all(link.fixed for link in links)):
        return Trajectory(links, "/tf")
    if settings.fixed_frame:
        raise InputError(f"no transforms lead from {frame!r} to {settings.fixed_frame!r}")
    posed = [*odometry, *(child for child in moving if child == TRAIN_FRAME and not moving[child][1].fixed)]
    if posed:
        raise InputError(f"no static transform from {frame!r} to {posed[0]!r}; give --lidar-pose")
    mount = static.find(frame)
    mount = np.eye(4) if mount is None else mount
    return Trajectory([_fixed(mount), _registered(scans, mount)], "scan registration")


def _fixed(pose: np.ndarray) -> Motion:
    return Motion([(0.0, pose)])


def _odometry(bag: Bag, wanted: str | None) -> dict[str, tuple[str, Motion]]:
    """The odometry's one link, by its child frame; none if it only reports speed."""
    if not wanted and not bag.topics_of(ODOMETRY):
        return {}
    messages = [
        decode_odometry(message) for _, _, message in bag.messages([bag.choose_topic(wanted, ODOMETRY)])
    ]
    samples = [(each.stamp, each.pose) for each in messages if each.pose is not None]
    if not samples or ((motion := Motion(samples)).fixed and len(samples) > 1 and messages[-1].linear.any()):
        return {}
    return {messages[0].child_frame_id.lstrip("/") or TRAIN_FRAME: (messages[0].frame_id, motion)}


def _transforms(bag: Bag) -> dict[str, tuple[str, Motion]]:
    """The links on /tf, by child frame."""
    samples = defaultdict(list)
    for _, _, message in bag.messages(
        [name for name in bag.topics_of(TRANSFORMS) if not name.endswith("static")]
    ):
        for link in message.transforms:
            key = link.child_frame_id.lstrip("/"), link.header.frame_id
            samples[key].append((stamp_of(link), decode_pose(link.transform)))
    return {child: (parent, Motion(poses)) for (child, parent), poses in samples.items()}


def _chain(
    frame: str, moving: dict[str, tuple[str, Motion]], static: TransformTree, goal: str | None
) -> list[Motion]:
    """The links from `frame` up to `goal`, or up to the root. Empty if `goal` is not reached."""
    links: list[Motion] = []
    while not goal or (last := static.find(frame, goal)) is None:
        child = next((child for child in moving if static.find(frame, child) is not None), None)
        if child is None:
            return [] if goal else links
        links.append(_fixed(static.pose(frame, child)))
        frame, motion = moving.pop(child)
        links.append(motion)
    return [*links, _fixed(last)]


def _registered(scans: Iterable[BagScan], mount: np.ndarray) -> Motion:
    """The train's poses, each from the scan before it. Skew cancels, since both scans have the same."""
    samples: list[tuple[float, np.ndarray]] = []
    before, step = None, np.eye(4)
    for scan in scans:
        keypoints, pose = Keypoints.of(transform(mount, scan.xyz), KEYPOINTS), np.eye(4)
        if before is not None:
            run_m = search_along_track(before, keypoints, MAX_STEP_M)
            # Where no landmark shows the motion, the train is taken to go on as it did.
            step[0, 3] = step[0, 3] if run_m is None else run_m
            step = register(before, keypoints, step)
            pose = samples[-1][1] @ step
        samples.append((scan.stamp, pose))
        before = keypoints
    return Motion(samples)
