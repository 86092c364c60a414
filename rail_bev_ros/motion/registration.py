"""The train's motion between two scans, by generalised ICP from a guess that is searched along the track.

A railway looks alike from metre to metre, and a LiDAR's rings on the ground travel with it. So ICP alone,
started from rest, finds that the train stands still. Only upright things that end along the track show
motion.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from rail_bev_ros.errors import InputError

try:
    import small_gicp

    CANNOT_REGISTER = ""
except ImportError:
    CANNOT_REGISTER = "motion from the LiDAR alone needs small_gicp: pip install 'rail_bev_ros[gicp]'"

_REACH_M, _HALF_WIDTH_M = 50.0, 25.0
_OWN_BODY_M = 3.0
_STEP_M, _LANE_M, _LAYER_M = 0.2, 0.4, 0.25
# A cell of the plan holds something upright if its points lie in this many layers. Weeds and rails do not.
_UPRIGHT_LAYERS = 3
# A landmark has a wedge of empty cells before it, which a wall along the track has not. The wedge grows with
# range, as the gaps between a wall's returns do, and is wide enough for a wall that curves.
_OPEN_STEPS, _OPEN_SHARE, _OPEN_SLOPE = 10, 0.15, 0.35
_FEWEST_MATCHES = 15  # The edges of the field of view leave up to half as many on a tunnel wall.
# The beams' pattern on a tunnel's wall travels with the sensor. It leaves up to 26 matches within a step of
# no shift, and up to 0.8 for each landmark. At a true standstill every landmark matches.
_FEWEST_AT_REST, _SHARE_AT_REST = 45, 0.9
_LEAD = 1.6  # The best shift must match this many times as many landmarks as any other.
_NEIGHBOURS = 8
_PAIRING_M = 0.5


@dataclass(frozen=True, eq=False)
class Keypoints:
    """A thinned scan `xyz` (N, 3), with x forward and z up, and the `landmarks` (X, Y) of its plan."""

    xyz: np.ndarray
    landmarks: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, most: int) -> "Keypoints":
        """About `most` of the points (N, 3 or more), most of them on upright things."""
        return cls(*_select(np.ascontiguousarray(points, np.float32), most))

    @cached_property
    def prepared(self) -> "tuple[small_gicp.PointCloud, small_gicp.KdTree]":
        cloud = small_gicp.PointCloud(self.xyz)
        tree = small_gicp.KdTree(cloud)
        small_gicp.estimate_covariances(cloud, tree, _NEIGHBOURS)
        return cloud, tree


def register(target: Keypoints, source: Keypoints, guess: np.ndarray) -> np.ndarray:
    """The pose (4, 4) of `source` in `target`, from a guess that is right to a few decimetres."""
    if CANNOT_REGISTER:
        raise InputError(CANNOT_REGISTER)
    if min(len(target.xyz), len(source.xyz)) <= _NEIGHBOURS:
        return guess
    cloud, tree = target.prepared
    return small_gicp.align(
        cloud, source.prepared[0], tree, guess, "GICP", _PAIRING_M, max_iterations=8
    ).T_target_source


def search_along_track(target: Keypoints, source: Keypoints, most_m: float) -> float | None:
    """How far `source` was taken ahead of `target`, if one shift clearly matches most landmarks."""
    steps = int(most_m / _STEP_M) + 5
    matches = np.convolve(_matches(target.landmarks, source.landmarks, steps), np.ones(3), "same")
    best = int(matches.argmax())
    rival = np.delete(matches, slice(max(best - 4, 0), best + 5)).max(initial=0)
    if matches[best] < max(_FEWEST_MATCHES, _LEAD * rival):
        return None
    peak = np.arange(max(best - 1, 0), min(best + 2, len(matches)))
    shift = float(np.average(peak - steps, weights=matches[peak] - rival / 2))
    if abs(shift) < 1.5 and matches[best] < min(_FEWEST_AT_REST, _SHARE_AT_REST * source.landmarks.sum()):
        return None
    return shift * _STEP_M


@njit(cache=True, fastmath={"contract", "arcp"})
def _select(points: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    shape = int(2 * _REACH_M / _STEP_M), int(2 * _HALF_WIDTH_M / _LANE_M) + 1
    # A bit for each layer of a cell that holds a point, and the first point in each.
    layers, firsts, count = np.zeros(shape, np.uint32), np.empty((len(points), 3), np.int32), 0
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        if (
            abs(x) < _REACH_M - 1
            and abs(y) < _HALF_WIDTH_M - 1
            and abs(z) < 50
            and x * x + y * y > _OWN_BODY_M**2
        ):
            row, lane = int((x + _REACH_M) / _STEP_M), int((y + _HALF_WIDTH_M) / _LANE_M)
            bit = np.uint32(1 << (int((z + 64) / _LAYER_M) & 31))
            if not layers[row, lane] & bit:
                layers[row, lane] |= bit
                firsts[count, 0], firsts[count, 1], firsts[count, 2] = n, row, lane
                count += 1
    filled = np.zeros(shape, np.uint8)
    for _, row, lane in firsts[:count]:
        filled[row, lane] += 1
    upright, landmarks = filled >= _UPRIGHT_LAYERS, np.zeros(shape, np.bool_)
    on_upright = np.array([upright[row, lane] for _, row, lane in firsts[:count]])
    for row, lane in zip(*np.nonzero(upright)):  # noqa: B905
        ahead = row - shape[0] // 2
        landmarks[row, lane] = abs(ahead) * _STEP_M > _OWN_BODY_M
        for step in range(1, max(_OPEN_STEPS, int(_OPEN_SHARE * abs(ahead))) + 1):
            spread, before = int(0.6 + step * _OPEN_SLOPE * _STEP_M / _LANE_M), row - np.sign(ahead) * step
            for beside in range(max(lane - spread, 0), min(lane + spread + 1, shape[1])):
                landmarks[row, lane] &= not upright[before, beside]
    rows = firsts[:count, 0]
    standing, flat = rows[on_upright], rows[~on_upright]
    chosen = np.concatenate((standing[:: len(standing) // most + 1], flat[:: 4 * len(flat) // most + 1]))
    return points[chosen, :3].astype(np.float64), landmarks


@njit(cache=True)
def _matches(target: np.ndarray, source: np.ndarray, steps: int) -> np.ndarray:
    """For each shift of `source`, how many of its landmarks fall on one. A curve may move them by a lane."""
    counts = np.zeros(2 * steps + 1)
    for row, lane in zip(*np.nonzero(source)):  # noqa: B905
        for shift in range(max(-steps, -row), min(steps + 1, len(target) - row)):
            at = row + shift
            counts[shift + steps] += target[at, lane - 1] or target[at, lane] or target[at, lane + 1]
    return counts
