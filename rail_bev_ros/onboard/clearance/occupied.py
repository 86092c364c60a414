"""What stands in the gauge, found from the points alone."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from scipy.ndimage import label, minimum_filter1d

from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.onboard.clearance.cells import LANE_M, Cells, lane_of
from rail_bev_ros.onboard.clearance.corridor_points import CorridorPoints, Sensors
from rail_bev_ros.onboard.clearance.porosity import Porosity, judge_porosity
from rail_bev_ros.onboard.clearance.promise import Promise
from rail_bev_ros.onboard.clearance.view import View
from rail_bev_ros.onboard.clearance.weather import chance_of_weather
from rail_bev_ros.onboard.confidence import DOUBT_SIGMAS, FALSE_ALARM_RATE, FALSE_DOUBT_RATE, SURE_SIGMAS
from rail_bev_ros.onboard.track.routes import Route

_ABOVE_RAILS_M = 0.04  # Range noise puts the returns of rails and level crossings this high.
_BESIDE_M = 0.8  # What only reaches into the gauge is told from weather by its returns outside it too.
_FEWEST_TO_BLOCK = 3
_MANY_RETURNS_WITHIN_M = 20.0  # Nearer than this, even a thin thing gives more than one return.
_TALL_VOXEL_M, _LOW_VOXEL_M = np.array([0.5, 0.3, 0.6]), np.array([0.25, 0.15, 1.0])
_GROUND_LENGTH_M = 4.0  # One that is longer is a rise of the ground.
_RAIL_HEAD_M = 0.15  # A low thing that is no wider may be a rail, where the track's height is wrong.


class Verdict(IntEnum):
    """What a cluster does to the status. The worst comes first."""

    BLOCKS = 0
    DOUBT = 1  # It ends `clear_m`.
    LOW = 2  # It is lower than the promise and may be a plant, so it ends only the promise about low things.


@dataclass(frozen=True, eq=False)
class Cluster:
    """Returns between the track coordinates `low` and `high`, whose verdict holds from `from_m`."""

    low: np.ndarray
    high: np.ndarray
    returns: int
    verdict: Verdict
    from_m: float
    porosity: Porosity | None = None


def find_clusters(
    points: CorridorPoints,
    cells: Cells,
    view: View,
    route: Route,
    promise: Promise,
    frame: Frame,
    sensors: Sensors,
) -> tuple[list[Cluster], int]:
    """Nearest first, and the number of returns in the gauge that are put down to the weather.

    Telling low things from plants needs to know where the rays came from.
    """
    along, lateral, height = points.coordinates.T
    reach = promise.profile.half_width_m + _BESIDE_M + DOUBT_SIGMAS * route.sigma[:, 0].max()
    # Far out, a return that seems to lie on the bed may stand high above it.
    floor = (
        promise.height_m - DOUBT_SIGMAS * route.sigma[:, 1] - view.spacing_rad * np.arange(len(route.sigma))
    )
    floor = np.minimum(floor, _ABOVE_RAILS_M).astype(np.float32)
    rows = np.flatnonzero(height > floor[along.astype(int)])
    rows = rows[(abs(lateral[rows]) < reach) & (along[rows] <= route.watched_m)]
    if not len(rows):
        return [], 0
    raised = points.coordinates[rows]
    hidden_m = _hidden_height(raised, cells, view.spacing_rad)
    may, sure = promise.judge(raised, hidden_m, route)
    low = (raised[:, 2] > _ABOVE_RAILS_M) & (raised[:, 2] < promise.height_m) & sensors.known
    low &= abs(raised[:, 1]) < promise.profile.corners[0, 0]
    if not (may | low).any():
        return [], 0
    weather = chance_of_weather(points.rays[rows], may | low, sure, view.spacing_rad, frame, sensors)
    surface = weather < FALSE_DOUBT_RATE
    low = np.flatnonzero(low & surface)
    clusters, porous = _low_clusters(points, rows[low], hidden_m[low], route, promise)
    may[low[porous]] = False  # The rays show the top of a plant, which hides nothing.
    tall = may & surface
    clusters += _tall_clusters(raised[tall], (sure & (weather < FALSE_ALARM_RATE))[tall])
    return sorted(clusters, key=lambda cluster: cluster.from_m), int((sure & ~surface).sum())


def _hidden_height(coordinates: np.ndarray, cells: Cells, spacing_rad: float) -> np.ndarray:
    """How much higher each return's object may be: up to the next beam, or to a ray that passed over."""
    along, lateral, height = coordinates.T
    behind = np.minimum(along + 1.5, len(cells.lowest) - 1).astype(int)
    over = minimum_filter1d(cells.lowest, round(0.35 / LANE_M))[behind, lane_of(lateral)]
    return np.clip(over - height, 0, spacing_rad * along)


