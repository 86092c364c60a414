"""Measuring a rail's head at each station, from all the points there, whatever their labels."""

import numba
import numpy as np

from rail_bev_ros.geometry.tracks import RAIL_HEAD_WIDTH_M

SEARCH_M = 0.1  # to each side of where the rail is expected
WINDOW_M = (1.5, 6.0)  # to each side of a station: the least, and the most where points are few
WANTED_POINTS = 200
# Gauge is taken between the faces 14 mm below the top; a head's side is upright from there to 36 mm.
FACE_DEPTH_M = (0.014, 0.036)
FACE_M = 0.008  # the scatter of points about a face
HALF_M = RAIL_HEAD_WIDTH_M / 2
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
    central = height[np.abs(outward) < 2 * HALF_M]
    if len(central) < 2:
        return
    top = _quantile(central, 0.88)
    head = np.abs(height - top) < 0.045
    # A check rail's head begins 40 mm from the running rail's.
    head &= np.abs(outward - _quantile(outward[head & (np.abs(outward) < 2 * HALF_M)], 0.5)) < 0.087
    across, depth = outward[head], top - height[head]
    inner, outer = _quantile(across, 0.04), _quantile(across, 0.96)
    middle, on_face = _middle_from_face(across, depth)
    if not on_face:
        middle = (inner + outer) / 2
    crown = depth[(np.abs(across - middle) < 0.6 * HALF_M) & (depth < (0.025 if on_face else 0.045))]
    scatter = 0.03
    found[HEIGHT], found[HEIGHT_SIGMA] = top, scatter
    if len(crown) >= 2:
        scatter = max((_quantile(crown, 0.84) - _quantile(crown, 0.16)) / 2, 0.002, 0.02 / len(crown))
        found[HEIGHT] = top - _quantile(crown, 0.5)
        # A handful of points can agree by chance.
        found[HEIGHT_SIGMA] = max(1.25 * scatter / np.sqrt(len(crown)), 0.05 / len(crown))
    # Too wide, and a switch blade or ballast lies against the head; too narrow, and part of it is unseen.
    excess = outer - inner - 2 * HALF_M
    misfit = max((excess if on_face else abs(excess)) - 0.012 - scatter, 0.0)
    spread = FACE_M / np.sqrt(on_face) if on_face else HALF_M * (0.4 / np.sqrt(len(across)) + 2 / len(across))
    found[LATERAL], found[LATERAL_SIGMA] = middle, np.sqrt(spread**2 + misfit**2 + (scatter / 4) ** 2)


@numba.njit(cache=True, nogil=True)
def _middle_from_face(across: np.ndarray, depth: np.ndarray) -> tuple[float, int]:
    """The head's middle, and the number of points on the face that gives it; 0 if no face shows.

    A scanner sees the top and one side, and from afar little but the side, so a mean would be biased.
    """
    sides = across[(depth > FACE_DEPTH_M[0]) & (depth < FACE_DEPTH_M[1])]
    tops = across[depth <= FACE_DEPTH_M[0]]
    if len(sides) < 4:
        return 0.0, 0
    for share in (0.2, 0.8):  # the inner face first: it defines the gauge
        face = sides[np.abs(sides - _quantile(sides, share)) < 2 * FACE_M]
        place = _quantile(face, 0.5)
        outside, inside = (tops > place + 2 * FACE_M).sum(), (tops < place - 2 * FACE_M).sum()
        # A face has the top on one side only, and the deep end of the top's own noise lies all across it.
        amid = (np.abs(sides - place - np.sign(outside - inside) * HALF_M) < HALF_M / 2).sum()
        if len(face) >= 4 + 2 * amid and max(outside, inside) > 8 * min(outside, inside):
            return place + np.sign(outside - inside) * HALF_M, len(face)
    return 0.0, 0
