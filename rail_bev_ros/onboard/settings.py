"""Every setting of the onboard pipeline. ROS parameters and command options derive from these.

`rail-bev --help` reads this module, so what loads SciPy or Numba is imported where it is used.
"""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.tracks import STANDARD_GAUGE_M
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.parameter_files import EVERY_NODE, full_name, matches, read_parameter_file, read_sections
from rail_bev_ros.parameters import Settings, override, setting

if TYPE_CHECKING:
    from rail_bev_ros.geometry.profiles import Profile

# These may share a file with the pipeline's settings, but belong to the node or to ROS.
_NODE_PARAMETERS = ("node.", "config", "use_sim_time", "qos_overrides.", "start_type_description_service")


class LidarSettings(Settings):
    pose: tuple[float, ...] = setting(
        (),
        "Mount: x, y, z, roll, pitch, yaw (m, rad). Unset: /tf_static",
        example=[0.0, 0.0, 2.1, 0.0, 0.0, 0.0],
    )
    extra_topics: tuple[str, ...] = setting(
        (), "Further PointCloud2 topics to merge with the first", example=["/lidar_left/points"]
    )
    extra_poses: tuple[float, ...] = setting(
        (), "Six numbers for each further topic. Unset: /tf_static", example=[0.2, 1.1, 1.7, 0.0, 0.0, 0.87]
    )
    intensity_max: float = setting(0.0, "Intensity is clipped here. 0: the scale comes from each cloud", 0)
    deskew: bool = setting(True, "Undo the train's motion during a sweep. Off if the driver has done it")
    blind_zone_m: float = setting(10.0, "Longest stretch before the front that may be out of view", 0, 50)
    frozen_repeats: int = setting(3, "Identical repeats of a cloud that mean a frozen LiDAR. 0: never", 0)
    max_points: int = setting(10_000_000, "A larger cloud is refused", 1)

    def mount(self, index: int = 0) -> np.ndarray | None:
        """The configured pose (4, 4) of the first LiDAR or of further LiDAR `index`, if there is one."""
        from rail_bev_ros.geometry.frames import pose_from_xyz_rpy

        values = self.extra_poses[6 * index - 6 : 6 * index] if index else self.pose
        return pose_from_xyz_rpy(values) if values else None


class CameraSettings(Settings):
    calibration: str = setting("", "Calibration file. Unset: CameraInfo")
    pose: tuple[float, ...] = setting(
        (),
        "Mount of the forward-left-up camera body. Unset: /tf_static",
        example=[0.1, 0.0, 2.05, 0.0, 0.0, 0.0],
    )


class TrainSettings(Settings):
    front_offset_m: float = setting(0.0, "How far the train's front is ahead of the origin", -30, 30)
    body_boxes: tuple[float, ...] = setting(
        (), "Own body to mask: x, y, z minima, then maxima, per box", example=[-0.5, -0.4, 0.6, 0.7, 0.4, 1.4]
    )
    reaction_s: float = setting(2.0, "Delay before the brakes act", 0, 60)
    braking_mps2: float = setting(1.0, "Deceleration for the stopping distance", 0.05, 10)
    bogie_spacing_m: float = setting(12.0, "Between the bogie pivots, for the overthrow on curves", 0, 30)
    overhang_m: float = setting(2.5, "From a bogie pivot to the vehicle's end, for the same", 0, 10)
    length_m: float = setting(
        100.0, "Whoever heads into the gauge before this much has passed is warned of", 0, 2000
    )


class ClearanceSettings(Settings):
    profile: str = setting("G2", "G2, GC or custom")
    custom_profile: tuple[float, ...] = setting(
        (),
        "Half-width and height pairs in metres, bottom to top",
        example=[1.2, 0.1, 1.35, 0.4, 1.35, 3.2, 0.8, 3.9],
    )
    gauge_m: float = setting(STANDARD_GAUGE_M, "Distance between the rails' inner faces", 0.5, 2)
    min_height_m: float = setting(0.4, "`clear` covers whatever is this high above rail top", 0.05, 2)
    low_height_m: float = setting(0.15, "Near the train it also covers solid things this high", 0.05, 2)
    edge_margin_m: float = setting(0.15, "Things that reach less far into the profile do not block", 0, 0.5)
    near_m: float = setting(1.0, "Objects within this of the profile are `near`", 0, 10)

    @property
    def outline(self) -> "Profile":
        from rail_bev_ros.geometry.profiles import choose_profile

        return choose_profile(self.profile, self.custom_profile)


