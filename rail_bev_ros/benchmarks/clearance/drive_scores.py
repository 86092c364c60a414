"""Scores the frames of the drive benchmark against its targets."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from rail_bev_ros.benchmarks.clearance.drives import RATE_HZ, SPEED_MPS, Drive
from rail_bev_ros.benchmarks.clearance.figures import Figure, median, share, what_ends_clear
from rail_bev_ros.benchmarks.clearance.scores import PLACE_TOLERANCE_M
from rail_bev_ros.onboard.results import Obstacle, Status

_HALF_DEPTH_M = 0.5  # From an object's middle to its far side, at most, a lying person apart.


class Moment(NamedTuple):
    """One frame of a drive, and the pipeline's answer."""

    drive: Drive
    frame: int
    status: Status
    obstacles: list[Obstacle]
    timings_ms: dict[str, float]

    @property
    def gap_m(self) -> float:
        return self.drive.gap_m(self.frame)

    @property
    def promised(self) -> bool:
        """Whether `clear` covers the object. The cube is low, and most lying people are lower still."""
        if self.drive.role == "cube":
            return self.gap_m < self.status.low_m + PLACE_TOLERANCE_M
        return self.drive.role not in ("empty", "lying")

    @property
    def passed(self) -> bool:
        return self.status.clear_m > self.gap_m + _HALF_DEPTH_M

    @property
    def found(self) -> bool:
        blocked_m = self.status.blocked_m
        return blocked_m is not None and abs(blocked_m - self.gap_m) < PLACE_TOLERANCE_M

    @property
    def ids(self) -> set[int]:
        """Of what is in the gauge at the object's place."""
        inside = (each for each in self.obstacles if each.zone == "in_gauge" and each.along_m is not None)
        return {each.id for each in inside if abs((each.along_m or 0) - self.gap_m) < PLACE_TOLERANCE_M}


def figures(moments: Sequence[Moment]) -> list[Figure]:
    """An object that a curve, a crest or the weather hides counts as missed."""

    def of(role: str, within_m: float = float("inf")) -> list[Moment]:
        return [each for each in moments if each.drive.role == role and each.gap_m <= within_m]

    empty = of("empty")
    straight = [each.status.clear_m for each in empty if each.drive.line == "straight"]
    by_lidar = [each.status.speed_mps for each in moments if not each.drive.odometry and each.frame]
    errors = [abs(speed / SPEED_MPS - 1) for speed in by_lidar if speed is not None]
    ids = [[each.ids for each in drive if each.ids] for _, drive in groupby(moments, lambda m: m.drive.seed)]
    return [
        share("clear past a promised object", [m.passed for m in moments if m.promised], 0.001, True),
        share("clear past a lying person, to 40 m", [m.passed for m in of("lying", 40)]),
        share("clear past a 0.5 m cube, to 60 m", [m.passed for m in of("cube", 60)]),
        share("standing person blocked, to 80 m", [m.found for m in of("standing", 80)]),
        share("lying person blocked, to 40 m", [m.found for m in of("lying", 40)], 0.95),
        share("0.5 m cube blocked, to 60 m", [m.found for m in of("cube", 60)], 0.9),
        share("empty line blocked", [m.status.state == "blocked" for m in empty], 0.003, True),
        share("empty line unknown", [m.status.state == "unknown" for m in empty]),
        share("empty line at `warning`", [m.status.level == "warning" for m in empty]),
        share("empty line without `brake`", [m.status.level != "brake" for m in empty], 1),
        median("median clear_m, empty straight line", straight, 140),
        median("median low_m, empty line", [m.status.low_m for m in empty]),
        share("speed from the LiDAR known", [speed is not None for speed in by_lidar]),
        share("speed from the LiDAR within 3%", [error <= 0.03 for error in errors], 1),
        share("objects that keep one id", [bool(set.intersection(*each)) for each in ids if each[1:]], 1),
        median("motion and clearance over the network's time", _time_ratios(moments), 0.25, True),
    ]


def report(moments: Sequence[Moment]) -> dict[str, Any]:
    """With the seed and frame of each false claim, so that it can be run again."""
    empty = [each for each in moments if each.drive.role == "empty"]
    wrong = [m for m in moments if m.promised and m.passed] + [m for m in empty if m.status.state != "clear"]
    return {
        "version": 1,
        "frames": len(moments),
        "empty_km": sum(each.frame > 0 for each in empty) * SPEED_MPS / RATE_HZ / 1000,
        "figures": [figure.stored() for figure in figures(moments)],
        "what_ends_clear_on_empty_line": what_ends_clear(each.status for each in empty),
        "failures": [
            {"seed": m.drive.seed, "role": m.drive.role, "frame": m.frame, "status": m.status._asdict()}
            for m in wrong
        ],
    }


def _time_ratios(moments: Sequence[Moment]) -> list[float]:
    timed = (each.timings_ms for each in moments if each.timings_ms and not each.drive.odometry)
    return [(ms["motion"] + ms["clearance"]) / ms["network"] for ms in timed]
