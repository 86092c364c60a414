"""The train's motion between two scans, by generalised ICP from a guess that is searched along the track.

A railway looks alike from metre to metre, and a LiDAR's rings on the ground travel with it. So ICP alone,
started from rest, finds that the train stands still.
"""

from dataclasses import dataclass

import numpy as np
import small_gicp
from numba import njit

REACH_M = 80.0
_NEIGHBOURS = 10
_PAIRING_M = 1.0
_SEARCH_STEP_M = 0.2
_LANE_M = 0.5
# A cell of the plan holds something upright if its points span this height. Weeds and rails do not.
_UPRIGHT_M = 0.5


@dataclass(frozen=True, eq=False)
class Keypoints:
    """A thinned scan with x forward and z up. `uprights` (X, Y) marks the cells of its plan that hold any."""

    cloud: small_gicp.PointCloud
    tree: small_gicp.KdTree
    uprights: np.ndarray

    @classmethod
    def of(cls, xyz: np.ndarray, voxel_m: float) -> "Keypoints":
        cloud, tree = small_gicp.preprocess_points(np.asarray(xyz, np.float64), voxel_m, _NEIGHBOURS)
        return cls(cloud, tree, _uprights(np.ascontiguousarray(xyz, np.float32)))


def register(target: Keypoints, source: Keypoints, guess: np.ndarray) -> np.ndarray:
    """The pose (4, 4) of `source` in `target`, from a guess that is right to about half a metre."""
    return small_gicp.align(
        target.cloud, source.cloud, target.tree, guess, "GICP", _PAIRING_M
    ).T_target_source


def search_along_track(target: Keypoints, source: Keypoints, most_m: float) -> float:
    """How far `source` was taken ahead of `target`: the shift that lays most of its uprights on theirs."""
    steps = int(most_m / _SEARCH_STEP_M)
    return (int(_overlaps(target.uprights, source.uprights, steps).argmax()) - steps) * _SEARCH_STEP_M


@njit(cache=True)
def _uprights(xyz: np.ndarray) -> np.ndarray:
    shape = int(2 * REACH_M / _SEARCH_STEP_M), int(REACH_M / _LANE_M)
    low, high = np.full(shape, np.inf, np.float32), np.full(shape, -np.inf, np.float32)
    for x, y, z in xyz:
        if abs(x) < REACH_M - 1 and abs(y) < REACH_M / 2 - 1:
            cell = int((x + REACH_M) / _SEARCH_STEP_M), int((y + REACH_M / 2) / _LANE_M)
            low[cell], high[cell] = min(low[cell], z), max(high[cell], z)
    return high - low > _UPRIGHT_M


@njit(cache=True)
def _overlaps(target: np.ndarray, source: np.ndarray, steps: int) -> np.ndarray:
    counts = np.zeros(2 * steps + 1)
    for row, lane in zip(*np.nonzero(source)):  # noqa: B905
        for shift in range(max(-steps, -row), min(steps + 1, len(target) - row)):
            counts[shift + steps] += target[row + shift, lane]
    return counts
