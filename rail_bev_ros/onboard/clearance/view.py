"""How far the gauge was seen.

Near the train, low rays must show every part of it to be free. Farther out flat ground returns no light,
while upright things still do. There a ray that returned nothing counts as having passed, as long as no shadow
shows, the beams are close enough together, the line of sight is open, and returns come from farther still.
"""

import math
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from rail_bev_ros.onboard.clearance.cells import LANE_M, LANES, Cells
from rail_bev_ros.onboard.clearance.corridor_points import Sensors
from rail_bev_ros.onboard.clearance.promise import Promise
from rail_bev_ros.onboard.confidence import DOUBT_SIGMAS, FALSE_ALARM_RATE
from rail_bev_ros.onboard.track.bed import USUAL_BED_M
from rail_bev_ros.onboard.track.routes import Route

PROVEN_M = 40  # Up to here any track bed returns light.
HIDING_M = 0.45  # A gap this wide between the low rays could hide a person.
_HIDING_LANES = round(HIDING_M / LANE_M)
# Chance leaves a place empty less often than the false-alarm rate if this many rays were due. They come in
# pairs.
_RAYS_DUE = -2 * math.log(FALSE_ALARM_RATE)
# Ground that is hit at 2 degrees returns a thirtieth of the light, so a wall of it returns from 5.4 times as
# far. Dark clothing reflects a fifth as much as ballast.
_REACH_PAST_GROUND = 5.4 / math.sqrt(5)
_REACH_OF_SMALL = (
    0.85  # In fog a small, dull thing returns from this share of the range of the farthest ones.
)
_FEWEST_FAR_RETURNS = 3  # One or two could be strays.
_BEARING_RAD, _ELEVATION_RAD = math.radians(0.25), math.radians(0.1)
_BEARINGS, _ELEVATIONS = 400, 160
_SIGHT_STEP_M = 2


class Limit(StrEnum):
    TRACK_END = "the track is located no farther"
    SHADOW = "part of the gauge is hidden or returns no light"
    OBSTRUCTED = "the line of sight is obstructed"
    CREST = "the track drops behind a crest"
    RANGE = "nothing returns from farther away"
    SPARSE = "the LiDAR's beams are too far apart"


class View(NamedTuple):
    """The gauge was seen from `blind_m` to `seen_m`, and `limit` says why no farther.

    Rays showed it free of dark things up to `proven_m`, and of low ones up to `low_m`. The beams are
    `spacing_rad` apart.
    """

    blind_m: float
    seen_m: float
    limit: Limit
    proven_m: float
    low_m: float
    spacing_rad: float


