"""The track bed as the points show it: a second opinion on what the network found."""

import numpy as np
from numba import njit

from rail_bev_ros.geometry.tracks import RAIL_HEAD_WIDTH_M, Track

USUAL_BED_M = -0.2  # Relative to rail top.
SLEEPER_HALF_LENGTH_M = 1.2
_BETWEEN_RAILS_M = 0.4  # To each side of the centre line.
_NEAR_M = 30.0  # Up to here the network knows the rails' height to centimetres.
_LEAST_RAIL_SHARE = 2 / 3
_FEWEST_RETURNS, _ENOUGH_POINTS = 5, 30_000


@njit(cache=True)
def lowest_returns(
    points: np.ndarray,
    step_m: float,
    y: np.ndarray,
    z: np.ndarray,
    roll: np.ndarray,
    half_width_m: float,
) -> np.ndarray:
    """The height above rail top of the lowest return past each station (S,) of a centre line; else inf."""
    lowest = np.full(len(y), np.inf)
    for n in range(len(points)):
        place = points[n, 0] * (1 / step_m)
        if 0 < place < len(y) - 1:
            i = int(place)
            aside = points[n, 1] - y[i] - (place - i) * (y[i + 1] - y[i])
            if abs(aside) < half_width_m:
                height = points[n, 2] - z[i] - (place - i) * (z[i + 1] - z[i]) - aside * roll[i]
                lowest[i] = min(lowest[i], height)
    return lowest


def bed_level(lowest: np.ndarray) -> float:
    """The median of the lowest returns; NaN where too few stations have one."""
    seen = lowest[np.isfinite(lowest)]
    return float(np.median(seen)) if len(seen) >= _FEWEST_RETURNS else np.nan


def depth_below_bed(lowest: np.ndarray, step_m: float) -> tuple[np.ndarray, np.ndarray]:
    """How far each station's lowest return lies below the bed near the train, and the deviation of that."""
    level = np.fmin(bed_level(lowest[: int(_NEAR_M / step_m)]), USUAL_BED_M)
    ballast_m, beam_error_rad = 0.03, 4e-4
    return level - lowest, ballast_m + beam_error_rad * step_m * np.arange(len(lowest))


def near_bed_level(track: Track, points: np.ndarray) -> float:
    """The height above rail top of the bed between a track's rails, near the train; NaN if it is not seen."""
    x = np.arange(_NEAR_M + 1)
    y, z = (np.interp(x, track.centre[:, 0], values, np.nan, np.nan) for values in track.centre.T[1:])
    return bed_level(
        lowest_returns(
            np.ascontiguousarray(points[:: len(points) // _ENOUGH_POINTS | 1]),
            1.0,
            y,
            z,
            np.zeros_like(x),
            _BETWEEN_RAILS_M,
        )
    )


def with_rails(tracks: list[Track], ego: Track, points: np.ndarray) -> list[Track]:
    """Without the vague tracks whose rails stand much less above their bed than the ego track's do."""
    vague = [t for t in tracks if t.sigma_m is not None and np.median(t.sigma_m[:, 0]) > RAIL_HEAD_WIDTH_M]
    shallowest = _LEAST_RAIL_SHARE * near_bed_level(ego, points) if vague else 0.0
    return [track for track in tracks if track not in vague or not near_bed_level(track, points) > shallowest]
