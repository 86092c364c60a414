"""Links the network's control points into tracks, and lays a pair of rails along each."""

import numpy as np
from numba import njit

from rail_bev_ros.bev.model.trunk import STATION_M
from rail_bev_ros.geometry.tracks import Track

X, Y, Z, ROLL, SLOPE, SIGMA_Y, SIGMA_Z, SCORE = range(8)
_LEAST_SCORE = 0.4
_SHORTEST_M = 9.0
_LONGEST_GAP_M = 15.0
# The ego track is followed past the last rail return for as long as the network places it this well.
_MOST_SIGMA_M = 0.45
_SURE_SIGMA_M, _FULL_WORTH_SIGMA_M = 0.15, 0.05
_LONGEST_BRIDGE, _CURVATURE_ERROR = 26, 1 / 1500
_LONGEST_TURNOUT_M = 42.0  # One of 1 in 12.
# How much the bend of y, z and roll may change from one station to the next.
_JERK = np.array([1.2e-3, 4e-4, 1e-4])
# Stiffer fits of y, and by how many deviations one may leave the supple fit.
_STIFFER, _STIFF_WITHIN = (4e-5, 3e-4), 2.0


def fit_tracks(ego: np.ndarray, others: np.ndarray, gauge_m: float) -> list[Track]:
    """Tracks from control points (N, 8) as `RailBev.forward` gives them, the ego track first."""
    tracks = []
    ego = ego[ego[:, X] > -STATION_M / 2].astype(np.float64)
    score = float(ego[1:10, SCORE].mean())
    ego = _follow(ego)
    if has_ego := score >= 0.5 and len(ego) * STATION_M >= _SHORTEST_M:
        tracks.append(_lay(ego, gauge_m, True, score))

    others = others[(others[:, SCORE] >= _LEAST_SCORE) & (others[:, X] > -STATION_M / 2)].astype(np.float64)
    others = others[np.lexsort((-others[:, SCORE], others[:, X]))]
    chain = _link(others)
    for index in np.flatnonzero(np.bincount(chain + 1)[1:] * STATION_M >= _SHORTEST_M):
        points = others[chain == index]
        if (score := float(points[:, SCORE].mean())) >= 0.55 and not (has_ego and _repeats(points, ego)):
            tracks.append(_lay(_from_the_fork(points, ego) if has_ego else points, gauge_m, False, score))
    return tracks


def _repeats(points: np.ndarray, ego: np.ndarray) -> bool:
    """Whether a chain is the ego track over again. A true branch leaves it, or runs on past its end."""
    return bool(abs(points[:, Y] - np.interp(points[:, X], ego[:, X], ego[:, Y], right=np.inf)).max() < 0.5)


def _from_the_fork(points: np.ndarray, ego: np.ndarray) -> np.ndarray:
    """A chain that starts beside the ego track, drawn back to where it leaves it, if it does.

    Near the blades the network often sees only one branch, and the other must be guarded from there too.
    """
    first, later = points[0], points[min(8, len(points) - 1)]
    back = np.arange(0, min(_LONGEST_TURNOUT_M, first[X] + 0.1), STATION_M)
    drawn = np.tile(first, (len(back), 1))
    drawn[:, X] -= back
    drawn[:, Y] -= back * (later[Y] - first[Y]) / (later[X] - first[X])
    drawn[:, Z] = np.interp(drawn[:, X], ego[:, X], ego[:, Z])
    apart = drawn[:, Y] - np.interp(drawn[:, X], ego[:, X], ego[:, Y], right=np.inf)
    meets = abs(apart) <= 0.4 + 0.02 * back
    if not meets.any() or abs(apart[0]) > 3 or meets[0]:
        return points
    fork = meets.argmax()
    drawn[:, Y] -= (apart[fork] - apart[fork].clip(-0.4, 0.4)) * back / back[fork]
    return np.vstack([drawn[fork:0:-1], points])


def _lay(points: np.ndarray, gauge_m: float, ego: bool, score: float) -> Track:
    line = _smooth(points, _JERK)
    return Track.from_centre(line[:, :3], line[:, 3], gauge_m, ego=ego, score=score, sigma_m=line[:, 4:])


@njit(cache=True)
def _miss(last: np.ndarray, point: np.ndarray) -> float:
    """How far `point` lies from where `last` leads, as a share of what their uncertainty allows."""
    run = point[X] - last[X]
    sideways = point[Y] - last[Y] - run * (last[SLOPE] + point[SLOPE]) / 2
    return abs(sideways) / min(0.25 + 0.02 * run + 2 * (last[SIGMA_Y] + point[SIGMA_Y]), 1.2)


