"""What a segmenting or mapping job can be told."""

from dataclasses import field
from pathlib import Path

from rail_bev_ros.geometry.tracks import STANDARD_GAUGE_M
from rail_bev_ros.parameters import Settings, setting


class SegmentSettings(Settings):
    model: Path | None = setting(None, "A model file. Unset: the shipped weights")
    device: str = setting("auto", "auto, cpu, cuda or cuda:N")
    ray: str | None = setting(None, "Address of a Ray cluster on which to label the tiles")
    tile_points: int | None = setting(
        None, "Points in one call of the network; fewer need less memory. Unset: suits the device", 1000
    )
    # Two LAZ chunks for each of 16 cores.
    chunk_points: int = setting(1_600_000, "Points read and written at a time", 1)


class MapSettings(Settings):
    segment: SegmentSettings = field(default_factory=SegmentSettings)
    gauge_m: float = setting(STANDARD_GAUGE_M, "Nominal gauge in metres", 0.6, 1.7)
    profile: str = setting("G2", "Clearance profile: G2, GC, or custom with `custom_profile`")
    custom_profile: tuple[float, ...] = setting((), "Half-width and height pairs in metres, bottom to top")
    margin_m: float = setting(0.5, "Metres by which to widen the profile", 0, 3)
    keep_classes: bool = setting(False, "Map from the inputs' own `rail_class`; do not segment")
    topic: str | None = setting(None, "A bag's cloud topic, if it has several")
    odometry_topic: str | None = setting(None, "The topic of a bag's poses, if it has several")
    fixed_frame: str | None = setting(None, "Take a bag's poses from /tf, in this frame")
    lidar_pose: tuple[float, ...] | None = setting(
        None, "The LiDAR in base_link: x, y, z, roll, pitch, yaw (m, rad). Unset: /tf_static"
    )
    deskew: bool = setting(
        True, "Undo the motion during a sweep. Off for clouds that are compensated already"
    )
    max_range_m: float = setting(
        80.0, "Leave out a bag's points beyond this, where pose errors blur rails", 5
    )
