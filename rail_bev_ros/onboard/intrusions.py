"""Whatever reaches into the profile, found from the points alone."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from rail_bev_ros.geometry.profiles import half_width_at

SURE_SIGMAS = (
    3.0  # Blocking needs this much room for error: a frame holds many harmless things near the edge.
)
DOUBT_SIGMAS = 1.5
HARMLESS_BELOW_M = 0.1  # Weeds grow to within this of `min_height_m`.
VOXEL_M = (0.5, 0.3, 0.45)  # Tall, so that the rings of a spinning LiDAR on a cable or a pole join up.
_COLUMNS, _LAYERS = 28, 20

# The columns of a voxel's or a cluster's summary. Maxima are stored negated, so that all merge by `min`.
_POINTS, _SURE, _SURE_FROM, _LOW, _HIGH = 0, 1, 2, 3, 6


class Intrusion(NamedTuple):
    """A cluster between the track coordinates `low` and `high`. It blocks from `sure_m`; None for a doubt."""

    low: list[float]
    high: list[float]
    points: int
    sure_m: float | None


def find_intrusions(
    coordinates: np.ndarray,
    sigma: np.ndarray,
    top: np.ndarray,
    corners: np.ndarray,
    min_height_m: float,
    edge_margin_m: float,
    length_m: float,
) -> list[Intrusion]:
    """The clusters that break, or may break, the promise of `clear`, nearest first.

    `coordinates` (M, 3) are track coordinates; `sigma` and `top` (S, 2) are the route's and `rail_top`'s.
    """
    grid, cells, voxels = _fill_voxels(
        coordinates, sigma, top, corners, min_height_m, edge_margin_m, length_m
    )
    found = [
        Intrusion(
            row[_LOW:_HIGH],
            [-value for value in row[_HIGH:]],
            int(row[_POINTS]),
            row[_SURE_FROM] if row[_SURE] else None,
        )
        for row in _join_voxels(grid, cells, voxels).tolist()
    ]
    return sorted(found, key=lambda intrusion: intrusion.low)


@njit(cache=True, fastmath=True, error_model="numpy")
def _fill_voxels(
    coordinates: np.ndarray,
    sigma: np.ndarray,
    top: np.ndarray,
    corners: np.ndarray,
    min_height: float,
    margin: float,
    length: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A flat grid of voxel numbers from 1, and each occupied voxel's cell and summary."""
    grid = np.zeros((int(length / VOXEL_M[0]) + 3) * _COLUMNS * _LAYERS, np.int32)
    capacity = min(len(coordinates), len(grid))
    cells, voxels, count = np.empty(capacity, np.intp), np.empty((capacity, 9), np.float32), 0
    floor = np.empty(len(top), np.float32)
    for i in range(len(top)):
        floor[i] = top[i, 0] + min_height - DOUBT_SIGMAS * top[i, 1]
    roof = corners[-1, 1]
    for m in range(len(coordinates)):
        along = coordinates[m, 0]
        j = np.uintp(np.int32(along))
        if coordinates[m, 2] <= floor[j] or along > length:
            continue
        lateral, height = coordinates[m, 1], coordinates[m, 2] - top[j, 0]
        up = top[j, 1]
        # An error in cant moves the top of the profile sideways.
        across = sigma[j, 0] + 0.2 * up * max(height - 1, 0)
        side = half_width_at(corners, max(height, min_height + 1e-3)) - abs(lateral)
        if side + DOUBT_SIGMAS * across <= margin or roof - height + DOUBT_SIGMAS * up <= margin:
            continue
        sure = (
            side > max(margin, (SURE_SIGMAS + 1) * across)
            and roof - height > max(margin, SURE_SIGMAS * up)
            and height > min_height + max(SURE_SIGMAS * up - HARMLESS_BELOW_M, 0)
        )
        column = min(max(int(lateral / VOXEL_M[1] + _COLUMNS / 2), 1), _COLUMNS - 2)
        layer = min(max(int(height / VOXEL_M[2] + 0.8), 1), _LAYERS - 2)
        cell = ((int(along / VOXEL_M[0]) + 1) * _COLUMNS + column) * _LAYERS + layer
        if not grid[cell]:
            cells[count] = cell
            for k in range(9):
                voxels[count, k] = 0 if k < _SURE_FROM else 1e6
            count += 1
            grid[cell] = count
        v = grid[cell] - 1
        voxels[v, _POINTS] += 1
        if sure:
            voxels[v, _SURE] += 1
            voxels[v, _SURE_FROM] = min(voxels[v, _SURE_FROM], along)
        for k in range(3):
            voxels[v, _LOW + k] = min(voxels[v, _LOW + k], coordinates[m, k])
            voxels[v, _HIGH + k] = min(voxels[v, _HIGH + k], -coordinates[m, k])
    return grid, cells[:count], voxels[:count]


