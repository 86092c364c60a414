"""Upright boxes around objects."""

from dataclasses import dataclass

LABELS = ("pedestrian", "car", "obstacle")


@dataclass(frozen=True)
class Box:
    """A box in the train frame: metres, `size` as length, width, height, and `yaw` in radians."""

    label: str
    score: float
    center: tuple[float, float, float]
    size: tuple[float, float, float]
    yaw: float
