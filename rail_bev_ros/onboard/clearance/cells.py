"""Cells in track coordinates, a metre long and a lane wide, and how low the rays passed through each.

A cell is free above its lowest ray: whatever stood there, dark or bright, would have stopped it. A cell that
no low ray passed is unseen.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from rail_bev_ros.geometry.corridor import FORWARD, LEFT, UP, offset
from rail_bev_ros.onboard.clearance.corridor_points import CorridorPoints, Sensors
from rail_bev_ros.onboard.track.routes import Route

LANE_M = 0.05
LANES = 128
_UNDERGROUND_M = -0.6  # A ray that seems to run lower was mirrored by a rail or a puddle.
# Near the train most rays land where another did, no lower, and would show the same again.
_DENSE_M, _SAME_HEIGHT_M = 25, 0.04
_STEEP = 0.15  # A ray that falls faster than this may land before the next station has seen it low.


class Cells(NamedTuple):
    """By station and lane (S, LANES): the `lowest` ray, and how many low rays `passed` and `landed`."""

    lowest: np.ndarray
    passed: np.ndarray
    landed: np.ndarray


def trace_rays(points: CorridorPoints, sensors: Sensors, route: Route, below_m: float) -> Cells:
    """Follow each ray back from where it landed, for as long as it is lower than `below_m`."""
    stations, origins = route.stations.astype(np.float32), sensors.origins.astype(np.float32)
    return Cells(*_trace(*points, origins, sensors.current, stations, float(below_m)))


def lane_of(lateral: np.ndarray) -> np.ndarray:
    return np.clip(lateral / LANE_M + LANES / 2, 0, LANES - 1).astype(int)


@njit(cache=True, fastmath={"contract", "arcp"}, error_model="numpy")
def _trace(
    coordinates: np.ndarray,
    rays: np.ndarray,
    sensor: np.ndarray,
    origins: np.ndarray,
    current: np.ndarray,
    stations: np.ndarray,
    below: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shape = len(stations), LANES
    lowest = np.full(shape, np.inf, np.float32)
    passed, landed = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    traced = np.full((3 * _DENSE_M, LANES), np.inf, np.float32)
    eyes = np.empty((len(origins), len(stations), 3), np.float32)
    for k in range(len(origins)):
        for j in range(len(stations)):
            for i, axis in enumerate((FORWARD, LEFT, UP)):
                eyes[k, j, i] = offset(stations, j, axis, origins[k, 0], origins[k, 1], origins[k, 2])
    per_lane, middle = np.float32(1 / LANE_M), np.float32(LANES / 2)
    for m in range(len(coordinates)):
        k, last = sensor[m], int(coordinates[m, 0])
        if coordinates[m, 2] > below or not current[k]:
            continue
        x, y, z = rays[m, 0], rays[m, 1], rays[m, 2]
        lane = coordinates[m, 1] * per_lane + middle
        if 0 <= lane < LANES and coordinates[m, 2] > _UNDERGROUND_M:
            landed[last, int(lane)] += 1
            if last < _DENSE_M:
                third = int(3 * coordinates[m, 0]), int(lane)
                if traced[third] < coordinates[m, 2] + _SAME_HEIGHT_M:
                    continue
                traced[third] = coordinates[m, 2]
            if -z > _STEEP * x:
                cell = int(coordinates[m, 0] + 0.5), int(lane)
                lowest[cell] = min(lowest[cell], coordinates[m, 2])
        for j in range(last, -1, -1):
            row = stations[j]
            share = -eyes[k, j, 0] / (x * row[FORWARD] + y * row[FORWARD + 1] + z * row[FORWARD + 2])
            height = eyes[k, j, 2] + share * (x * row[UP] + y * row[UP + 1] + z * row[UP + 2])
            if not (height <= below and share > 0):
                break
            lane = (
                eyes[k, j, 1] + share * (x * row[LEFT] + y * row[LEFT + 1] + z * row[LEFT + 2])
            ) * per_lane
            if -middle <= lane < middle - 1 and height > _UNDERGROUND_M:
                cell = j, int(lane + middle)
                lowest[cell] = min(lowest[cell], height)
                passed[cell] += 1
    return lowest, passed, landed
