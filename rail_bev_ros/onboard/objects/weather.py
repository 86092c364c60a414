"""Tells the returns of rain, snow, fog and dust from those of solid things, on a grid of voxels."""

import math

import numpy as np
from numba import njit

VOXEL_M = (0.5, 0.3, 0.45)  # Tall, so that the rings of a spinning LiDAR on a cable or a pole join up.
_COLUMNS, _LAYERS = 28, 20
SLICE = _COLUMNS * _LAYERS
AROUND = np.array([a * SLICE + b * _LAYERS + c for a in (-1, 0, 1) for b in (-1, 0, 1) for c in (-1, 0, 1)])
_IN_GAUGE = 90  # Voxels of a slice.
_HAZE_M = 30.0  # The air returns light from no farther.
_CLOSE_M = 3.0
_SPOTS_PER_RADIAN = 80


@njit(cache=True, fastmath=True, forceinline=True)
def cell_at(along: float, lateral: float, height: float) -> int:
    """A place's index in the flat grid. The grid has an empty border, so that `AROUND` never leaves it."""
    column = min(max(int(lateral / VOXEL_M[1] + _COLUMNS / 2), 1), _COLUMNS - 2)
    layer = min(max(int(height / VOXEL_M[2] + 0.8), 1), _LAYERS - 2)
    return (max(int(along / VOXEL_M[0]), 0) + 1) * SLICE + column * _LAYERS + layer


@njit(cache=True, fastmath=True, error_model="numpy", forceinline=True)
def is_packed(spots: np.ndarray, ahead: float, lateral: float, height: float) -> bool:
    """Whether a recent point fell on the same spot, about 0.7 degrees across. `spots` is a hash table.

    Neighbouring beams meet a surface side by side, but meet haze at ranges that have nothing in common.
    """
    if not 0 < ahead < _HAZE_M:
        return False
    scale = _SPOTS_PER_RADIAN / (int(2 * ahead) / 2 + 0.5)
    key = (
        int(ahead * scale) * 73856093 + int((lateral + 8) * scale) * 19349663 + int(height * scale) * 83492791
    )
    slot = np.uintp(key >> 3 & len(spots) - 1)
    packed, spots[slot] = spots[slot] == key, key
    return packed


@njit(cache=True, error_model="numpy")
def solid_voxels(
    grid: np.ndarray,
    cells: np.ndarray,
    points: np.ndarray,
    inside: np.ndarray,
    packed: np.ndarray,
    eye: np.ndarray,
) -> np.ndarray:
    """Which voxels (V,) hold more than strays.

    `grid` numbers the voxels from 1. Each has its cell, its `points`, those surely `inside` the gauge,
    and those of them that are `packed`.
    """
    slices = len(grid) // SLICE
    singles, totals, haze = np.zeros(slices + 1), np.zeros(slices + 12), 0
    for v in range(len(cells)):
        at = cells[v] // SLICE
        singles[at + 1] += inside[v] == 1 and points[v] == 1
        totals[at] += inside[v]
        haze += 0 < inside[v] <= 2 and at * VOXEL_M[0] < _HAZE_M
    needed, solid = _beyond_chance(singles), np.zeros(len(cells), np.bool_)
    for v in range(len(cells)):
        at, around = cells[v] // SLICE, _sum_around(grid, points, cells[v])
        solid[v] = around >= needed[at]
        ahead = (at - 0.5) * VOXEL_M[0] - eye[0]
        # Haze crowds towards the sensor. Clean air excuses nothing, however it may look.
        if not solid[v] or ahead > _HAZE_M or around > 40 * haze:
            continue
        spots = VOXEL_M[0] * VOXEL_M[1] * VOXEL_M[2] * (_SPOTS_PER_RADIAN / max(ahead, 1)) ** 3
        if ahead > 1.5 and packed[v] >= max(5, inside[v] * min(0.35, 0.05 + 6 * inside[v] / spots)):
            continue
        if ahead < _CLOSE_M:  # Haze goes on behind itself.
            behind = 0.0
            for i in range(at + 4, at + 11):
                behind += totals[i]
            solid[v] = around > 20 + 20 * behind
            continue
        # Along a line of sight haze only thins, while a solid thing has emptier air before it.
        lateral = (cells[v] % SLICE // _LAYERS + 0.5 - _COLUMNS / 2) * VOXEL_M[1] - eye[1]
        height, before = (cells[v] % _LAYERS - 0.3) * VOXEL_M[2] - eye[2], 0.0
        for back in (1.5, 3.0, 4.5):
            share = max(1 - back / ahead, 0.5)
            cell = cell_at(eye[0] + share * ahead, eye[1] + share * lateral, eye[2] + share * height)
            before = max(before, _sum_around(grid, inside, cell))
        solid[v] = around > 1.5 * before + 3 * np.sqrt(before)
    return solid


@njit(cache=True)
def _sum_around(grid: np.ndarray, counts: np.ndarray, cell: int) -> float:
    total = 0.0
    for step in AROUND:
        if grid[cell + step]:
            total += counts[grid[cell + step] - 1]
    return total


@njit(cache=True)
def _beyond_chance(singles: np.ndarray) -> np.ndarray:
    """For each slice, how many points around a voxel the lone returns nearby are too few to explain."""
    slices = len(singles) - 1
    for i in range(slices):
        singles[i + 1] += singles[i]
    needed = np.full(slices, 2)
    for i in range(slices):
        first, last = max(i - 12, 0), min(i + 13, slices)
        strays = singles[last] - singles[first] - 6  # A few may be the thin thing that we are looking for.
        if strays > 0:
            expected = 1.5 * len(AROUND) * strays / ((last - first) * _IN_GAUGE)
            chance, others = math.exp(-expected), 0
            while others < expected or chance * strays > 1e-4:
                others += 1
                chance *= expected / others
            needed[i] = others + 1
    return needed
