"""Every setting of the onboard pipeline. ROS parameters and command options derive from these."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import pose_from_xyz_rpy
from rail_bev_ros.geometry.profiles import Profile, choose_profile
from rail_bev_ros.geometry.tracks import STANDARD_GAUGE_M
from rail_bev_ros.parameters import override, read_parameter_file, setting, validate

# These may share a file with the pipeline's settings, but belong to the node or to ROS.
_NODE_PARAMETERS = ("node.", "config", "use_sim_time", "qos_overrides.", "start_type_description_service")


@dataclass(frozen=True)
class LidarSettings:
    pose: tuple[float, ...] = setting((), "Mount: x, y, z, roll, pitch, yaw (m, rad). Unset: /tf_static")
    extra_topics: tuple[str, ...] = setting((), "Further PointCloud2 topics to merge with the first")
    extra_poses: tuple[float, ...] = setting((), "Six numbers for each further topic. Unset: /tf_static")
    intensity_max: float = setting(0.0, "Intensity is clipped here. 0: the scale comes from each cloud", 0)
    deskew: bool = setting(True, "Undo the train's motion during a sweep, given point times and odometry")
    blind_zone_m: float = setting(10.0, "Longest stretch before the front that may be out of view", 0, 50)
    frozen_repeats: int = setting(3, "Identical repeats of a cloud that mean a frozen LiDAR. 0: never", 0)
    max_points: int = setting(10_000_000, "A larger cloud is refused", 1)

    def mount(self, index: int = 0) -> np.ndarray | None:
        """The configured pose (4, 4) of the first LiDAR or of further LiDAR `index`, if there is one."""
        values = self.extra_poses[6 * index - 6 : 6 * index] if index else self.pose
        return pose_from_xyz_rpy(values) if values else None


@dataclass(frozen=True)
class CameraSettings:
    calibration: str = setting("", "Calibration file. Unset: CameraInfo")
    pose: tuple[float, ...] = setting((), "Mount of the forward-left-up camera body. Unset: /tf_static")


@dataclass(frozen=True)
class TrainSettings:
    front_offset_m: float = setting(0.0, "How far the train's front is ahead of the origin", -30, 30)
    body_boxes: tuple[float, ...] = setting((), "Own body to mask: x, y, z minima, then maxima, per box")
    reaction_s: float = setting(2.0, "Delay before the brakes act", 0, 60)
    braking_mps2: float = setting(1.0, "Deceleration for the stopping distance", 0.05, 10)
    bogie_spacing_m: float = setting(12.0, "Between the bogie pivots, for the overthrow on curves", 0, 30)
    overhang_m: float = setting(2.5, "From a bogie pivot to the vehicle's end, for the same", 0, 10)


@dataclass(frozen=True)
class ClearanceSettings:
    profile: str = setting("G2", "G2, GC or custom")
    custom_profile: tuple[float, ...] = setting((), "Half-width and height pairs in metres, bottom to top")
    gauge_m: float = setting(STANDARD_GAUGE_M, "Distance between the rails' inner faces", 0.5, 2)
    min_height_m: float = setting(0.4, "`clear` covers whatever is this high above rail top", 0.05, 2)
    low_height_m: float = setting(0.15, "Near the train it also covers solid things this high", 0.05, 2)
    edge_margin_m: float = setting(0.15, "Things that reach less far into the profile do not block", 0, 0.5)
    near_m: float = setting(1.0, "Objects within this of the profile are `near`", 0, 10)

    @property
    def outline(self) -> Profile:
        return choose_profile(self.profile, self.custom_profile)


@dataclass(frozen=True)
class DetectionSettings:
    min_score: float = setting(0.3, "Boxes that score lower are not published", 0, 1)
    corridor_refinement: bool = setting(False, "Lower the scores of boxes far from every track")
    recovery: bool = setting(True, "Publish weak boxes in the gauge that the points or the past confirm")
    memory_s: float = setting(1.0, "How long an unseen object keeps its id", 0, 10)


@dataclass(frozen=True)
class AlarmSettings:
    margin_m: float = setting(20.0, "`brake` comes this far before the stopping distance", 0, 500)
    hold_s: float = setting(2.0, "How long a level is held after its cause has gone", 0, 60)


@dataclass(frozen=True)
class OnboardSettings:
    model: str = setting("", "TorchScript file. Unset: the shipped weights")
    device: str = setting("auto", "auto, cpu, cuda or cuda:N")
    lidar: LidarSettings = field(default_factory=LidarSettings)
    camera: CameraSettings = field(default_factory=CameraSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    clearance: ClearanceSettings = field(default_factory=ClearanceSettings)
    detection: DetectionSettings = field(default_factory=DetectionSettings)
    alarm: AlarmSettings = field(default_factory=AlarmSettings)

    def __post_init__(self) -> None:
        validate(self)
        _check_poses("lidar.pose", self.lidar.pose, 1)
        _check_poses("lidar.extra_poses", self.lidar.extra_poses, len(self.lidar.extra_topics))
        _check_poses("camera.pose", self.camera.pose, 1)
        body = self.train.body_boxes
        if len(body) % 6 or (np.diff(np.reshape(body, (-1, 2, 3)), axis=1) <= 0).any():
            raise InputError("train.body_boxes: expected x, y, z minima, then larger maxima, for each box")
        choose_profile(self.clearance.profile, self.clearance.custom_profile)


def load_settings(path: Path | None = None, overrides: Mapping[str, Any] | None = None) -> OnboardSettings:
    """The defaults, then a parameter file, then `overrides` by dotted name (None changes nothing)."""
    settings = OnboardSettings()
    if path is not None:
        values = {k: v for k, v in read_parameter_file(path).items() if not k.startswith(_NODE_PARAMETERS)}
        try:
            settings = override(settings, values)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    return override(settings, overrides or {})


def _check_poses(name: str, values: tuple[float, ...], count: int) -> None:
    if len(values) not in (0, 6 * count):
        raise InputError(f"{name}: expected {6 * count} numbers (x y z roll pitch yaw), got {len(values)}")
    if (np.abs(np.reshape(values, (-1, 6))[:, 3:]) > 2 * np.pi + 0.01).any():
        raise InputError(f"{name}: angles are in radians, and these look like degrees")
