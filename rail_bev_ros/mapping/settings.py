"""What a segmenting or mapping job can be told."""

from dataclasses import dataclass, field
from pathlib import Path

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.tracks import STANDARD_GAUGE_M


@dataclass(frozen=True)
class SegmentSettings:
    """`ray` is a cluster's address. `tile_points` bounds one call of the network; None suits the device."""

    model: Path | None = None
    device: str = "auto"
    ray: str | None = None
    tile_points: int | None = None
    chunk_points: int = 1_600_000  # read and written at a time: two LAZ chunks for each of 16 cores

    def __post_init__(self) -> None:
        if self.tile_points is not None and self.tile_points < 1000:
            raise InputError(f"tile_points {self.tile_points}: expected 1000 or more")


@dataclass(frozen=True)
class MapSettings:
    """`margin_m` widens the clearance profile. `keep_classes` maps from the inputs' own `rail_class`.

    For a bag, `topic` names the cloud, `odometry_topic` and `fixed_frame` where its poses come from, and
    `lidar_pose` (x, y, z, roll, pitch, yaw) the sensor's mount, each only where the bag leaves it open.
    """

    segment: SegmentSettings = field(default_factory=SegmentSettings)
    gauge_m: float = STANDARD_GAUGE_M
    profile: str = "G2"
    custom_profile: tuple[float, ...] = ()
    margin_m: float = 0.5
    keep_classes: bool = False
    topic: str | None = None
    odometry_topic: str | None = None
    fixed_frame: str | None = None
    lidar_pose: tuple[float, ...] | None = None
    deskew: bool = True  # off for a bag whose clouds carry times but are compensated already
    max_range_m: float = 80.0  # of a bag's points: further out, errors of pose blur the rails

    def __post_init__(self) -> None:
        if not 0.6 <= self.gauge_m <= 1.7:
            raise InputError(f"gauge {self.gauge_m}: expected metres, from 0.6 to 1.7")
        if not 0 <= self.margin_m <= 3:
            raise InputError(f"margin {self.margin_m}: expected metres, from 0 to 3")
        if not self.max_range_m >= 5:
            raise InputError(f"max range {self.max_range_m}: expected 5 metres or more")