def _groups(coordinates: np.ndarray, voxel_m: np.ndarray) -> list[np.ndarray]:
    """The rows of each set of points whose voxels touch."""
    if not len(coordinates):
        return []
    voxels = ((coordinates - coordinates.min(axis=0)) / voxel_m).astype(int)
    # Empty stretches along the track shrink to one voxel.
    steps, place = np.unique(voxels[:, 0], return_inverse=True)
    voxels[:, 0] = np.r_[0, np.diff(steps).clip(max=2).cumsum()][place]
    grid = np.zeros(voxels.max(axis=0) + 1, bool)
    grid[tuple(voxels.T)] = True
    names = label(grid, np.ones((3, 3, 3)))[0][tuple(voxels.T)]
    return np.split(np.argsort(names, kind="stable"), np.bincount(names).cumsum()[1:-1])


def _cluster(coordinates: np.ndarray, verdict: Verdict, from_m: float | None = None) -> Cluster:
    low, high = coordinates.min(axis=0).astype(float), coordinates.max(axis=0).astype(float)
    return Cluster(low, high, len(coordinates), verdict, low[0] if from_m is None else from_m)


def _tall_clusters(coordinates: np.ndarray, sure: np.ndarray) -> list[Cluster]:
    clusters = []
    for rows in _groups(coordinates, _TALL_VOXEL_M):
        inside = coordinates[rows[sure[rows]], 0]
        if len(inside) >= _FEWEST_TO_BLOCK:
            clusters.append(_cluster(coordinates[rows], Verdict.BLOCKS, float(inside.min())))
        elif len(rows) >= _FEWEST_TO_BLOCK * (1 - coordinates[rows[0], 0] / _MANY_RETURNS_WITHIN_M):
            clusters.append(_cluster(coordinates[rows], Verdict.DOUBT))
    return clusters


def _low_clusters(
    points: CorridorPoints, rows: np.ndarray, hidden_m: np.ndarray, route: Route, promise: Promise
) -> tuple[list[Cluster], np.ndarray]:
    """With which of the `rows` are plainly a plant's."""
    coordinates, porous = points.coordinates[rows], np.zeros(len(rows), bool)
    height, sigma = coordinates[:, 2], route.sigma[coordinates[:, 0].astype(int), 1]
    may_reach = height + np.hypot(DOUBT_SIGMAS * sigma, hidden_m) > promise.low_height_m
    above_rails = height - SURE_SIGMAS * sigma > _ABOVE_RAILS_M
    groups = [group for group in _groups(coordinates, _LOW_VOXEL_M) if may_reach[group].any()]
    if not groups:
        return [], porous
    clusters = []
    for group, porosity in zip(
        groups, judge_porosity(points, [rows[group] for group in groups]), strict=True
    ):
        cluster = replace(_cluster(coordinates[group], Verdict.LOW), porosity=porosity)
        length, width, _ = cluster.high - cluster.low
        porous[group] = porosity.is_plant
        if porosity.plants < FALSE_DOUBT_RATE and width > _RAIL_HEAD_M and length < _GROUND_LENGTH_M:
            high = above_rails[group].sum() >= max(_FEWEST_TO_BLOCK, len(group) / 5)
            sure = high and porosity.plants < FALSE_ALARM_RATE
            cluster = replace(cluster, verdict=Verdict.BLOCKS if sure else Verdict.DOUBT)
        clusters.append(cluster)
    return clusters, porous
