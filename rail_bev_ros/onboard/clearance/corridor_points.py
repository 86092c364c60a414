"""The points around a route, in track coordinates."""

from typing import NamedTuple

import numpy as np
from numba import njit

from rail_bev_ros.geometry.corridor import ALONG, FORWARD, LEFT, UP, offset
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.onboard.origins import LOWEST_SENSOR_M, find_origin
from rail_bev_ros.onboard.track.routes import Route

# Low rays that cross the gauge may land beside it, the farther out the flatter they are.
_BESIDE_M, _BESIDE_PER_M, _WIDEST_M = 1.0, 0.06, 6.4
_USUAL_SENSOR_HEIGHT_M = 2.2


class Sensors(NamedTuple):
    """The `origins` (K, 3) of a frame's rays, and the one (N,) `of_point`.

    The rays of a sensor that is not `current` (K,) show nothing to be free. Origins that are not `known` are
    a guess, which is good enough for the far view but not for the shadow of a small object.
    """

    origins: np.ndarray
    of_point: np.ndarray
    current: np.ndarray
    known: bool


class CorridorPoints(NamedTuple):
    """`coordinates` (M, 3) are along, lateral and height. `rays` (M, 3) lead there from `sensor` (M,)."""

    coordinates: np.ndarray
    rays: np.ndarray
    sensor: np.ndarray


def sensors_of(frame: Frame, front_m: float) -> Sensors:
    origins = np.zeros((1, 3)) if frame.origins is None else np.array(frame.origins, np.float64)
    index = frame.sensor
    if index is None or len(index) != len(frame.points):
        origins, index = origins.mean(axis=0, keepdims=True), np.zeros(len(frame.points), np.uint8)
    if frame.origins is None and (found := find_origin(frame.points[:, :3])) is not None:
        origins = found[None]
    current, placed = np.isfinite(origins).all(axis=1), origins[:, 2] > LOWEST_SENSOR_M
    origins[~placed] = front_m, 0, _USUAL_SENSOR_HEIGHT_M
    return Sensors(
        origins, np.minimum(index, len(origins) - 1, dtype=np.uint8), current, bool(placed[current].all())
    )


def corridor_points(
    points: np.ndarray, sensors: Sensors, route: Route, half_width_m: float
) -> CorridorPoints:
    """The points (N, 4) near a route whose profile has this half-width."""
    stations = route.stations.astype(np.float32)
    reach = np.minimum(half_width_m + _BESIDE_M + _BESIDE_PER_M * stations[:, ALONG], _WIDEST_M)
    reach[: max(int(route.fork_m) - 2, 0)] = 0
    return CorridorPoints(
        *_cut(points, sensors.origins.astype(np.float32), sensors.of_point, stations, reach)
    )


@njit(cache=True, fastmath={"contract"}, error_model="numpy")
def _cut(
    points: np.ndarray, origins: np.ndarray, index: np.ndarray, stations: np.ndarray, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # By metre of x: the nearest station, and the corridor's middle and reach in y.
    x0, count = np.float32(stations[0, 0] - 2), len(stations)
    slabs = max(int(stations[-1, 0] - x0) + 2, 2)
    nearest, band = np.zeros(slabs, np.uintp), np.zeros((slabs, 2), np.float32)
    j = 0
    for slab in range(1, slabs - 1):
        while j + 1 < count and stations[j, 0] < x0 + slab:
            j += 1
        nearest[slab], band[slab, 0] = j, stations[j, 1]
        band[slab, 1] = reach[j] * (1 + abs(stations[j, FORWARD + 1]) / 2) / max(stations[j, FORWARD], 0.3)
    coordinates, rays = np.empty((len(points), 3), np.float32), np.empty((len(points), 3), np.float32)
    sensor = np.empty(len(points), np.uint8)
    found, end, last = np.uintp(0), np.float32(x0 + slabs - 1), np.float32(count - 1)
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        if not x0 < x < end:
            continue
        at = np.uintp(np.int32(x - x0))
        if not (abs(y - band[at, 0]) < band[at, 1] and abs(z) < np.float32(100)):
            continue
        i = nearest[at]
        past = offset(stations, i, FORWARD, x, y, z)
        if abs(past) > 1.5:
            i = np.uintp(min(max(int(i + past + 0.5), 0), count - 1))
            past = offset(stations, i, FORWARD, x, y, z)
        along, k = stations[i, ALONG] + past, index[n]
        if np.float32(0) <= along < last:
            coordinates[found, 0], coordinates[found, 1] = along, offset(stations, i, LEFT, x, y, z)
            coordinates[found, 2], sensor[found] = offset(stations, i, UP, x, y, z), k
            rays[found, 0], rays[found, 1], rays[found, 2] = (
                x - origins[k, 0],
                y - origins[k, 1],
                z - origins[k, 2],
            )
            found += np.uintp(1)
    return coordinates[:found], rays[:found], sensor[:found]