def assess_view(
    route: Route, cells: Cells, points: np.ndarray, sensors: Sensors, promise: Promise, ego: View | None
) -> View:
    """A branch starts too far out to show the beams' spacing, and takes it from the `ego` route's view."""
    last, fork, half = int(route.length_m), int(route.fork_m), int(promise.floor_half_width_m / LANE_M)
    # Each window is a place where a person could stand, named by its middle lane.
    windows = slice(LANES // 2 - half + _HIDING_LANES // 2, LANES // 2 + half - _HIDING_LANES // 2)
    lowest = minimum_filter1d(cells.lowest[: last + 1], _HIDING_LANES)[:, windows]
    unseen = np.isinf(lowest)
    blind = fork or min(_first(~unseen.any(axis=1), 0), PROVEN_M, last)
    proven = _first(unseen.any(axis=1), blind) - 1
    ground = _first(unseen.mean(axis=1) > 0.5, blind) - 1
    spacing_rad = ego.spacing_rad if ego else _beam_spacing(lowest, ground)
    shadow = proven + 1 if proven < PROVEN_M else _first(_shadows(cells, last, windows, unseen), proven)
    eye = sensors.origins[_main_sensor(points, sensors)]
    ends = {
        Limit.TRACK_END: route.length_m,
        Limit.SHADOW: max(shadow - 1, 0) if shadow <= last else np.inf,
        Limit.SPARSE: max((promise.height_m - USUAL_BED_M) / spacing_rad, proven)
        if proven < last
        else np.inf,
    }
    if ground < min(ends.values()) - 1:
        ends |= _far_limits(route, points, sensors, eye, promise, ground, spacing_rad)
    limit = min(ends, key=lambda name: ends[name])
    high = lowest.max(axis=1) + DOUBT_SIGMAS * route.sigma[: last + 1, 1] > promise.low_height_m
    low = _first(high, min(_first(~high, blind), blind + 3)) - 1
    return View(
        float(blind), float(ends[limit]), limit, float(max(proven, 0)), float(max(low, 0)), spacing_rad
    )


def _first(flags: np.ndarray, start: int) -> int:
    """The first station from `start` on that is flagged, or the one past the last."""
    return start + int(np.append(flags[start:], True).argmax())


def _beam_spacing(lowest: np.ndarray, ground: int) -> float:
    """Between two beams' landings, the lowest ray falls from their spacing above the bed to nothing."""
    metres = np.arange(max(min(ground, PROVEN_M) // 3, 2), min(ground, PROVEN_M) + 1)
    if len(metres) < 4:
        return math.radians(2)
    typical = np.sort(lowest[metres], axis=1)[:, lowest.shape[1] // 2].clip(max=1)
    above_bed = (typical - np.quantile(typical, 0.05)) / metres
    return max(float(np.quantile(above_bed, 0.8)) / 0.8, math.radians(0.05))


def _shadows(cells: Cells, last: int, windows: slice, unseen: np.ndarray) -> np.ndarray:
    """The stations with an unseen window where many rays were due, going by those beside or before it."""
    passed, landed = (
        _HIDING_LANES * uniform_filter1d(counts[: last + 1].astype(np.float32), _HIDING_LANES)[:, windows]
        for counts in (cells.passed, cells.landed)
    )
    left, right = (np.maximum.accumulate(passed[:, ::way], axis=1)[:, ::way] for way in (1, -1))
    # The least of several stretches, since the one ring of a spinning LiDAR that lands on each ends by
    # itself.
    before = np.pad(landed, ((7, 0), (0, 0)))
    stretches = np.min([before[k : k - 7] + before[k + 1 : k - 6] for k in (0, 2, 4)], axis=0)
    return (unseen & (np.maximum(np.minimum(left, right), 2 * stretches) >= _RAYS_DUE)).any(axis=1)


def _main_sensor(points: np.ndarray, sensors: Sensors) -> int:
    """The one with most far returns."""
    far = sensors.of_point[::16][points[::16, 0] > PROVEN_M]
    return int(((np.bincount(far, minlength=len(sensors.origins)) + 1) * sensors.current).argmax())


def _far_limits(
    route: Route,
    points: np.ndarray,
    sensors: Sensors,
    eye: np.ndarray,
    promise: Promise,
    ground: int,
    spacing_rad: float,
) -> dict[Limit, float]:
    """Where the view ends past the ground's last returns."""
    nearest, farthest, reach = _range_image(points, sensors.of_point, sensors.current, eye, route.stations)
    metres = np.arange(max(ground, 1), int(route.length_m) + 1, _SIGHT_STEP_M)
    across = np.arange(HIDING_M / 2 - promise.floor_half_width_m, promise.floor_half_width_m, HIDING_M)
    grid = np.stack(np.broadcast_arrays(metres[:, None], across, promise.height_m), axis=-1)
    x, y, z = np.moveaxis(route.corridor.position(grid.reshape(-1, 3)).reshape(grid.shape) - eye, -1, 0)
    column = (y / x / _BEARING_RAD + _BEARINGS / 2).clip(0, _BEARINGS - 1).astype(int)
    row = (z / x / _ELEVATION_RAD + _ELEVATIONS / 2).clip(0, _ELEVATIONS - 1).astype(int)
    # The beam that should hit a low object's top may be the one above this line of sight.
    rows = row[..., None] + np.arange(1, 2 + int(spacing_rad / _ELEVATION_RAD))
    in_front = nearest[column[..., None], rows.clip(max=_ELEVATIONS - 1)].min(axis=-1) < x - 2 * _SIGHT_STEP_M
    hidden = in_front | (farthest[column] < min(ground, PROVEN_M) * 0.75)
    rails = route.stations[: metres[-1] + 1, :3] - eye
    horizon = np.maximum.accumulate(rails[:, 2] / np.maximum(np.hypot(rails[:, 0], rails[:, 1]), 1))[metres]
    blocked = {
        Limit.CREST: (z / np.hypot(x, y)).mean(axis=1) < horizon,
        Limit.OBSTRUCTED: (hidden[:, 1:] & hidden[:, :-1]).any(axis=1),
    }
    ends = {
        name: max(metres[at.argmax()] - _SIGHT_STEP_M, ground) for name, at in blocked.items() if at.any()
    }
    returns_to = np.flatnonzero(reach[::-1].cumsum()[::-1] >= _FEWEST_FAR_RETURNS).max(initial=0)
    return ends | {Limit.RANGE: max(min(_REACH_OF_SMALL * returns_to, _REACH_PAST_GROUND * ground), ground)}


@njit(cache=True, fastmath={"contract", "arcp"}, error_model="numpy")
def _range_image(
    points: np.ndarray, index: np.ndarray, current: np.ndarray, eye: np.ndarray, stations: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nearest far return by bearing and elevation, the farthest by bearing, and returns by metre.

    The last leaves out what stands on the track, which must not lengthen the view.
    """
    nearest = np.full((_BEARINGS, _ELEVATIONS), np.inf, np.float32)
    farthest, reach = np.zeros(_BEARINGS, np.float32), np.zeros(1000, np.int64)
    for n in range(len(points)):
        x = points[n, 0] - eye[0]
        if not (10 < x < 1000 and current[index[n]]):
            continue
        column = (points[n, 1] - eye[1]) / x / _BEARING_RAD + _BEARINGS / 2
        row = (points[n, 2] - eye[2]) / x / _ELEVATION_RAD + _ELEVATIONS / 2
        if 1 <= column < _BEARINGS - 2 and abs(row) < 1e4:
            # A spinning LiDAR's columns may be farther apart than these.
            for beside in range(int(column), int(column) + 2):
                farthest[beside] = max(farthest[beside], x if row < _ELEVATIONS * 0.6 else 0)
            if x > PROVEN_M * 0.75 and 0 <= row < _ELEVATIONS:
                nearest[int(column), int(row)] = min(nearest[int(column), int(row)], x)
            j = min(int(x), len(stations) - 1)
            reach[int(x)] += abs(points[n, 1] - stations[j, 1]) > 1.7 or points[n, 2] < stations[j, 2]
    return nearest, farthest, reach
