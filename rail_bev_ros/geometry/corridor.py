"""Track coordinates: along the centre line, to its left, and above the plane of the two rail tops."""

import numpy as np
from numba import njit
from scipy.spatial import KDTree

from rail_bev_ros.geometry.tracks import Track

# The columns of a station: its centre, its three unit axes, and its distance along the track.
CENTRE, FORWARD, LEFT, UP, ALONG = 0, 3, 6, 9, 12


class Corridor:
    """The space around a track of any length and direction, following its curve, gradient and cant.

    The track needs two distinct vertices. `along` counts from `start_m` at the first of them, and past
    either end the track is taken to run straight on.
    """

    def __init__(self, track: Track, start_m: float = 0.0) -> None:
        left, right = (np.ascontiguousarray(rail, np.float64) for rail in (track.left, track.right))
        self.stations = lay_stations(left, right, float(start_m))

    @classmethod
    def of_stations(cls, stations: np.ndarray) -> "Corridor":
        corridor = cls.__new__(cls)
        corridor.stations = stations
        return corridor

    @property
    def along(self) -> np.ndarray:
        """The distance (V,) of each of the track's vertices."""
        return self.stations[:, ALONG]

    def locate(self, xyz: np.ndarray) -> np.ndarray:
        """Along, lateral and height (N, 3) in metres of finite points (N, 3)."""
        xyz = np.ascontiguousarray(xyz, np.float64)
        nearest = KDTree(self.stations[:, :2]).query(xyz[:, :2])[1]
        return _locate_all(self.stations, xyz, nearest)

    def position(self, coordinates: np.ndarray) -> np.ndarray:
        """The points (N, 3) at track coordinates (N, 3): the inverse of `locate`."""
        along, lateral, height = np.asarray(coordinates, np.float64).T[:, :, None]
        axes = np.column_stack([np.interp(along[:, 0], self.along, column) for column in self.stations.T])
        forward, left, up = (axes[:, axis : axis + 3] for axis in (FORWARD, LEFT, UP))
        return axes[:, :3] + (along - axes[:, ALONG:]) * forward + lateral * left + height * up


@njit(cache=True, error_model="numpy")
def lay_stations(left: np.ndarray, right: np.ndarray, start_m: float) -> np.ndarray:
    """One station (V, 13) for each pair of rail vertices (V, 3)."""
    count = len(left)
    stations = np.empty((count, 13))
    for i in range(count):
        for k in range(3):
            stations[i, CENTRE + k] = (left[i, k] + right[i, k]) / 2
            stations[i, LEFT + k] = left[i, k] - right[i, k]
    for i in range(count):
        before, after, step = max(i - 1, 0), min(i + 1, count - 1), 0.0
        for k in range(3):
            stations[i, FORWARD + k] = stations[after, k] - stations[before, k]
            step += (stations[i, k] - stations[before, k]) ** 2
        stations[i, ALONG] = stations[before, ALONG] + np.sqrt(step) if i else start_m
        _normalise(stations[i], FORWARD)
        _cross(stations[i], FORWARD, LEFT, UP)
        # Rails named the other way round must not turn the profile upside down.
        if stations[i, UP + 2] < 0:
            _cross(stations[i], LEFT, FORWARD, UP)
        _normalise(stations[i], UP)
        _cross(stations[i], UP, FORWARD, LEFT)
    return stations


@njit(cache=True, error_model="numpy")
def _normalise(station: np.ndarray, axis: int) -> None:
    length = np.sqrt(station[axis] ** 2 + station[axis + 1] ** 2 + station[axis + 2] ** 2)
    for k in range(3):
        station[axis + k] /= length


@njit(cache=True)
def _cross(station: np.ndarray, a: int, b: int, product: int) -> None:
    for k in range(3):
        m, n = (k + 1) % 3, (k + 2) % 3
        station[product + k] = station[a + m] * station[b + n] - station[a + n] * station[b + m]


@njit(cache=True, fastmath={"contract"}, forceinline=True)
def offset(stations: np.ndarray, i: int | np.uintp, axis: int, x: float, y: float, z: float) -> float:
    """A point's distance from station `i` along one of its axes."""
    return (
        (x - stations[i, 0]) * stations[i, axis]
        + (y - stations[i, 1]) * stations[i, axis + 1]
        + (z - stations[i, 2]) * stations[i, axis + 2]
    )


@njit(cache=True, fastmath=True, error_model="numpy", forceinline=True)
def locate(stations: np.ndarray, i: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    """One point's track coordinates, walking to its place from a nearby station `i`."""
    last = len(stations) - 2
    i = max(min(i, last), 0)
    while i > 0 and offset(stations, i, FORWARD, x, y, z) < 0:
        i -= 1
    while i < last and offset(stations, i + 1, FORWARD, x, y, z) >= 0:
        i += 1
    past, short = offset(stations, i, FORWARD, x, y, z), -offset(stations, i + 1, FORWARD, x, y, z)
    if past < 0:
        share, along = 0.0, stations[i, ALONG] + past
    elif short <= 0:
        share, along = 1.0, stations[i + 1, ALONG] - short
    else:
        share = past / (past + short)
        along = stations[i, ALONG] + share * (stations[i + 1, ALONG] - stations[i, ALONG])
    lateral = (1 - share) * offset(stations, i, LEFT, x, y, z) + share * offset(
        stations, i + 1, LEFT, x, y, z
    )
    height = (1 - share) * offset(stations, i, UP, x, y, z) + share * offset(stations, i + 1, UP, x, y, z)
    return along, lateral, height


@njit(cache=True)
def _locate_all(stations: np.ndarray, xyz: np.ndarray, nearby: np.ndarray) -> np.ndarray:
    found = np.empty((len(xyz), 3))
    for n in range(len(xyz)):
        found[n, 0], found[n, 1], found[n, 2] = locate(stations, nearby[n], xyz[n, 0], xyz[n, 1], xyz[n, 2])
    return found
