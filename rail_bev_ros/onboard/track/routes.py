"""The ways that the train may go: the ego track, and the other branch of each facing switch on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from rail_bev_ros.geometry.corridor import ALONG, FORWARD, lay_stations, locate
from rail_bev_ros.geometry.tracks import Track

MAX_LENGTH_M = 400
RUN_ON_M = 30  # Rays that land past the end of the located track have still crossed the gauge before it.
LOOK_PAST_M = 5.0  # An obstacle hides the rails, so the located track often ends just short of it.
MAX_SIGMA_M = 0.6  # A track known less well than this is not located.
BRANCH_START_M = 2.5  # A neighbouring track is at least 3.5 m away; one that starts nearer comes from ours.
TURNOUT_SLOPE = 1 / 9


class Route(NamedTuple):
    """Stations (S, 13) and their sideways and height deviations (S, 2), one a metre from the train's front.

    The route is located up to `length_m`. A branch shares the ego track up to `fork_m`.
    """

    stations: np.ndarray
    sigma: np.ndarray
    length_m: float
    fork_m: float = 0.0

    @property
    def watched_m(self) -> float:
        """How far objects are judged."""
        return self.length_m + LOOK_PAST_M


def guarded_routes(tracks: Sequence[Track], front_offset_m: float) -> list[Route]:
    """The ego route, then the branches that leave it. Empty without an ego track."""
    ego = next((track for track in tracks if track.ego), None)
    if ego is None or len(ego.left) < 2:
        return []
    trunk = _vertices(ego)
    main = Route(*_lay_route(trunk, front_offset_m))
    if not main.length_m >= 1:
        return []
    routes = [main]
    for track in tracks:
        if track is ego or len(track.left) < 2:
            continue
        # Most tracks start far to one side: spare them the closer look.
        x, y, z = ((a + b) / 2 for a, b in zip(track.left[0].tolist(), track.right[0].tolist(), strict=True))
        if abs(_lateral(main.stations, x, y, z)) > BRANCH_START_M:
            continue
        branch = _vertices(track)
        fork_m = _fork(main.stations, branch)
        if 0 <= fork_m < main.length_m:
            shared = trunk[trunk[:, 0] < min(main.stations[int(fork_m), 0], branch[0, 0] - 1)]
            routes.append(Route(*_lay_route(np.vstack([shared, branch]), front_offset_m), fork_m))
    return routes


def _vertices(track: Track) -> np.ndarray:
    """Left rail, right rail and deviations side by side (V, 8)."""
    sigma = np.zeros((len(track.left), 2)) if track.sigma_m is None else track.sigma_m
    return np.concatenate([track.left, track.right, sigma], axis=1, dtype=np.float64)


@njit(cache=True)
def _lateral(stations: np.ndarray, x: float, y: float, z: float) -> float:
    return locate(stations, int(x), x, y, z)[1]


@njit(cache=True)
def _fork(stations: np.ndarray, branch: np.ndarray) -> float:
    """Where a track that starts on or beside the route leaves it; -1 if it does not, or did so behind us."""
    fork, nearest = -1.0, np.inf
    for v in branch:
        x, y, z = (v[0] + v[3]) / 2, (v[1] + v[4]) / 2, (v[2] + v[5]) / 2
        along, lateral, _ = locate(stations, int(x), x, y, z)
        if abs(lateral) < max(nearest, 0.1):
            fork, nearest = along - abs(lateral) / TURNOUT_SLOPE, abs(lateral)
        elif abs(lateral) > nearest + 0.5:
            return max(fork, 0.0) if fork > -3 else -1.0
    return -1.0


@njit(cache=True, error_model="numpy")
def _lay_route(vertices: np.ndarray, front_m: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Resample a track's vertices (V, 8) by the metre, running straight on past both of its ends."""
    known = lay_stations(vertices[:, :3].copy(), vertices[:, 3:6].copy(), 0.0)
    # The origin is taken to be on the track, so its place along the track is where distances start.
    start = front_m + locate(known, 0, 0.0, 0.0, 0.0)[0]
    last = 0
    for v in range(1, len(known)):
        if not known[v, FORWARD] > 0.3:
            break
        # A vague stretch within the track, as at a frog, widens the doubts there but does not end the route.
        last = v if max(vertices[v, 6], vertices[v, 7]) <= MAX_SIGMA_M else last
    length = min(known[last, ALONG] - start, MAX_LENGTH_M)
    if last == 0 or not length >= 1:
        return known, np.zeros((0, 2)), 0.0
    count = int(length) + RUN_ON_M
    left, right, sigma = np.empty((count, 3)), np.empty((count, 3)), np.empty((count, 2))
    i = 0
    for j in range(count):
        while i + 1 < last and known[i + 1, ALONG] < start + j:
            i += 1
        share = (start + j - known[i, ALONG]) / (known[i + 1, ALONG] - known[i, ALONG])
        inside = min(max(share, 0.0), 1.0)
        for k in range(3):
            run = (share - inside) * (known[i + 1, k] - known[i, k])
            left[j, k] = vertices[i, k] + inside * (vertices[i + 1, k] - vertices[i, k]) + run
            right[j, k] = vertices[i, 3 + k] + inside * (vertices[i + 1, 3 + k] - vertices[i, 3 + k]) + run
        for k in range(2):
            sigma[j, k] = vertices[i, 6 + k] + inside * (vertices[i + 1, 6 + k] - vertices[i, 6 + k])
            sigma[j, k] += 0.01 * max(j - length, 0)
    return lay_stations(left, right, 0.0), sigma, length
