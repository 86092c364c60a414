"""Free-space evidence: where the LiDARs' rays passed low over a route, and where they landed."""

from typing import NamedTuple

import numpy as np
from numba import njit

from rail_bev_ros.geometry.corridor import FORWARD, LEFT, UP, offset
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.onboard.clearance.corridor_points import LANE_M, LANES, NEAR_M, Swath
from rail_bev_ros.onboard.track.routes import Route

USUAL_ORIGIN = (
    0.0,
    0.0,
    2.2,
)  # From the train's front, for a cloud that does not say where its sensors were.
LAYER_M = 0.25
# A cell's bits: a low ray crossed it; such a ray went on to the bed; a ray landed here; it hit the bed.
CROSSED, CROSSED_TO_BED, LANDED, LANDED_ON_BED = 1, 2, 4, 8
_STEEP_M = 12


class Evidence(NamedTuple):
    """By station and lane (S, LANES): `cells` of the bits above, and `solid`, with a bit for each layer over
    `min_height_m` that holds a return. By station (S,): the height of the `lowest` ray over the sleepers.

    Returns come from as far as `farthest_m`, and most of the far ones to the sensor at `origin`.
    """

    cells: np.ndarray
    solid: np.ndarray
    lowest: np.ndarray
    farthest_m: int
    origin: np.ndarray


def trace_rays(frame: Frame, route: Route, swath: Swath, top: np.ndarray, min_height_m: float) -> Evidence:
    """Follow each low ray back from where it landed, until it rises above `min_height_m`."""
    usual = np.add(USUAL_ORIGIN, (route.stations[0, 0], 0, 0))
    origins, sensor = usual[None], np.zeros(0, np.uint8)
    if frame.origins is not None:
        # No sensor sits at rail top: that is the origin of a cloud that came in the train frame.
        origins = np.where(frame.origins[:, 2:] > 0.25, frame.origins, usual)
        if frame.sensor is None or len(frame.sensor) != len(frame.points):
            origins = origins.mean(axis=0, keepdims=True)
        else:
            sensor = np.ascontiguousarray(frame.sensor, np.uint8)
    return Evidence(*_trace(frame.points, sensor, origins, route.stations, *swath, top, min_height_m))


@njit(cache=True, fastmath=True, forceinline=True)
def lane_at(lateral: float) -> int:
    return min(max(int(lateral * (1 / LANE_M) + LANES / 2), 0), LANES - 1)


@njit(cache=True)
def origins_by_station(stations: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """Each origin (K, 3) in the axes of each station (K, S, 3)."""
    eyes = np.empty((len(origins), len(stations), 3))
    for k in range(len(origins)):
        for j in range(len(stations)):
            for i, axis in enumerate((FORWARD, LEFT, UP)):
                eyes[k, j, i] = offset(stations, j, axis, origins[k, 0], origins[k, 1], origins[k, 2])
    return eyes


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def crossing(
    stations: np.ndarray, j: int | np.uintp, eyes: np.ndarray, k: int | np.uintp, x: float, y: float, z: float
) -> tuple[float, float]:
    """Lateral offset and height at which the ray from origin `k` to a point crosses station `j`."""
    behind, left, up = eyes[k, j, 0], eyes[k, j, 1], eyes[k, j, 2]
    share = behind / (behind - offset(stations, j, FORWARD, x, y, z))
    return (
        left + share * (offset(stations, j, LEFT, x, y, z) - left),
        up + share * (offset(stations, j, UP, x, y, z) - up),
    )


@njit(cache=True, fastmath=True, error_model="numpy")
def _trace(
    points: np.ndarray,
    sensor: np.ndarray,
    origins: np.ndarray,
    stations: np.ndarray,
    coordinates: np.ndarray,
    rows: np.ndarray,
    top: np.ndarray,
    min_height: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int, np.ndarray]:
    count, eyes = len(stations), origins_by_station(stations, origins)
    cells, solid = np.zeros((count, LANES), np.uint8), np.zeros((count, LANES), np.uint16)
    lowest, headroom = np.full(count, min_height), np.zeros((count, LANES), np.uint8)
    returns, far_returns = np.zeros(count, np.int32), np.zeros(len(origins), np.int32)
    for m in range(len(rows)):
        j, lane = np.uintp(np.int32(coordinates[m, 0])), np.uintp(lane_at(coordinates[m, 1]))
        height = coordinates[m, 2] - top[j, 0]
        on_bed = height < 0.05
        kind = LANDED_ON_BED if on_bed else LANDED
        if j >= NEAR_M:
            returns[j] += 1
            far_returns[min(sensor[rows[m]], len(origins) - 1) if len(sensor) else 0] += 1
        if height > min_height:
            solid[j, lane] |= 1 << int(min((height - min_height) * (1 / LAYER_M), 16))
            continue
        # A second ray to the same cell would prove the same again, unless rays are low for under a metre.
        if cells[j, lane] & kind and not (on_bed and 0 < j < _STEEP_M):
            continue
        cells[j, lane] |= kind
        n = rows[m]
        k = np.uintp(min(sensor[n], len(origins) - 1) if len(sensor) else 0)
        x, y, z, mark = points[n, 0], points[n, 1], points[n, 2], CROSSED | CROSSED_TO_BED * on_bed
        # Most of the far rays land beside the track and are never low over it.
        side = np.sign(coordinates[m, 1]) if j > 1.6 * NEAR_M and abs(coordinates[m, 1]) > 3 else 0
        if side and side * crossing(stations, np.uintp(0.65 * j), eyes, k, x, y, z)[0] > 2:
            continue
        for back in range(np.intp(j) + 1):
            i = np.uintp(np.intp(j) - back)
            lateral, height = crossing(stations, i, eyes, k, x, y, z)
            height -= top[i, 0]
            if height > min_height or eyes[k, i, 0] >= 0:
                break
            lowest[i] = min(lowest[i], height if abs(lateral) < 1.3 else min_height)
            lane, room = np.uintp(lane_at(lateral)), min(int((min_height - height) * 25) + 1, 255)
            if headroom[i, lane] >= room and cells[i, lane] & mark == mark:
                break  # A ray as low as this one has come the same way.
            cells[i, lane] |= mark
            headroom[i, lane] = room
    # Steep rays land on the tops of weeds having crossed no station low, but they do show how high those are.
    for step in range(_STEEP_M):
        for across in range(2, LANES - 2):
            taller = 0
            for beside in range(across - 2, across + 3):
                taller |= solid[step, beside] & 1
            if cells[step, across] & LANDED and not taller:
                cells[step + 1, across] |= CROSSED
    farthest, beyond = count, 0
    while farthest > 0 and beyond < 3:  # One or two could be strays.
        farthest -= 1
        beyond += returns[farthest]
    return cells, solid, lowest, farthest + 1, origins[far_returns.argmax()]
