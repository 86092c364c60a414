"""The points around a route, in track coordinates. This is the only pass over a whole cloud."""

from typing import NamedTuple

import numpy as np
from numba import njit

from rail_bev_ros.geometry.corridor import ALONG, FORWARD, LEFT, UP, offset
from rail_bev_ros.onboard.track.routes import Route

NEAR_M = 40  # Up to here any track bed returns light.
SWATH_HALF_WIDTH_M = 6.4  # Past NEAR_M: far enough out for the lines of sight across the inside of a curve.
LANE_M = 0.1
LANES = round(2 * SWATH_HALF_WIDTH_M / LANE_M)


class Swath(NamedTuple):
    """`coordinates` (M, 3) are along, lateral and height; `rows` (M,) are their places in the cloud."""

    coordinates: np.ndarray
    rows: np.ndarray


def cut_swath(points: np.ndarray, route: Route, half_width_m: float) -> Swath:
    """The points (N, 4) near a route whose profile has this half-width.

    Most of them lie on the bed just ahead, and of those three for each metre of a lane are enough.
    """
    return Swath(*_cut(points, route.stations.astype(np.float32), half_width_m + 0.3, route.fork_m))


@njit(cache=True, fastmath={"contract"}, error_model="numpy")
def _cut(
    points: np.ndarray, stations: np.ndarray, near_reach: float, from_m: float
) -> tuple[np.ndarray, np.ndarray]:
    # By metre of x: the nearest station, the swath's middle and reach in y, and the z below which is bed.
    x0, count = np.float32(stations[0, 0] - 2), len(stations)
    slabs = max(int(stations[-1, 0] - x0) + 2, 2)
    nearest, band = np.zeros(slabs, np.uintp), np.full((slabs, 4), -1e6, np.float32)
    j = 0
    for slab in range(1, slabs - 1):
        while j + 1 < count and stations[j, 0] < x0 + slab:
            j += 1
        if j >= from_m - 2:
            reach = near_reach if j < NEAR_M - 2 else SWATH_HALF_WIDTH_M
            nearest[slab], band[slab, 0] = j, stations[j, 1]
            band[slab, 1] = (reach + abs(stations[j, FORWARD + 1])) / max(stations[j, FORWARD], 0.3)
            if j < NEAR_M and band[slab, 1] < 0.9 * SWATH_HALF_WIDTH_M:
                band[slab, 2] = stations[j, 2] - reach * abs(stations[j, LEFT + 2])
    rows, coordinates = np.empty(len(points), np.uint32), np.empty((len(points), 3), np.float32)
    taken = np.zeros((3 * slabs, LANES), np.bool_)
    found, end, last = np.uintp(0), np.float32(x0 + slabs - 1), np.float32(count - 1)
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        if not x0 < x < end:
            continue
        at = np.uintp(np.int32(x - x0))
        aside = y - band[at, 0]
        if not abs(aside) < band[at, 1]:
            continue
        if z < band[at, 2]:
            lane = np.uintp(np.int32(aside * np.float32(1 / LANE_M) + np.float32(LANES / 2)))
            third = np.uintp(np.int32((x - x0) * np.float32(3)))
            if taken[third, lane]:
                continue
            taken[third, lane] = True
        i = nearest[at]
        past = offset(stations, i, FORWARD, x, y, z)
        if abs(past) > 1.5:
            i = np.uintp(min(max(int(i + past + 0.5), 0), count - 1))
            past = offset(stations, i, FORWARD, x, y, z)
        along, lateral = stations[i, ALONG] + past, offset(stations, i, LEFT, x, y, z)
        height = offset(stations, i, UP, x, y, z)
        if np.float32(0) <= along < last:
            coordinates[found, 0], coordinates[found, 1], coordinates[found, 2] = along, lateral, height
            rows[found] = n
            found += np.uintp(1)
    return coordinates[:found], rows[:found]
