"""The ways that the train may go: the ego track, and the other branch of each facing switch on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rail_bev_ros.geometry.corridor import FORWARD, Corridor, lay_stations
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.onboard.settings import TrainSettings
from rail_bev_ros.onboard.track.estimator import MAX_LENGTH_M, MAX_SIGMA_M

RUN_ON_M = 30  # Rays that land past the end of the located track have still crossed the gauge before it.
_RUN_ON_SIGMA_PER_M = 0.01
_LOOK_PAST_M = 5.0  # An obstacle hides the rails, so the located track often ends just short of it.
_BRANCH_START_M = 2.5  # A neighbouring track is at least 3.5 m away; one that starts nearer comes from ours.
_TURNOUT_SLOPE = 1 / 9
_TIGHTEST_RADIUS_M = 150.0  # Of any main-line track. A sharper bend is an error of the estimate.
_TURNOUT_M = 42  # One of 1 in 12, from its blades to its frog.


@dataclass(frozen=True, eq=False)
class Route:
    """Stations (S, 13) and their sideways and height deviations (S, 2), one a metre from the train's front.

    The route is located up to `length_m`. A branch shares the ego track up to `fork_m`. `overthrow` (S,) is
    how much wider the profile is to each side.
    """

    track: Track
    stations: np.ndarray
    sigma: np.ndarray
    overthrow: np.ndarray
    length_m: float
    fork_m: float = 0.0

    @property
    def watched_m(self) -> float:
        """How far objects are judged."""
        return self.length_m + _LOOK_PAST_M

    @cached_property
    def corridor(self) -> Corridor:
        return Corridor.of_stations(self.stations)


def guarded_routes(ego: Track | None, others: Sequence[Track], train: TrainSettings) -> list[Route]:
    """The ego route, then the branches that leave it. Empty without an ego track."""
    main = _lay(ego, _vertices(ego), train) if ego else None
    if ego is None or main is None:
        return []
    routes, trunk = [main], _vertices(ego)
    for track in others:
        if len(track.left) > 1 and (fork_m := _fork(main, track)) is not None:
            branch = _vertices(track)
            shared = trunk[trunk[:, 0] < min(main.stations[int(fork_m), 0], branch[0, 0] - 1)]
            if route := _lay(track, np.vstack([shared, branch]), train):
                routes.append(replace(route, fork_m=fork_m))
    for branch_route in routes[1:]:
        for route in (main, branch_route):
            _settle_turnout(route.sigma[:, 0], int(branch_route.fork_m))
    return routes


def _vertices(track: Track) -> np.ndarray:
    """Left rail, right rail and deviations side by side (V, 8)."""
    sigma = np.zeros((len(track.left), 2)) if track.sigma_m is None else track.sigma_m
    return np.concatenate([track.left, track.right, sigma], axis=1, dtype=np.float64)


def _fork(main: Route, track: Track) -> float | None:
    """Where a track that starts on or beside the route leaves it, if it does so ahead of the train."""
    along, lateral, _ = main.corridor.locate(track.centre).T
    apart = np.maximum(abs(lateral), 0.1)
    leaves = np.flatnonzero(apart > np.minimum.accumulate(apart) + 0.5)
    if apart[0] > _BRANCH_START_M or not len(leaves):
        return None
    nearest = leaves[0] - apart[leaves[0] :: -1].argmin()
    fork_m = along[nearest] - abs(lateral[nearest]) / _TURNOUT_SLOPE
    return max(float(fork_m), 0.0) if -3 < fork_m < main.length_m else None


def _settle_turnout(sigma: np.ndarray, fork: int) -> None:
    """In a turnout the network doubts which branch is which. With both guarded, that is no error."""
    first, last = max(fork - _TURNOUT_M // 2, 0), min(fork + _TURNOUT_M, len(sigma) - 1)
    before, after = first + sigma[first : fork + 1].argmin(), fork + sigma[fork : last + 1].argmin()
    if after > before:
        across = np.linspace(sigma[before], sigma[after], after - before + 1)
        np.minimum(sigma[before : after + 1], across, out=sigma[before : after + 1])


def _lay(track: Track, vertices: np.ndarray, train: TrainSettings) -> Route | None:
    """Resample vertices (V, 8) by the metre, running straight on past both of their ends."""
    known = Corridor(Track(vertices[:, :3], vertices[:, 3:6]))
    # The origin is taken to be on the track, so its place along the track is where distances start.
    along = known.along - train.front_offset_m - known.locate(np.zeros((1, 3)))[0, 0]
    onward = np.logical_and.accumulate(known.stations[:, FORWARD] > 0.3)
    last = np.flatnonzero(onward & (vertices[:, 6:].max(axis=1) <= MAX_SIGMA_M)).max(initial=0)
    length_m = min(float(along[last]), MAX_LENGTH_M)
    if last == 0 or not length_m >= 1:
        return None
    metres, along = np.arange(int(length_m) + RUN_ON_M), along[: last + 1]
    table = np.column_stack([np.interp(metres, along, values) for values in vertices[: last + 1].T])
    for end, beyond in ((0, np.minimum(metres - along[0], 0)), (last, np.maximum(metres - along[-1], 0))):
        table[:, :6] += np.outer(beyond, np.tile(known.stations[end, FORWARD : FORWARD + 3], 2))
    stations = lay_stations(table[:, :3].copy(), table[:, 3:6].copy(), 0.0)
    sigma = table[:, 6:] + _RUN_ON_SIGMA_PER_M * np.maximum(metres - length_m, 0)[:, None]
    return Route(track, stations, sigma, _overthrow(stations, train), length_m)


def _overthrow(stations: np.ndarray, train: TrainSettings) -> np.ndarray:
    """EN 15273's geometric overthrow: the middle of a vehicle swings in, and its ends swing out."""
    spacing, overhang = train.bogie_spacing_m, train.overhang_m
    heading = np.arctan2(stations[:, FORWARD + 1], stations[:, FORWARD])
    metres, half = np.arange(len(stations)), max(spacing / 2, 1)
    ahead, behind = (np.clip(metres + shift, 0, len(stations) - 1) for shift in (half, -half))
    curvature = abs(np.interp(ahead, metres, heading) - np.interp(behind, metres, heading)) / (ahead - behind)
    return curvature.clip(max=1 / _TIGHTEST_RADIUS_M) * max(
        spacing**2 / 8, overhang * (spacing + overhang) / 2
    )
