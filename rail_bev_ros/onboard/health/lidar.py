"""Whether a cloud, and the mount that placed it, can be believed. Each check returns the fault, or ''."""

import math

import numpy as np
from numba import njit

from rail_bev_ros.geometry.corridor import FORWARD, LEFT, UP
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.onboard.results import REVERSING_MPS
from rail_bev_ros.onboard.track.bed import near_bed_level
from rail_bev_ros.onboard.track.routes import Route

MIN_POINTS = 200
BLINDED_WITHIN_M = 4.0
BED_RANGE_M = (-0.7, 0.25)  # From deep cribs to the road surface of a level crossing, with room to spare.
_WRONG = "the LiDAR's mount looks wrong"
_ADVICE = "; set lidar.pose, which rail-bev calibrate finds"


class FreezeWatch:
    """Notices a driver that keeps sending the same data. Real sensors never repeat their noise."""

    def __init__(self, limit: int) -> None:
        self._limit, self._repeats = limit, 0
        self._last, self._sample = np.zeros(0), b""

    @property
    def repeated(self) -> bool:
        return self._limit > 0 and self._repeats > 0

    def frozen(self, data: np.ndarray, speed_mps: float) -> bool:
        """On a moving train the first repeat is frozen, since it shows another place."""
        # The sample is a copy, so a caller who refills one buffer is not taken for frozen.
        last, before = self._last, self._sample
        self._last, self._sample = data, data[::499].tobytes()
        same = before == self._sample and np.array_equal(last, data, equal_nan=True)
        self._repeats = self._repeats + 1 if same and len(data) else 0
        return self.repeated and (self._repeats >= self._limit or abs(speed_mps) > -REVERSING_MPS)


def cloud_fault(frame: Frame) -> str:
    count = len(frame.points)
    if count < MIN_POINTS:
        return f"the cloud is nearly empty: {count} valid points" if count else "the cloud is empty"
    x, y = (0.0, 0.0) if frame.origins is None else np.nan_to_num(frame.origins[0, :2]).tolist()
    if _share_beyond(frame.points, x, y, BLINDED_WITHIN_M) < 0.02:
        return f"the LiDAR is blinded: almost every return is from within {BLINDED_WITHIN_M:g} m"
    return ""


@njit(cache=True)
def _share_beyond(points: np.ndarray, x: float, y: float, range_m: float) -> float:
    beyond = total = 0
    for n in range(0, len(points), len(points) // 1000 | 1):
        beyond += (points[n, 0] - x) ** 2 + (points[n, 1] - y) ** 2 > range_m**2
        total += 1
    return beyond / total


def mount_fault(route: Route, points: np.ndarray) -> str:
    """The train stands on its track, so the track must pass through the origin, straight ahead and level.

    The limits leave room for the overhang on a curve and for a rough mount: clearance is measured from the
    rails that were found, so small errors do no harm.
    """
    _, aside, above = route.corridor.locate(np.zeros((1, 3)))[0].tolist()
    forward, left = route.stations[0, FORWARD:LEFT].tolist(), route.stations[0, LEFT:UP].tolist()
    for value, limit, what in (
        (aside, 0.6, "m to one side of the origin"),
        (above, 0.4, "m above or below the origin"),
        (math.degrees(math.asin(forward[1])), 5.0, "degrees off the train's axis"),
        (math.degrees(math.asin(forward[2])), 3.0, "degrees out of level lengthwise"),
        (math.degrees(math.asin(left[2])), 8.0, "degrees out of level sideways"),
    ):
        if abs(value) > limit:
            return f"{_WRONG}: the track runs {abs(value):.1f} {what}{_ADVICE}"
    bed = near_bed_level(route.track, points)
    return _height_fault(bed) if bed < BED_RANGE_M[0] or bed > BED_RANGE_M[1] else ""


def why_no_track(points: np.ndarray) -> str:
    """The reason to give when no ego track was found: the ground ahead shows if the mount is to blame."""
    sample = points[:: len(points) // 20_000 | 1]
    ahead = sample[(sample[:, 0] > 2) & (sample[:, 0] < 26) & (np.abs(sample[:, 1]) < 1.5)]
    lowest = np.full(26, np.inf)
    np.minimum.at(lowest, ahead[:, 0].astype(int), ahead[:, 2])
    x = np.flatnonzero(np.isfinite(lowest))
    reason = "no track found under the train"
    if len(x) < 5:
        return f"{reason}, and no ground ahead: the view is blocked or {_WRONG}"
    half = len(x) // 2
    slope = float(np.median((lowest[x[half:]] - lowest[x[:-half]]) / (x[half:] - x[:-half])))
    height = float(np.median(lowest[x] - slope * x))
    if not BED_RANGE_M[0] <= height <= BED_RANGE_M[1]:
        return f"{reason}, and {_height_fault(height)}"
    if abs(tilt := math.degrees(math.atan(slope))) > 2:
        return f"{reason}, and {_WRONG}: the ground ahead is tilted {abs(tilt):.1f} degrees{_ADVICE}"
    return f"{reason}; if there is one, check the LiDAR's mount"


def _height_fault(height: float) -> str:
    side = "above" if height > 0 else "below"
    return f"{_WRONG}: the ground lies {abs(height):.1f} m {side} rail top{_ADVICE}"
