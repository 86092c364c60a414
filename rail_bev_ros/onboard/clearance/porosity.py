"""Tells low solids from weeds: a solid stops neighbouring rays at one depth, and a plant lets them in."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.special import betaln, gammaln

from rail_bev_ros.onboard.clearance.corridor_points import CorridorPoints

_NEIGHBOURS = 6
_RANGE_NOISE_M = 0.05  # Of the difference of two returns, at nearly two deviations.
_SLANT = 0.5  # A surface may recede by this much for each metre across the line of sight.
_DEEPEST_M = 0.6  # A ray that ends farther from a return has missed its object.
_SAME_RAY_RAD = 2e-4
# The share of firm returns varies between plants as this beta distribution does, in simulation.
_PLANT = (8.0, 14.0)
_PLANT_LIKE = 0.2  # What looks less solid than this share of plants is one.
# About one tuft in a hundred is so dense that no ray sinks in. Larger plants hardly ever are.
_TUFT_M, _DENSE_TUFTS = 0.3, 0.01
_BARE_LINE_PLANTS = 0.04  # In a frame that shows no other, so many are expected.
_FEWEST_RETURNS, _MOST_RETURNS = 3, 96


class Porosity(NamedTuple):
    """How many `plants` that look as solid are expected in one frame, and whether it `is_plant` plainly."""

    plants: float
    is_plant: bool


def judge_porosity(points: CorridorPoints, groups: Sequence[np.ndarray]) -> list[Porosity]:
    """For each group of rows. The more plants a line shows, the likelier one of them looks solid."""
    judged = [group[:: len(group) // _MOST_RETURNS + 1] for group in groups]
    counts = np.array([len(group) for group in judged])
    firm = np.add.reduceat(_firm_returns(points, np.concatenate(judged)), counts.cumsum() - counts, dtype=int)
    tuft = np.array([np.ptp(points.coordinates[group, :2], axis=0).max() < _TUFT_M for group in judged])
    chance = np.maximum(list(map(_chance_of_plant, firm.tolist(), counts.tolist())), _DENSE_TUFTS * tuft)
    is_plant = (chance > _PLANT_LIKE) & (counts >= _FEWEST_RETURNS)
    plants = chance * (is_plant.sum() - is_plant + _BARE_LINE_PLANTS)
    return list(map(Porosity, np.where(counts >= _FEWEST_RETURNS, plants, 1).tolist(), is_plant.tolist()))


def _firm_returns(points: CorridorPoints, chosen: np.ndarray) -> np.ndarray:
    """For the `chosen` points: whether the rays around each end on its object, the nearest at its depth."""
    ranges = np.sqrt(np.einsum("ij,ij->i", points.rays, points.rays))
    bearing, elevation = points.rays[:, 1] / ranges, points.rays[:, 2] / ranges + 4 * points.sensor
    near = np.flatnonzero((ranges > ranges[chosen].min() - _DEEPEST_M) & (points.coordinates[:, 2] < 1))
    order = near[np.argsort(elevation[near])]
    starts = np.searchsorted(elevation[order], elevation[chosen])
    table = np.column_stack([bearing, elevation, ranges])
    return _firm(table[order], table[chosen], starts)


@cache
def _chance_of_plant(firm: int, count: int) -> float:
    """The chance that at least `firm` of a plant's `count` returns are firm."""
    k, (a, b) = np.arange(firm, count + 1), _PLANT
    ways = gammaln(count + 1) - gammaln(k + 1) - gammaln(count - k + 1)
    return float(np.exp(ways + betaln(k + a, count - k + b) - betaln(a, b)).sum())


@njit(cache=True, fastmath=True)
def _firm(rays: np.ndarray, chosen: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Rows are bearing, elevation and range. `rays` are sorted by elevation, and `starts` index them."""
    firm = np.zeros(len(chosen), np.bool_)
    angles, depths = np.empty(_NEIGHBOURS), np.empty(_NEIGHBOURS)
    for n, (bearing, elevation, distance) in enumerate(chosen):
        angles[:], depths[:] = 0.05**2, 1e3
        for way, end in ((1, len(rays)), (-1, -1)):
            for m in range(starts[n] - (way < 0), end, way):
                angle = (rays[m, 1] - elevation) ** 2
                if angle > angles[-1]:
                    break
                angle += (rays[m, 0] - bearing) ** 2
                if _SAME_RAY_RAD**2 < angle < angles[-1]:
                    k = _NEIGHBOURS - 1
                    while k and angles[k - 1] > angle:
                        angles[k], depths[k], k = angles[k - 1], depths[k - 1], k - 1
                    angles[k], depths[k] = angle, abs(rays[m, 2] - distance)
        on_object = 0
        for k in range(_NEIGHBOURS - 1, -1, -1):
            if depths[k] < _DEEPEST_M:
                on_object += 1
                firm[n] = (
                    on_object > 1 and depths[k] < _RANGE_NOISE_M + _SLANT * np.sqrt(angles[k]) * distance
                )
    return firm
