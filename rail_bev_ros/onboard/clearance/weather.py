"""Tells the returns of rain, snow, fog and dust from those of surfaces.

Neighbouring rays meet a surface at the same range, but meet drops at ranges that have nothing in common. So
each return is judged by how many others end beside it, against what the frame's own lone returns make likely.
"""

import numpy as np
from numba import njit

from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.onboard.clearance.corridor_points import Sensors

_CELL_RAD = 0.009  # Of bearing and of range. Neighbours are sought in the cells around a return's own.
_RANGE_OFFSET_M = 3.0  # Keeps the nearest cells deeper than the range noise.
_SAME_RAY_RAD = 2e-4  # A sensor with dual returns reports one drop twice.
_FADES_OVER_M = 10.0  # Even clean air holds some dust, whose returns grow rarer by e over this distance.
_LONE_PER_PAIR = 300.0  # With this many lone returns in the gauge, pairs start to come about by chance.
_MOST_CROWDING = 0.6
_HAZY = 0.15  # With more crowding than this, a surface must also stop its share of the rays.
_OPAQUE_SHARE = 0.25
_SAMPLED = 3  # One ray in so many is counted for that.
_ONE_OBJECT_M = 1.5
_OCTAVES = 12
_NEXT_BEARING, _NEXT_ELEVATION, _ANY_RANGE = 1 << 28, 1 << 12, (1 << 11) - 1


def chance_of_weather(
    rays: np.ndarray,
    wanted: np.ndarray,
    in_air: np.ndarray,
    spacing_rad: float,
    frame: Frame,
    sensors: Sensors,
) -> np.ndarray:
    """How many groups like each `wanted` return's the weather would give in this frame; inf for the others.

    `rays` (N, 3) lead from their sensors. Those `in_air` end where nothing should be, and show the weather.
    """
    cell = _CELL_RAD, max(_CELL_RAD, 1.1 * spacing_rad)
    keys = _keys(rays, *cell)
    first, sizes = _neighbours(keys[wanted], keys, _keys(rays, _SAME_RAY_RAD, _SAME_RAY_RAD), 1)
    counted, ranges = (in_air & first)[wanted], np.linalg.norm(rays[wanted], axis=1)
    octave = np.log2(ranges + 1).astype(int)
    groups = np.bincount(octave * 6 + sizes.clip(max=5), counted, 6 * _OCTAVES).reshape(-1, 6)
    lone = groups[:, 1]
    # The chance that a stray with some neighbours has one more.
    crowding = groups[:, 2:5].sum(axis=1) / (groups[:, 1:4].sum(axis=1) + 1) + 1 / np.sqrt(lone + 1)
    crowding = np.minimum(crowding, (lone + 1) / _LONE_PER_PAIR).clip(max=_MOST_CROWDING)[octave]
    # Weather only thins with range, so a stray has others before it.
    lone_ranges = np.sort(ranges[counted & (sizes == 1)])
    before = np.searchsorted(lone_ranges, ranges - _ONE_OBJECT_M) - np.searchsorted(lone_ranges, ranges / 2)
    chance = (before.clip(0) + (lone[octave] + 1) * np.exp(-ranges / _FADES_OVER_M)) * crowding ** (sizes - 1)
    if (hazy := np.flatnonzero((crowding > _HAZY) & (chance < 1))).size:
        origins = sensors.origins.astype(np.float32)[sensors.of_point[::_SAMPLED]]
        cones = _keys(frame.points[::_SAMPLED, :3] - origins, *cell) | _ANY_RANGE
        in_cone = _neighbours(keys[wanted][hazy] | _ANY_RANGE, cones, np.arange(len(cones)) + 1, 0)[1]
        chance[hazy[sizes[hazy] < _OPAQUE_SHARE * _SAMPLED * in_cone]] = np.inf
    chances = np.full(len(rays), np.inf)
    chances[wanted] = chance
    return chances


def _keys(rays: np.ndarray, bearing_rad: float, elevation_rad: float) -> np.ndarray:
    """Each return's cell as one positive number: bearing, elevation and range side by side."""
    with np.errstate(invalid="ignore", over="ignore"):
        distance = np.sqrt(np.einsum("ij,ij->i", rays, rays)) + 1e-6
        bearing = ((rays[:, 1] / distance + 2) / bearing_rad).astype(np.uint16).astype(np.int64)
        elevation = ((rays[:, 2] / distance + 2) / elevation_rad).astype(np.uint16).astype(np.int64)
        depth = (np.log(distance + _RANGE_OFFSET_M) / _CELL_RAD).astype(np.int64) & _ANY_RANGE
    return bearing * _NEXT_BEARING + elevation * _NEXT_ELEVATION + depth + (1 << 50)


@njit(cache=True, forceinline=True)
def _slot(table: np.ndarray, key: int) -> int:
    """The place of a positive key in a hash table whose size is a power of two."""
    slot = (key * 0x1E3779B97F4A7C15 >> 40) & (len(table) - 1)
    while table[slot] and table[slot] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@njit(cache=True)
def _neighbours(
    wanted: np.ndarray, keys: np.ndarray, rays: np.ndarray, deep: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which `keys` are the first of their `rays`, and how many of those lie around each `wanted`."""
    size = 1 << int(np.log2(len(keys) + 1.0) + 2)
    seen, cells, counts = np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size, np.int32)
    first = np.zeros(len(keys), np.bool_)
    for n in range(len(keys)):
        slot = _slot(seen, rays[n])
        if not seen[slot]:
            seen[slot], first[n] = rays[n], True
            slot = _slot(cells, keys[n])
            cells[slot] = keys[n]
            counts[slot] += 1
    sizes, sums = np.ones(len(wanted), np.int64), np.zeros(size, np.int32)
    for n, key in enumerate(wanted):
        own = _slot(cells, key)
        if not (cells[own] and sums[own]):
            sums[own] = 0
            for a in range(-1, 2):
                for b in range(-1, 2):
                    for c in range(-deep, deep + 1):
                        sums[own] += counts[_slot(cells, key + a * _NEXT_BEARING + b * _NEXT_ELEVATION + c)]
        sizes[n] = max(sums[own], 1)
    return first, sizes
