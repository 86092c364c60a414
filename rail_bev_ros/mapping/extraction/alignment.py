"""From a coarse trace to a measured track: centre line, gauge, cant, curvature and gradient."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicHermiteSpline
from scipy.linalg import solveh_banded

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.geometry.tracks import RAIL_HEAD_WIDTH_M, Track
from rail_bev_ros.mapping.extraction import rail_heads
from rail_bev_ros.mapping.extraction.rail_heads import HEIGHT, HEIGHT_SIGMA, LATERAL, LATERAL_SIGMA, NEARBY
from rail_bev_ros.mapping.extraction.traces import Trace
from rail_bev_ros.mapping.extraction.track_pieces import track_pieces
from rail_bev_ros.mapping.features import MappedTrack, chainage
from rail_bev_ros.mapping.tiling.survey import Survey

PASSES = 2
# Gauge and cant are given only where their standard error is smaller than this.
MAX_ERROR_M = 0.005
# How fast a track changes from metre to metre: its curvature, its vertical curvature and its roll's rate.
PLAN_JERK, HEIGHT_JERK, ROLL_BEND = 8e-5, 3e-5, 1.5e-4
CHORD_STATIONS = 10  # curvature and gradient are taken over a 20 m chord


def measure_track(
    survey: Survey, trace: Trace, gauge_m: float, advance: Callable[[float], None]
) -> MappedTrack:
    """Fit the trace to the rail heads. `advance` is told of the metres covered, `PASSES` times over."""
    run = trace.points[-1] - trace.points[0]
    centre, roll = _stations(trace if run[np.abs(run).argmax()] >= 0 else trace.reversed())
    spacing = gauge_m + RAIL_HEAD_WIDTH_M
    for _ in range(PASSES):
        track = Track.from_centre(centre, roll, gauge_m)
        left, right = _heads(survey, track, spacing / 2, advance)
        leftward = (track.left - track.right) / spacing
        aside, aside_sigma = _mean(left[:, LATERAL], -right[:, LATERAL], left, right, LATERAL_SIGMA)
        rise, rise_sigma = _mean(left[:, HEIGHT], right[:, HEIGHT], left, right, HEIGHT_SIGMA)
        upward = np.column_stack([-leftward[:, :2] * leftward[:, 2:], np.cos(roll)])
        shift = aside[:, None] * leftward + rise[:, None] * upward
        plan = smooth(centre[:, :2], shift[:, :2], aside_sigma, 3, PLAN_JERK)
        centre = np.column_stack([plan, smooth(centre[:, 2:], shift[:, 2:], rise_sigma, 3, HEIGHT_JERK)])
        cant_sigma = np.hypot(left[:, HEIGHT_SIGMA], right[:, HEIGHT_SIGMA])
        twist = np.where(np.isfinite(cant_sigma), left[:, HEIGHT] - right[:, HEIGHT], 0.0) / spacing
        roll = smooth(roll[:, None], twist[:, None], cant_sigma / spacing, 2, ROLL_BEND)[:, 0].clip(-0.2, 0.2)
    gauge_known = np.hypot(left[:, LATERAL_SIGMA], right[:, LATERAL_SIGMA]) < MAX_ERROR_M
    gauge = np.where(gauge_known, gauge_m + left[:, LATERAL] + right[:, LATERAL], np.nan)
    cant = np.where(cant_sigma < MAX_ERROR_M, spacing * np.sin(roll), np.nan)
    widening = np.nan_to_num(gauge - gauge_m)[:, None]
    widening = smooth(np.zeros_like(widening), widening, np.where(gauge_known, 0.003, 0.05), 1, 0.0005)
    half = (Track.from_centre(centre, roll, gauge_m).left - centre) * (1 + widening / spacing)
    unknown = np.full(len(centre), np.nan)
    seen = left[:, NEARBY] + right[:, NEARBY] > 0
    return MappedTrack(centre + half, centre - half, seen, gauge, cant, *_bends(centre), unknown, unknown)


def smooth(
    base: np.ndarray, measured: np.ndarray, sigma: np.ndarray, order: int, change: float
) -> np.ndarray:
    """The likeliest series (N, K) near `base + measured`, whose `order`-th differences are about `change`.

    A Whittaker smoother, made robust by reweighting. With order 3 it leaves circles alone and bridges gaps
    with transition curves. It solves for the departure from `base`, which keeps long lines well conditioned.
    `bev.rails` has a Whittaker smoother too, in Numba: that one runs many times in each frame on at most 160
    stations, where building sparse matrices would cost more than solving, and it does not reweight.
    """
    count = len(base)
    if count <= order:
        return base + measured
    stencil = np.diff(np.eye(order + 1), order, axis=0)[0] / change
    difference = sparse.diags(list(stencil), list(range(order + 1)), shape=(count - order, count))
    penalty = (difference.T @ difference).todia()
    bands = np.array([np.pad(penalty.diagonal(k), (k, 0)) for k in range(order, -1, -1)])
    pull = difference.T @ (np.diff(base, order, axis=0) / change)
    # Neighbouring stations share points, so none is quite as good as it claims.
    sigma = 1.5 * np.maximum(sigma, 0.001)
    weight = sigma**-2.0
    for _ in range(3):
        system = bands.copy()
        system[-1] += weight + 1e-3
        departure = solveh_banded(system, weight[:, None] * measured - pull)
        weight = 1 / (sigma**2 + ((measured - departure) ** 2).sum(axis=1) / 2)
    return base + departure


def _stations(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    """The trace with a vertex every metre: centre (N, 3) and roll (N,)."""
    along = chainage(trace.points)
    slopes = [(np.cos(arc.heading), np.sin(arc.heading), arc.grade) for arc in trace.arcs]
    stations = np.linspace(0, along[-1], round(along[-1]) + 2)
    centre = CubicHermiteSpline(along, trace.points, np.array(slopes))(stations)
    return centre, np.interp(stations, along, [arc.roll for arc in trace.arcs])


def _heads(survey: Survey, track: Track, half_m: float, advance: Callable[[float], None]) -> np.ndarray:
    """(2, N, 5): `rail_heads.measure_heads` for the left and the right rail."""
    along = chainage(track.centre)
    found = np.empty((2, len(along), 5))
    overlap = round(rail_heads.WINDOW_M[1]) + 1
    for piece in track_pieces(survey, track, half_m + rail_heads.SEARCH_M, (-0.08, 0.12), overlap):
        solid = (piece.classes != RailClass.PASSING) & (piece.classes != RailClass.VEGETATION)
        for rail, sign in enumerate((1, -1)):
            points = piece.coordinates[
                solid & (sign * piece.coordinates[:, 1] > half_m - rail_heads.SEARCH_M)
            ]
            distance, lateral, height = np.ascontiguousarray(points[points[:, 0].argsort()].T)
            found[rail, piece.stations] = rail_heads.measure_heads(
                distance, sign * lateral - half_m, height, along[piece.stations]
            )
        advance(len(piece.stations))
    return found


def _mean(
    on_left: np.ndarray, on_right: np.ndarray, left: np.ndarray, right: np.ndarray, sigma: int
) -> tuple[np.ndarray, np.ndarray]:
    """What the two rails say of the centre line, and its error. Two good rails count alike."""
    first, second = ((rail[:, sigma] ** 2 + 0.003**2) ** -1.0 for rail in (left, right))
    total = np.maximum(first + second, 1e-12)
    return (first * on_left + second * on_right) / total, total**-0.5


def _bends(centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Curvature and gradient (N,), from the circle through each station and the ends of its chord."""
    reach = min(CHORD_STATIONS, (len(centre) - 1) // 2)
    middle = np.arange(len(centre)).clip(reach, len(centre) - 1 - reach)
    before, after = centre[middle] - centre[middle - reach], centre[middle + reach] - centre[middle]
    first, second, chord = (np.hypot(leg[:, 0], leg[:, 1]) for leg in (before, after, before + after))
    cross = before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0]
    return 2 * cross / (first * second * chord), (before + after)[:, 2] / (first + second)
