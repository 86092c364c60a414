"""How far the gauge was really seen.

A ray that crosses a spot lower than `min_height_m` and lands beyond it proves that nothing higher stands
there, dark or bright. Near the train every part of the gauge needs that proof. Farther out flat ground
returns no light, while anything upright still does; there the gauge counts as seen while it holds no shadow,
the line of sight is free, the beams are close enough together, and returns come from farther still.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from rail_bev_ros.geometry.corridor import LEFT, UP
from rail_bev_ros.onboard.clearance.corridor_points import LANE_M, LANES, NEAR_M, SWATH_HALF_WIDTH_M
from rail_bev_ros.onboard.clearance.rays import (
    CROSSED,
    CROSSED_TO_BED,
    LANDED_ON_BED,
    LAYER_M,
    Evidence,
    crossing,
    lane_at,
    origins_by_station,
)
from rail_bev_ros.onboard.track.bed import USUAL_BED_M
from rail_bev_ros.onboard.track.routes import Route

REACH_PAST_GROUND = 2.2  # Upright things are trusted to return from this many times as far as the ground.
HIDING_LANES = 4  # A gap this wide could hide a person.

LIMITS = (
    "the track is located no farther",
    "part of the gauge is hidden or returns no light",
    "the line of sight is obstructed",
    "the track drops behind a crest",
    "nothing returns from farther away",
    "the LiDAR's beams are too far apart",
)
_TRACK_END, _SHADOW, _OBSTRUCTED, _CREST, _RANGE, _SPARSE = range(len(LIMITS))


class View(NamedTuple):
    """The gauge was seen from `blind_m` to `seen_m`, and `limit` says why no farther."""

    blind_m: float
    seen_m: float
    limit: str


def assess_view(route: Route, evidence: Evidence, half_width_m: float, min_height_m: float) -> View:
    """How far a route was seen across `half_width_m` to each side."""
    cells, solid, lowest, farthest_m, origin = evidence
    half, fork = int(half_width_m / LANE_M), int(route.fork_m)
    blind, ground, seen, limit = _follow_ground(cells, lowest, fork, int(route.length_m), half, min_height_m)
    if ground < seen:
        reach = max(min(farthest_m, int(REACH_PAST_GROUND * ground)), ground)
        if reach < seen:
            seen, limit = reach, _RANGE
        seen, limit = _follow_sight(
            route.stations, origin, cells, solid, fork, ground, seen, limit, half, min_height_m
        )
    return View(float(blind), route.length_m if limit == _TRACK_END else float(seen), LIMITS[limit])


@njit(cache=True)
def _follow_ground(
    cells: np.ndarray, lowest: np.ndarray, fork: int, last: int, half: int, min_height: float
) -> tuple[int, int, int, int]:
    """Where the view starts, where the ground's returns fade, the last station allowed, and its limit."""
    low, high = LANES // 2 - half, LANES // 2 + half
    blind = fork
    while fork == 0 and blind < min(last, NEAR_M) and _widest_gap(cells[blind], low, high)[0] >= HIDING_LANES:
        blind += 1
    ground, largest, beam_angle = last, 0.0, 0.0
    for j in range(blind, last + 1):
        gap, start = _widest_gap(cells[j], low, high)
        if gap >= HIDING_LANES and (j <= NEAR_M or _is_shadow(cells, j, start, gap, low, high)):
            return blind, ground, max(j - 1, 0), _SHADOW
        if 2 * _count(cells[j], CROSSED, low, high) < half:
            ground = min(ground, j - 1)
        # Where one ring of a spinning LiDAR lands, the lowest ray jumps up to the next. A step in the ground
        # does the same, but only once: so the second largest jump is the angle between the beams.
        if 15 <= j <= NEAR_M:
            descent = max(
                min(lowest[j - 2] - lowest[j - 1], lowest[j] - lowest[j + 1]), 0
            )  # What a ring loses in a metre.
            jump = (lowest[j] - lowest[j - 1] + descent) / j
            largest, beam_angle = max(largest, jump), max(beam_angle, min(largest, jump))
        if j > NEAR_M and gap >= HIDING_LANES and beam_angle * j > min_height - USUAL_BED_M:
            return blind, ground, j - 1, _SPARSE
    return blind, ground, last, _TRACK_END


@njit(cache=True)
def _count(row: np.ndarray, bit: int, low: int, high: int) -> int:
    count = 0
    for lane in range(max(low, 0), min(high, LANES)):
        count += row[lane] & bit != 0
    return count


@njit(cache=True)
def _widest_gap(row: np.ndarray, low: int, high: int) -> tuple[int, int]:
    """The length and the start of the longest run of lanes that no low ray crossed."""
    widest, start, run = 0, low, 0
    for lane in range(low, high):
        run = 0 if row[lane] & CROSSED else run + 1
        if run > widest:
            widest, start = run, lane - run + 1
    return widest, start


@njit(cache=True)
def _is_shadow(cells: np.ndarray, j: int, start: int, gap: int, low: int, high: int) -> bool:
    """Whether the bed returns so well beside a gap, or just before it, that chance cannot have left it."""
    rest = high - low - gap
    if gap > HIDING_LANES + 1 and rest >= 10 and _count(cells[j], CROSSED_TO_BED, low, high) >= 0.85 * rest:
        return True
    landings = stations = 0
    for i in range(j - 6, j):
        landed = _count(cells[i], LANDED_ON_BED, start, start + gap)
        landings, stations = landings + landed, stations + (landed > 0)
    # Far out the bed's returns can end as suddenly by themselves.
    return stations >= 4 and landings >= max(14, 1.5 * gap) + max(j - 60, 0) / 2


@njit(cache=True, fastmath=True, error_model="numpy")
def _follow_sight(
    stations: np.ndarray,
    origin: np.ndarray,
    cells: np.ndarray,
    solid: np.ndarray,
    fork: int,
    ground: int,
    last: int,
    limit: int,
    half: int,
    min_height: float,
) -> tuple[int, int]:
    """The last station past the ground's returns to which the lines of sight are free, and the limit met."""
    eyes, seen = origins_by_station(stations, origin.reshape(1, 3)), ground
    while seen < last:
        j, hidden = min(seen + 4, last), 0
        for lane in range(HIDING_LANES // 2 - half, half, HIDING_LANES):
            x = stations[j, 0] + lane * LANE_M * stations[j, LEFT] + min_height * stations[j, UP]
            y = stations[j, 1] + lane * LANE_M * stations[j, LEFT + 1] + min_height * stations[j, UP + 1]
            z = stations[j, 2] + lane * LANE_M * stations[j, LEFT + 2] + min_height * stations[j, UP + 2]
            free = True
            for i in range(max(NEAR_M, fork), j):
                lateral, height = crossing(stations, i, eyes, 0, x, y, z)
                if height < 0 and abs(lateral) < 2:
                    return seen, _CREST
                at, layer = lane_at(lateral), min(max(int((height - min_height) * (1 / LAYER_M)), 0), 16)
                # Low rays on this bearing show that the sensor covers it, with nothing nearer in the way.
                covered = i != NEAR_M or _count(cells[i], CROSSED, at - 2, at + 3) > 0
                if not covered or abs(lateral) > SWATH_HALF_WIDTH_M or solid[i, at] >> layer & 1:
                    free = False
                    break
            hidden = 0 if free else hidden + 1
            if hidden == 2:
                return seen, _OBSTRUCTED
        seen = j
    return last, limit