class DetectionSettings(Settings):
    min_score: float = setting(0.3, "Boxes that score lower are not published", 0, 1)
    corridor_refinement: bool = setting(False, "Lower the scores of boxes far from every track")
    recovery: bool = setting(True, "Publish weak boxes in the gauge that the points or the past confirm")
    memory_s: float = setting(1.0, "How long an unseen object keeps its id", 0, 10)


class AlarmSettings(Settings):
    margin_m: float = setting(20.0, "`brake` comes this far before the stopping distance", 0, 500)
    hold_s: float = setting(2.0, "How long a level is held after its cause has gone", 0, 60)


class OnboardSettings(Settings):
    model: str = setting("", "TorchScript file. Unset: the shipped weights")
    device: str = setting("auto", "auto, cpu, cuda or cuda:N")
    lidar: LidarSettings = field(default_factory=LidarSettings)
    camera: CameraSettings = field(default_factory=CameraSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    clearance: ClearanceSettings = field(default_factory=ClearanceSettings)
    detection: DetectionSettings = field(default_factory=DetectionSettings)
    alarm: AlarmSettings = field(default_factory=AlarmSettings)

    def __post_init__(self) -> None:
        _check_poses("lidar.pose", self.lidar.pose, 1)
        _check_poses("lidar.extra_poses", self.lidar.extra_poses, len(self.lidar.extra_topics))
        _check_poses("camera.pose", self.camera.pose, 1)
        body = self.train.body_boxes
        if len(body) % 6 or (np.diff(np.reshape(body, (-1, 2, 3)), axis=1) <= 0).any():
            raise InputError("train.body_boxes: expected x, y, z minima, then larger maxima, for each box")
        _ = self.clearance.outline  # Refuses a bad profile.


def load_settings(
    path: Path | None = None, overrides: Mapping[str, Any] | None = None, node: str | None = None
) -> OnboardSettings:
    """The defaults, then a parameter file, then `overrides` by dotted name (None changes nothing).

    `node` is the full name of the node whose sections to read, where the file has sections for several.
    """
    settings = OnboardSettings()
    if path is not None:
        values = read_parameter_file(path, full_name(node) if node else choose_node(path))
        with blame(path):
            settings = override(
                settings, {k: v for k, v in values.items() if not k.startswith(_NODE_PARAMETERS)}
            )
    return override(settings, overrides or {})


def choose_node(path: Path, asked: str | None = None) -> str:
    """The node that a command stands in for: the one `asked` for, or the file's only onboard node."""
    sections = read_sections(path)
    groups = {*OnboardSettings.__pydantic_fields__, "node"}
    # The segmentation node has a `model` and a `device` too.
    onboard = [
        section
        for section, values in sections.items()
        if section == EVERY_NODE
        or (not section.endswith("/segmentation") and groups & {name.partition(".")[0] for name in values})
    ] or list(sections)
    nodes = [one for one in onboard if not any(matches(one, other) for other in onboard if other != one)]
    if asked:
        # A mistyped name would still match the section for every node, and so lose its own settings unseen.
        named, asked = sections.keys() - {EVERY_NODE}, full_name(asked)
        if not named or asked == EVERY_NODE or any(matches(section, asked) for section in named):
            return asked
        raise InputError(f"{path}: has no section for {asked}, only for {', '.join(sections)}")
    if len(nodes) != 1 and sections:
        raise InputError(f"{path}: has sections for {', '.join(nodes or onboard)}; choose one with --node")
    return nodes[0] if nodes else EVERY_NODE


def _check_poses(name: str, values: tuple[float, ...], count: int) -> None:
    if len(values) not in (0, 6 * count):
        raise InputError(f"{name}: expected {6 * count} numbers (x y z roll pitch yaw), got {len(values)}")
    if (np.abs(np.reshape(values, (-1, 6))[:, 3:]) > 2 * np.pi + 0.01).any():
        raise InputError(f"{name}: angles are in radians, and these look like degrees")