_AROUND = np.array(
    [(a * _COLUMNS + b) * _LAYERS + c for a in (-1, 0, 1) for b in (-1, 0, 1) for c in (-1, 0, 1)]
)


@njit(cache=True)
def _join_voxels(grid: np.ndarray, cells: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """The summaries (C, 9) of the clusters of touching voxels that are more than stray returns."""
    needed = _points_needed(voxels, len(grid) // (_COLUMNS * _LAYERS))
    unjoined = np.zeros(len(cells), np.bool_)
    for v in range(len(cells)):
        around = 0.0
        for step in _AROUND:
            if grid[cells[v] + step]:
                around += voxels[grid[cells[v] + step] - 1, _POINTS]
        unjoined[v] = around >= needed[cells[v] // (_COLUMNS * _LAYERS)]
    clusters, stack, count = np.empty_like(voxels), np.empty(len(cells), np.intp), 0
    for seed in range(len(cells)):
        if not unjoined[seed]:
            continue
        cluster = clusters[count]
        cluster[:_SURE_FROM], cluster[_SURE_FROM:] = 0, 1e6
        unjoined[seed], stack[0], waiting = False, seed, 1
        while waiting:
            waiting -= 1
            v = stack[waiting]
            for k in range(9):
                cluster[k] = cluster[k] + voxels[v, k] if k < _SURE_FROM else min(cluster[k], voxels[v, k])
            for step in _AROUND:
                other = grid[cells[v] + step] - 1
                if other >= 0 and unjoined[other]:
                    unjoined[other], stack[waiting] = False, other
                    waiting += 1
        # Near the train anything real returns many points, and rain and dust are at their worst.
        least = 4 if cluster[_LOW] < 25 else 3 if cluster[_LOW] < 60 else 2
        if cluster[_SURE] < max(least, 3):
            cluster[_SURE] = 0
        count += cluster[_POINTS] >= least
    return clusters[:count]


@njit(cache=True)
def _points_needed(voxels: np.ndarray, slices: int) -> np.ndarray:
    """For each slice of the grid, how many points around a voxel are too many for chance.

    Rain, snow and dust scatter single returns through the gauge, so the bar rises with their number.
    """
    singles = np.zeros(slices + 1)
    for voxel in voxels:
        if voxel[_SURE] == 1 and voxel[_POINTS] == 1:
            singles[int(voxel[_LOW] / VOXEL_M[0]) + 2] += 1
    for i in range(slices):
        singles[i + 1] += singles[i]
    needed = np.full(slices, 2)
    for i in range(slices):
        first, last = max(i - 12, 0), min(i + 13, slices)
        strays = singles[last] - singles[first] - 6  # A few may be the thin thing that we are looking for.
        if strays > 0:
            expected = (
                1.5 * len(_AROUND) * strays / ((last - first) * 90)
            )  # 90 voxels a slice are in the gauge.
            chance, others = math.exp(-expected), 0
            while others < expected or chance * strays > 1e-4:
                others += 1
                chance *= expected / others
            needed[i] = others + 1
    return needed
