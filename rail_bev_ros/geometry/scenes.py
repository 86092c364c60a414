"""What one onboard frame holds, and what is known or predicted of it."""

from dataclasses import dataclass, field

import numpy as np

from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.tracks import Track


@dataclass(frozen=True, eq=False)
class Frame:
    """One instant's sensor data, in the train frame.

    `points` is (N, 4) float32: x, y, z, all finite, and intensity on any scale (0 where there is none).
    `image` is (H, W, 3) uint8 BGR. `origins` (S, 3) are the LiDARs' positions where they are known, and
    `sensor` (N,) says which of them measured each point. The origin of a LiDAR whose cloud is not of this
    instant is NaN: its points may block the line, but show nothing to be free. The rates come from odometry.
    """

    stamp: float
    points: np.ndarray
    image: np.ndarray | None = None
    camera: Camera | None = None
    origins: np.ndarray | None = None
    sensor: np.ndarray | None = None
    speed_mps: float | None = None
    yaw_rate_rps: float = 0.0


@dataclass(frozen=True, eq=False)
class Detections:
    """The network's answer for a frame. `overflow` names a fixed capacity that the frame exceeded."""

    tracks: list[Track]
    boxes: list[Box]
    camera_used: bool = False
    overflow: str = ""


@dataclass(frozen=True, eq=False)
class Labels:
    """Ground truth for a frame.

    `ignored` boxes count neither as misses nor as false alarms: objects with too few points, or of no class.
    With `partial`, what carries no label is unknown, not empty.
    `ego_ahead` is the ego track past where the sensors see it; only a simulator knows it.
    """

    tracks: list[Track]
    boxes: list[Box]
    ignored: list[Box] = field(default_factory=list)
    partial: bool = False
    ego_ahead: Track | None = None
