"""How far the gauge was really seen.

A ray that crosses a spot lower than `min_height_m` and lands beyond it proves that nothing higher stands
there, dark or bright. Near the train every part of the gauge needs that proof. Farther out flat ground
returns no light, while anything upright still does; there the gauge counts as seen while it casts no shadow,
the line of sight is free, the beams are close enough together, and returns come from farther still.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from rail_bev_ros.geometry.corridor import FORWARD, LEFT, UP, offset
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.onboard.bed import USUAL_BED_M
from rail_bev_ros.onboard.routes import SWATH_HALF_WIDTH_M, Route, Swath

PROOF_M = 40  # Up to here any track bed returns light.
REACH_PAST_GROUND = 2.2  # Upright things are trusted to return from this many times as far as the ground.
USUAL_ORIGIN = (
    0.0,
    0.0,
    2.2,
)  # From the train's front, for a cloud that does not say where its sensors were.
LANE_M = 0.1
HIDING_LANES = 4  # A gap this wide could hide a person.
_LANES = round(2 * SWATH_HALF_WIDTH_M / LANE_M)
_LAYER_M = 0.25
_UNSEEN = 9.0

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


def assess_view(
    frame: Frame, route: Route, swath: Swath, top: np.ndarray, half_width_m: float, min_height_m: float
) -> View:
    """How far a route was seen across `half_width_m` to each side. `top` (S, 2) is `rail_top`'s."""
    origins, sensor = _viewpoints(frame, route)
    ceiling, solid, farthest, eye = _trace_rays(
        frame.points, sensor, origins, route.stations, swath.coordinates, swath.rows, top, min_height_m
    )
    half = int(half_width_m / LANE_M)
    first = int(route.fork_m)
    blind, seen, limit, ground = _follow_ground(ceiling, first, int(route.length_m), half, min_height_m)
    if ground < seen:
        reach = min(farthest, int(REACH_PAST_GROUND * ground))
        if reach < seen:
            seen, limit = max(reach, ground), _RANGE
        seen, limit = _follow_sight(
            route.stations, origins[eye], ceiling, solid, first, ground, seen, limit, half, min_height_m
        )
    return View(float(blind), route.length_m if limit == _TRACK_END else float(seen), LIMITS[limit])


def _viewpoints(frame: Frame, route: Route) -> tuple[np.ndarray, np.ndarray]:
    """The origins (K, 3) of the rays, and each point's (N,); that is empty where one origin serves all."""
    usual = np.add(USUAL_ORIGIN, (route.stations[0, 0], 0, 0))
    if frame.origins is None:
        return usual[None], np.zeros(0, np.uint8)
    # No sensor sits at rail top: that is the origin of a cloud that came in the train frame.
    origins = np.where(frame.origins[:, 2:] > 0.25, frame.origins, usual)
    if frame.sensor is None:
        return origins.mean(axis=0, keepdims=True), np.zeros(0, np.uint8)
    return origins, np.ascontiguousarray(frame.sensor, np.uint8)


@njit(cache=True, fastmath=True, error_model="numpy", forceinline=True)
def _lane(lateral: float) -> int:
    return min(max(int(lateral * (1 / LANE_M) + _LANES / 2), 0), _LANES - 1)


@njit(cache=True, fastmath=True, error_model="numpy", forceinline=True)
def _crossing(
    stations: np.ndarray, j: int, eye: np.ndarray, k: int, x: float, y: float, z: float
) -> tuple[float, float]:
    """Lateral offset and height at which the ray from `eye[k]` to a point crosses station `j`."""
    behind, left, up = eye[k, j, 0], eye[k, j, 1], eye[k, j, 2]
    share = behind / (behind - offset(stations, j, FORWARD, x, y, z))
    return (
        left + share * (offset(stations, j, LEFT, x, y, z) - left),
        up + share * (offset(stations, j, UP, x, y, z) - up),
    )


