"""What every source of onboard data yields: one instant's sensors, decoded but not yet merged."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.io.calibration import OSDAR23_CAMERA
from rail_bev_ros.io.clouds import Cloud
from rail_bev_ros.io.ros.transforms import TRAIN_FRAME

# Half the period of a 10 Hz sensor.
PAIRING_S = 0.05


@dataclass(frozen=True)
class SourceOptions:
    """Which parts of an input to use. Whatever is None is found in the input, or done without."""

    topic: str | None = None
    image_topic: str | None = None
    odometry_topic: str | None = None
    train_frame: str = TRAIN_FRAME
    image: Path | None = None
    rate_hz: float | None = None
    labels: Path | None = None
    classes: Path | None = None
    camera: str = OSDAR23_CAMERA
    cache: bool = False
    use_images: bool = True


class Scan(NamedTuple):
    """One LiDAR's cloud, and its pose in the train frame: None if the cloud is in that frame already."""

    cloud: Cloud
    mount: np.ndarray | None = None
    name: str = "LiDAR"


@dataclass(frozen=True, eq=False)
class Reading:
    """`rates` are the train's speed (m/s) and yaw rate (rad/s), and `pose` is the train in the world.

    A reading with a `fault` has no usable cloud, and the fault says why. One that is not `consecutive` has
    nothing to do with the one before it.
    """

    name: str
    stamp: float
    scans: list[Scan] = field(default_factory=list)
    image: np.ndarray | None = None
    camera: Camera | None = None
    rates: tuple[float, float] | None = None
    pose: np.ndarray | None = None
    labels: Labels | None = None
    warnings: tuple[str, ...] = ()
    fault: str = ""
    consecutive: bool = True


class Recording:
    """Readings in time order, by index or by iteration. It can be sent to another process."""

    path: Path

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, index: int) -> Reading:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Reading]:
        return (self[index] for index in range(len(self)))

    def labels(self) -> list[Labels | None]:
        """Each reading's labels, without decoding its sensors; None where it has none, or has no cloud."""
        raise NotImplementedError

    def missing(self) -> list[Path]:
        """The files that the recording names but lacks."""
        return []