@njit(cache=True)
def _follow(points: np.ndarray) -> np.ndarray:
    """Of the continuous lines from the train onwards, the points of the one with the most sure stations.

    Through a switch the network wavers between the branches, so the first stations to fit may be a dead end.
    """
    start, points = points[0, X], points[points[:, SIGMA_Y] < _MOST_SIGMA_M]
    if not len(points) or points[0, X] - start > _LONGEST_GAP_M:
        return points[:0]
    worth, before = np.full(len(points), -np.inf), np.full(len(points), -1)
    worth[0] = 0
    for i in range(len(points)):
        sigma = points[i, SIGMA_Y]
        longest_gap = _LONGEST_TURNOUT_M if sigma < _SURE_SIGMA_M else _LONGEST_GAP_M
        for j in range(i - 1, -1, -1):
            if points[i, X] - points[j, X] > longest_gap:
                break
            miss = _miss(points[j], points[i])
            if miss < 1 and worth[j] - miss**2 > worth[i]:
                worth[i], before[i] = worth[j] - miss**2, j
        worth[i] += min(_FULL_WORTH_SIGMA_M / sigma, 1.0)
    kept, last = np.zeros(len(points), np.bool_), worth.argmax()
    while last >= 0:
        kept[last], last = True, before[last]
    return points[kept]


@njit(cache=True)
def _link(points: np.ndarray) -> np.ndarray:
    """The chain that each point (sorted by x) joins, or -1 where it repeats a better one of its station."""
    chain, ends, chains = np.full(len(points), -1), np.zeros(len(points), np.int64), 0
    for i in range(len(points)):
        best, least, repeated = chains, 1.0, False
        for c in range(chains):
            last = points[ends[c]]
            run = points[i, X] - last[X]
            if run < 0.1:
                repeated = repeated or abs(points[i, Y] - last[Y]) < 0.7
                continue
            miss = _miss(last, points[i]) + 0.02 * run
            if run < _LONGEST_GAP_M and miss < least:
                best, least = c, miss
        if not repeated:
            chain[i], ends[best], chains = best, i, max(chains, best + 1)
    return chain


@njit(cache=True)
def _smooth(points: np.ndarray, jerk: np.ndarray) -> np.ndarray:
    """At every station the points span: x, the smoothed y, z and roll, and the deviations of y and z."""
    station = np.rint((points[:, X] - points[0, X]) / STATION_M).astype(np.int64)
    line = np.empty((station[-1] + 1, 6))
    line[:, X] = points[0, X] + STATION_M * np.arange(len(line))
    for field, sigma in enumerate((points[:, SIGMA_Y] * 1, points[:, SIGMA_Z] * 1, points[:, SIGMA_Z] / 3)):
        line[:, Y + field] = _whittaker(station, points[:, Y + field], (jerk[field] / sigma) ** 2)
    line[:, 4] = _bridged(np.interp(line[:, X], points[:, X], points[:, SIGMA_Y]))
    line[:, 5] = np.interp(line[:, X], points[:, X], points[:, SIGMA_Z])
    _stiffen(line, station, points)
    return line


@njit(cache=True)
def _stiffen(line: np.ndarray, station: np.ndarray, points: np.ndarray) -> None:
    """Take the stiffest y that the deviations allow, and widen them to cover what that smoothed away.

    The network errs alike over tens of metres, above all where it is unsure, and most track is one long arc.
    """
    sigma = points[:, SIGMA_Y] * np.sqrt(points[:, SIGMA_Y] / 0.03)
    for jerk in _STIFFER:
        y = _whittaker(station, points[:, Y], (jerk / sigma) ** 2)
        moved = np.abs(y - line[:, Y])
        if (moved < _STIFF_WITHIN * line[:, 4]).all():
            line[:, Y], line[:, 4] = y, np.maximum(line[:, 4], moved)
            return


@njit(cache=True)
def _bridged(sigma: np.ndarray) -> np.ndarray:
    """Between two sure stations, a track strays only as far as an error in its curvature allows."""
    bounded = sigma.copy()
    for before in range(len(sigma)):
        for after in range(before + 2, min(before + _LONGEST_BRIDGE, len(sigma))):
            for i in range(before + 1, after):
                ends = max(sigma[before], sigma[after])
                bounded[i] = min(
                    bounded[i], ends + (i - before) * (after - i) * STATION_M**2 * _CURVATURE_ERROR / 2
                )
    return bounded


@njit(cache=True)
def _whittaker(station: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Minimise the weighted squared error at each `station` plus all squared third differences."""
    count, difference = station[-1] + 1, (-1.0, 3.0, -3.0, 1.0)
    band, solution = np.zeros((count + 3, 4)), np.zeros(count + 3)
    band[station, 0], solution[station] = weights, weights * values
    for first in range(count - 3):
        for a in range(4):
            for b in range(a, 4):
                band[first + a, b - a] += difference[a] * difference[b]
    for i in range(count):
        for a in range(1, 4):
            factor = band[i, a] / band[i, 0]
            solution[i + a] -= factor * solution[i]
            for b in range(a, 4):
                band[i + a, b - a] -= factor * band[i, b]
    for i in range(count - 1, -1, -1):
        for a in range(1, 4):
            solution[i] -= band[i, a] * solution[i + a]
        solution[i] /= band[i, 0]
    return solution[:count]
