"""Measuring a rail's head at each station, from all the points there, whatever their labels."""

import numba
import numpy as np

from rail_bev_ros.geometry.tracks import RAIL_HEAD_WIDTH_M

SEARCH_M = 0.1  # to each side of where the rail is expected
WINDOW_M = (1.5, 5.0)  # to each side of a station: the least, and the most where points are few
WANTED_POINTS = 120
# Gauge is taken between the faces 14 mm below the top; a head's side is upright from there to 36 mm.
FACE_DEPTH_M = (0.014, 0.036)
SHARP_M = 0.008  # with more scatter than this, points of the top pass for points of a face
# The columns of a measurement.
LATERAL, LATERAL_SIGMA, HEIGHT, HEIGHT_SIGMA, NEARBY = range(5)


@numba.njit(cache=True, nogil=True)
def measure_heads(
    along: np.ndarray, outward: np.ndarray, height: np.ndarray, stations: np.ndarray
) -> np.ndarray:
    """(S, 5): the head's middle and top with their errors, and 1 where points lie near the station itself.

    Points (N,) are sorted by `along`; `outward` and `height` count from where the head's top is expected.
    What cannot be measured is 0, with an infinite error.
    """
    found = np.zeros((len(stations), 5))
    found[:, LATERAL_SIGMA] = found[:, HEIGHT_SIGMA] = np.inf
    for s, station in enumerate(stations):
        window = WINDOW_M[0]
        while True:
            first, last = np.searchsorted(along, station - window), np.searchsorted(along, station + window)
            if last - first >= WANTED_POINTS or window >= WINDOW_M[1]:
                break
            window += 0.5
        if last - first >= 3 and along[first] < station + 0.5 and along[last - 1] > station - 0.5:
            step = (last - first) // 2000 + 1
            _measure(outward[first:last:step].copy(), height[first:last:step].copy(), found[s])
            found[s, NEARBY] = np.abs(along[first:last] - station).min() < WINDOW_M[0]
    return found


@numba.njit(cache=True, nogil=True)
def _quantile(values: np.ndarray, share: float) -> float:
    return np.sort(values)[int(share * (len(values) - 1) + 0.5)]


@numba.njit(cache=True, nogil=True)
def _measure(outward: np.ndarray, height: np.ndarray, found: np.ndarray) -> None:
    half = RAIL_HEAD_WIDTH_M / 2
    central = height[np.abs(outward) < 2 * half]
    if len(central) < 2:
        return
    top = _quantile(central, 0.8)
    head = np.abs(height - top) < 0.045
    # A check rail's head begins 40 mm from the running rail's.
    head &= np.abs(outward - _quantile(outward[head & (np.abs(outward) < 2 * half)], 0.5)) < 2 * half + 0.015
    across, count = outward[head], head.sum()
    inner, outer = _quantile(across, 0.04), _quantile(across, 0.96)
    middle = (inner + outer) / 2
    crown = height[head & (np.abs(outward - middle) < 0.6 * half)]
    scatter = 0.03
    found[HEIGHT], found[HEIGHT_SIGMA] = top, scatter
    if len(crown) >= 3:
        top = _quantile(crown, 0.5)
        scatter = max((_quantile(crown, 0.84) - _quantile(crown, 0.16)) / 2, 0.002, 0.04 / len(crown))
        found[HEIGHT], found[HEIGHT_SIGMA] = top, 1.25 * scatter / np.sqrt(len(crown))
    # Too narrow, and part of the head is unseen; too wide, and a switch blade or ballast lies against it.
    misfit = max(abs(outer - inner - 2 * half) - 0.008 - scatter, 0.0)
    found[LATERAL] = middle
    found[LATERAL_SIGMA] = np.sqrt(
        half**2 / (4 * count) + (3 * half / count) ** 2 + misfit**2 + (scatter / 3) ** 2
    )
    if scatter < SHARP_M and count >= 30:
        depth = top - height
        faces = outward[head & (depth > FACE_DEPTH_M[0]) & (depth < FACE_DEPTH_M[1])]
        for sign, edge in ((-1.0, outer), (1.0, inner)):  # the inner face defines the gauge, so it comes last
            face = faces[np.abs(faces - edge) < 0.02]
            if len(face) >= 5:
                found[LATERAL] = _quantile(face, 0.5) + sign * half
