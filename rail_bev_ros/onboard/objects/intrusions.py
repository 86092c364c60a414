"""Whatever reaches into the profile, found from the points alone."""

from typing import NamedTuple

import numpy as np
from numba import njit

from rail_bev_ros.geometry.profiles import half_width_at
from rail_bev_ros.onboard.objects.weather import AROUND, SLICE, VOXEL_M, cell_at, is_packed, solid_voxels

SURE_SIGMAS = (
    3.0  # Blocking needs this much room for error: a frame holds many harmless things near the edge.
)
DOUBT_SIGMAS = 1.5
# Sideways a mistake costs only a sliver at the very edge, where every lever and platform stands.
EDGE_DOUBT_SIGMAS = 1.0
HARMLESS_BELOW_M = 0.1  # Weeds grow to within this of `min_height_m`.

# The columns of a voxel's or a cluster's summary. Maxima are stored negated, so that all merge by `min`.
_POINTS, _SURE, _PACKED, _SURE_FROM, _LOW, _HIGH, _COLUMNS = 0, 1, 2, 3, 4, 7, 10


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
    eye: np.ndarray,
) -> list[Intrusion]:
    """The clusters that break, or may break, the promise of `clear`, nearest first.

    `coordinates` (M, 3) are track coordinates; `sigma` and `top` (S, 2) are the route's and `rail_top`'s.
    `eye` (3,) is the main sensor in track coordinates.
    """
    grid, cells, voxels = _fill_voxels(
        coordinates, sigma, top, corners, min_height_m, edge_margin_m, length_m, eye
    )
    points, inside, packed = voxels[:, :_SURE_FROM].T.copy()
    solid = solid_voxels(grid, cells, points, inside, packed, eye)
    found = [
        Intrusion(
            row[_LOW:_HIGH],
            [-value for value in row[_HIGH:]],
            int(row[_POINTS]),
            row[_SURE_FROM] if row[_SURE] else None,
        )
        for row in _join_voxels(grid, cells, voxels, solid).tolist()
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
    eye: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A flat grid of voxel numbers from 1, and each occupied voxel's cell and summary."""
    grid = np.zeros((int(length / VOXEL_M[0]) + 3) * SLICE, np.int32)
    capacity = min(len(coordinates), len(grid))
    cells, voxels, count = np.empty(capacity, np.intp), np.empty((capacity, _COLUMNS), np.float32), 0
    floor = np.empty(len(top), np.float32)
    for i in range(len(top)):
        floor[i] = top[i, 0] + min_height - DOUBT_SIGMAS * top[i, 1]
    roof, spots = corners[-1, 1], np.zeros(1 << 13, np.int64)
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
        if side + EDGE_DOUBT_SIGMAS * across <= margin or roof - height + DOUBT_SIGMAS * up <= margin:
            continue
        sure = (
            side > max(margin, min((SURE_SIGMAS + 1) * across, 0.25 + 2 * across))
            and roof - height > max(margin, SURE_SIGMAS * up)
            and height > min_height + max(SURE_SIGMAS * up - HARMLESS_BELOW_M, 0)
        )
        cell = cell_at(along, lateral, height)
        if not grid[cell]:
            cells[count] = cell
            for k in range(_COLUMNS):
                voxels[count, k] = 0 if k < _SURE_FROM else 1e6
            count += 1
            grid[cell] = count
        v = grid[cell] - 1
        voxels[v, _POINTS] += 1
        if sure:
            voxels[v, _SURE] += 1
            voxels[v, _PACKED] += is_packed(spots, along - eye[0], lateral, height)
            voxels[v, _SURE_FROM] = min(voxels[v, _SURE_FROM], along)
        for k in range(3):
            voxels[v, _LOW + k] = min(voxels[v, _LOW + k], coordinates[m, k])
            voxels[v, _HIGH + k] = min(voxels[v, _HIGH + k], -coordinates[m, k])
    return grid, cells[:count], voxels[:count]


@njit(cache=True)
def _join_voxels(grid: np.ndarray, cells: np.ndarray, voxels: np.ndarray, unjoined: np.ndarray) -> np.ndarray:
    """The summaries (C, _COLUMNS) of the clusters that the `unjoined` voxels form where they touch."""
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
            for k in range(_COLUMNS):
                cluster[k] = cluster[k] + voxels[v, k] if k < _SURE_FROM else min(cluster[k], voxels[v, k])
            for step in AROUND:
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