@njit(cache=True)
def _seen_from(stations: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """Each origin in the axes of each station (K, S, 3)."""
    eye = np.empty((len(origins), len(stations), 3))
    for k in range(len(origins)):
        for j in range(len(stations)):
            for i, axis in enumerate((FORWARD, LEFT, UP)):
                eye[k, j, i] = offset(stations, j, axis, origins[k, 0], origins[k, 1], origins[k, 2])
    return eye


@njit(cache=True, fastmath=True, error_model="numpy")
def _trace_rays(
    points: np.ndarray,
    sensor: np.ndarray,
    origins: np.ndarray,
    stations: np.ndarray,
    coordinates: np.ndarray,
    rows: np.ndarray,
    top: np.ndarray,
    min_height: float,
) -> tuple[np.ndarray, np.ndarray, int, int]:
    """Follow the low rays back from where they land.

    Returns, by station and lane, the lowest ray to pass under `min_height` and a bit for each layer above
    it that holds a return; then how far returns reach, and which sensor sees most of the far ones.
    """
    count, eye = len(stations), _seen_from(stations, origins)
    ceiling = np.full((count, _LANES), _UNSEEN, np.float32)
    solid, landed = np.zeros((count, _LANES), np.uint16), np.zeros((count, _LANES), np.uint8)
    returns, far_returns = np.zeros(count, np.int32), np.zeros(len(origins), np.int32)
    for m in range(len(rows)):
        j, lane = np.uintp(np.int32(coordinates[m, 0])), np.uintp(_lane(coordinates[m, 1]))
        above = coordinates[m, 2] - top[j, 0] - min_height
        if j >= PROOF_M:
            returns[j] += 1
            far_returns[min(sensor[rows[m]], len(origins) - 1) if len(sensor) else 0] += 1
            if 0 < above < 16 * _LAYER_M:
                solid[j, lane] |= 1 << int(above * (1 / _LAYER_M))
        # More rays to the same spot would prove the same again.
        if above > 0 or landed[j, lane] >= 2:
            continue
        landed[j, lane] += 1
        n = rows[m]
        k = np.uintp(min(sensor[n], len(origins) - 1) if len(sensor) else 0)
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        for back in range(np.intp(j) + 1):
            i = np.uintp(np.intp(j) - back)
            lateral, height = _crossing(stations, i, eye, k, x, y, z)
            height -= top[i, 0]
            if height > min_height or eye[k, i, 0] >= 0:
                break
            lane = np.uintp(_lane(lateral))
            ceiling[i, lane] = min(ceiling[i, lane], height)
    farthest, beyond = count, 0
    while farthest > 0 and beyond < 3:
        farthest -= 1
        beyond += returns[farthest]
    return ceiling, solid, farthest + 1, far_returns.argmax()


@njit(cache=True)
def _follow_ground(
    ceiling: np.ndarray, first: int, last: int, half: int, min_height: float
) -> tuple[int, int, int, int]:
    """The first and last stations that the rays allow, the limit met, and where the ground's returns fade."""
    low, high = _LANES // 2 - half, _LANES // 2 + half
    blind = first
    while (
        first == 0
        and blind < min(last, PROOF_M)
        and _widest_gap(ceiling[blind], low, high)[0] >= HIDING_LANES
    ):
        blind += 1
    ground, lowest = -1, _UNSEEN
    largest = beam_gap = 0.0
    for j in range(blind, last + 1):
        row = ceiling[j]
        gap, start = _widest_gap(row, low, high)
        if gap >= HIDING_LANES and (j <= PROOF_M or _is_shadow(row, start, gap)):
            return blind, max(j - 1, 0), _SHADOW, j if ground < 0 else ground
        proved = _proved(row, low, high)
        if ground < 0 and 2 * proved < half:
            ground = j - 1
        elif ground >= 0 and proved > 1.5 * half:  # The ground had not faded: no beam fell on that stretch.
            return blind, ground, _SPARSE, ground
        # Where one ring of a spinning LiDAR lands, the lowest ray jumps up to the next. A step in the ground
        # does the same, but only once: so the second largest jump is the angle between the beams.
        before, lowest = lowest, row[low:high].min()
        if 15 <= j <= PROOF_M:
            jump = (lowest - before) / j
            largest, beam_gap = max(largest, jump), max(beam_gap, min(largest, jump))
        if ground >= 0 and beam_gap * j > min_height - USUAL_BED_M:
            return blind, j - 1, _SPARSE, ground
    return blind, last, _TRACK_END, last if ground < 0 else ground


@njit(cache=True)
def _proved(row: np.ndarray, low: int, high: int) -> int:
    count = 0
    for lane in range(max(low, 0), min(high, _LANES)):
        count += row[lane] < _UNSEEN
    return count


@njit(cache=True)
def _widest_gap(row: np.ndarray, low: int, high: int) -> tuple[int, int]:
    """The length and the start of the longest run of unproved lanes."""
    widest, start, run = 0, low, 0
    for lane in range(low, high):
        run = run + 1 if row[lane] >= _UNSEEN else 0
        if run > widest:
            widest, start = run, lane - run + 1
    return widest, start


@njit(cache=True)
def _is_shadow(row: np.ndarray, start: int, gap: int) -> bool:
    """Whether a gap lies beside ground so well covered that chance cannot have left it."""
    left, right = start, start + gap
    while left > start - 6 and row[left - 1] >= _UNSEEN:
        left -= 1
    while right < start + gap + 6 and row[right] >= _UNSEEN:
        right += 1
    beside = _proved(row, left - 10, left), _proved(row, right, right + 10)
    return right - left >= 6 and (max(beside) == 10 or min(beside) >= 8)


@njit(cache=True, fastmath=True, error_model="numpy")
def _follow_sight(
    stations: np.ndarray,
    origin: np.ndarray,
    ceiling: np.ndarray,
    solid: np.ndarray,
    first: int,
    ground: int,
    last: int,
    limit: int,
    half: int,
    min_height: float,
) -> tuple[int, int]:
    """The last station past the ground's returns to which the lines of sight are free, and the limit met."""
    eye, seen = _seen_from(stations, origin.reshape(1, 3)), ground
    while seen < last:
        j, hidden = min(seen + 4, last), 0
        for lane in range(HIDING_LANES // 2 - half, half, HIDING_LANES):
            x = stations[j, 0] + lane * LANE_M * stations[j, LEFT] + min_height * stations[j, UP]
            y = stations[j, 1] + lane * LANE_M * stations[j, LEFT + 1] + min_height * stations[j, UP + 1]
            z = stations[j, 2] + lane * LANE_M * stations[j, LEFT + 2] + min_height * stations[j, UP + 2]
            free = True
            for i in range(max(PROOF_M, first), j):
                lateral, height = _crossing(stations, i, eye, 0, x, y, z)
                if height < 0 and abs(lateral) < 2:
                    return seen, _CREST
                at, layer = _lane(lateral), max(int((height - min_height) * (1 / _LAYER_M)), 0)
                # Low rays on this bearing show that the sensor covers it and that nothing nearer is in the way.
                covered = i != PROOF_M or _proved(ceiling[i], at - 2, at + 3) > 0
                if not covered or abs(lateral) > SWATH_HALF_WIDTH_M or solid[i, at] >> min(layer, 16) & 1:
                    free = False
                    break
            hidden = 0 if free else hidden + 1
            if hidden == 2:
                return seen, _OBSTRUCTED
        seen = j
    return last, limit
