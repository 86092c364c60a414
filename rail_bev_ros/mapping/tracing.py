"""Following rail pairs from seeds to their ends, joining them across gaps, and dropping look-alikes."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from scipy.spatial import cKDTree

from rail_bev_ros.mapping.evidence import Evidence, voxels
from rail_bev_ros.mapping.rail_pairs import BIN_M, Arc, Fit, RailPairs

STEP_M = 3.0
MAX_GAP_M = 80.0
MERGED_M = 0.05  # a branch this near a track's centre line has reached the points
MIN_RADIUS_M = 50.0
MIN_SPACING_M = 2.6  # no two tracks run side by side nearer than this
SEED_SUPPORT = 2.0


@dataclass(eq=False)
class Trace:
    """A coarse centre line. `bins` has a row (2, 2) for each step: left and right rail, labelled and ridge.

    Each entry is the share of the step's bins that held such a point. `merged` says of the first and the
    last end whether it runs into a track found earlier.
    """

    arcs: list[Arc]
    bins: list[np.ndarray] = field(default_factory=list)
    merged: tuple[bool, bool] = (False, False)

    @property
    def points(self) -> np.ndarray:
        return np.array([arc.point for arc in self.arcs])

    @property
    def shares(self) -> np.ndarray:
        return np.mean(self.bins, axis=0) if self.bins else np.zeros((2, 2))

    def reversed(self) -> "Trace":
        return Trace(
            [arc.reversed() for arc in self.arcs[::-1]], [b[::-1] for b in self.bins], self.merged[::-1]
        )

    def is_track(self) -> bool:
        """The longer the evidence, the thinner it may be; both rails must stand proud somewhere."""
        length = STEP_M * len(self.bins)
        (labelled, ridge), weaker_ridge = self.shares.mean(axis=0), self.shares[:, 1].min()
        if length * weaker_ridge < 4 or weaker_ridge < 0.1:
            return False
        return (length * labelled >= 6 and labelled >= 0.15) or (length * weaker_ridge >= 25 and ridge >= 0.6)


def trace_tracks(evidence: Evidence, spacing_m: float, report: Callable[[float, float], None]) -> list[Trace]:
    """Every track in the evidence. `report` is told the work done, and the whole."""
    tracer = _Tracer(evidence, spacing_m)
    order = np.argsort(-tracer.pairs.weight, kind="stable")
    # Seeds lie on the strongest evidence of each square metre.
    seeds = order[np.sort(voxels(evidence.rails[order, :2], 1.0)[0])]
    traces = []
    for number, index in enumerate(seeds):
        if not tracer.claimed[index]:
            report(number, len(seeds))
            if trace := tracer.grow(index):
                traces.append(trace)
    return _without_shadows([trace for trace in _joined(traces) if trace.is_track()])


class _Tracer:
    def __init__(self, evidence: Evidence, spacing_m: float) -> None:
        self.pairs = RailPairs(evidence, spacing_m)
        self.kinds = np.column_stack([evidence.labelled, evidence.ridge])
        self.claimed = np.zeros(len(evidence.rails), bool)
        self._laid: defaultdict[tuple[int, ...], list[Arc]] = defaultdict(list)

    def grow(self, index: int) -> Trace | None:
        fit = self.pairs.seed(index)
        if fit is None or fit.support.min() < SEED_SUPPORT or self._on_laid_track(fit.arc, 0.15):
            return None
        self.claimed[fit.indices] = True
        back, front = self._follow(fit.arc.reversed()).reversed(), self._follow(fit.arc)
        trace = Trace(back.arcs[:-1] + front.arcs, back.bins + front.bins, (back.merged[0], front.merged[1]))
        return trace if len(trace.arcs) > 2 else None

    def _follow(self, arc: Arc) -> Trace:
        trace, laid = Trace([]), 0
        while True:
            fit = self.pairs.follow(arc)
            arc = fit.arc
            trace.arcs.append(arc)
            if len(trace.arcs) > 1 and self._on_laid_track(arc, MERGED_M):
                trace.merged = (False, True)
                break
            ahead = np.sort(fit.along[fit.along > 0])
            both, one = fit.support.min() > 0.4 and fit.support.sum() > 1.7, fit.support.max() > 3.5
            going = (both or one) and ahead[-1] > STEP_M and abs(arc.curvature) < 1 / MIN_RADIUS_M
            reach = STEP_M if going else _unbroken(ahead)
            self.claimed[fit.indices[fit.along < reach]] = True
            if reach > 0.2:
                trace.bins.append(self._bins(fit))
                arc = arc.advanced(reach)
            if not going:
                trace.arcs += [arc] if reach > 0.2 else []
                break
            # A loop must meet its own beginning, but not the steps just taken.
            if len(trace.arcs) - laid > 10:
                laid += 1
                self._lay(trace.arcs[laid])
        for arc in trace.arcs[max(laid, 1) + 1 :]:
            self._lay(arc)
        return trace

    def _bins(self, fit: Fit) -> np.ndarray:
        slots = round(STEP_M / BIN_M)
        within = (fit.along >= 0) & (fit.along < STEP_M)
        held = np.zeros((slots, 2, 2), bool)
        where = ((fit.along[within] / BIN_M).astype(int), 1 - fit.on_left[within])
        np.logical_or.at(held, where, self.kinds[fit.indices[within]])
        return held.mean(axis=0)

    def _lay(self, arc: Arc) -> None:
        self._laid[tuple((arc.point[:2] // STEP_M).astype(int).tolist())].append(arc)

    def _on_laid_track(self, arc: Arc, within_m: float) -> bool:
        column, row = (arc.point[:2] // STEP_M).astype(int).tolist()
        for cell in product(range(column - 1, column + 2), range(row - 1, row + 2)):
            for other in self._laid.get(cell, ()):
                along, lateral, height = np.abs(other.locate(arc.point))
                parallel = abs(np.sin(arc.heading - other.heading)) < 0.06
                if parallel and along < 0.6 * STEP_M and lateral < within_m and height < 0.5:
                    return True
        return False


def _unbroken(along: np.ndarray) -> float:
    """How far sorted distances run on from 0 without a gap longer than a step."""
    along = np.append(0.0, along)
    return along[np.argmax(np.diff(along, append=np.inf) > STEP_M)]


def _joined(traces: list[Trace]) -> list[Trace]:
    """Join ends that one smooth arc connects, the nearest first."""
    traces = [trace for trace in traces if trace.shares.max(axis=1).min() >= 0.15]
    if not traces:
        return []
    # End 2i is trace i's first vertex and 2i + 1 its last, each facing outwards.
    ends = [arc for trace in traces for arc in (trace.arcs[0].reversed(), trace.arcs[-1])]
    merged = [flag for trace in traces for flag in trace.merged]
    points = np.array([arc.point for arc in ends])
    pairs = cKDTree(points).query_pairs(MAX_GAP_M, output_type="ndarray")
    gaps = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
    partner: dict[int, int] = {}
    for gap, (a, b) in sorted(zip(gaps.tolist(), pairs.tolist(), strict=True)):
        # A scrap of evidence may not reach far, and a branch that has met its track is complete.
        limit = 15 + 3 * STEP_M * min(len(traces[a // 2].bins), len(traces[b // 2].bins))
        limit = 3 * STEP_M if merged[a] or merged[b] else limit
        free = a not in partner and b not in partner and a // 2 != b // 2
        if free and gap < limit and _meet(ends[a], ends[b], gap):
            partner[a], partner[b] = b, a
    chains, used = [], set()
    for end in sorted(range(len(ends)), key=lambda end: end in partner):
        chain = None
        while end >= 0 and end // 2 not in used:
            used.add(end // 2)
            piece = traces[end // 2].reversed() if end % 2 else traces[end // 2]
            chain, end = _appended(chain, piece) if chain else piece, partner.get(end ^ 1, -1)
        chains += [chain] if chain else []
    return chains


def _meet(a: Arc, b: Arc, gap_m: float) -> bool:
    turn = (b.heading - a.heading) % (2 * np.pi) - np.pi
    # On a circular arc the chord's direction lies midway between those of its ends.
    along, lateral, height = Arc(a.point, a.heading + turn / 2, 0.0, (a.grade - b.grade) / 2).locate(b.point)
    return bool(
        along > -3 * STEP_M
        and abs(turn) < 0.04 + gap_m / 140
        and abs(lateral) < 0.15 + 0.012 * gap_m + 0.0001 * gap_m**2
        and abs(height) < 0.25 + 0.01 * gap_m
    )


def _appended(chain: Trace, piece: Trace) -> Trace:
    along = chain.arcs[-1].locate(piece.points[:6])[0]
    arcs = piece.arcs[int((along < 1.0).sum()) :]
    return Trace(chain.arcs + arcs, chain.bins + piece.bins, (chain.merged[0], piece.merged[1]))


def _without_shadows(traces: list[Trace]) -> list[Trace]:
    """Drop a "track" made of a better track's rail and a kerb, a cable trough or a conductor rail."""
    if len(traces) < 2:
        return traces
    strength = np.array([trace.shares.sum(axis=1).min() * np.log1p(len(trace.bins)) for trace in traces])
    owner = np.repeat(np.arange(len(traces)), [len(trace.arcs) for trace in traces])
    points = np.concatenate([trace.points for trace in traces])
    headings = np.array([arc.heading for trace in traces for arc in trace.arcs])
    curvatures = np.array([arc.curvature for trace in traces for arc in trace.arcs])
    a, b = cKDTree(points).query_pairs(MIN_SPACING_M + 0.5, output_type="ndarray").T
    x, y = (points[b, :2] - points[a, :2]).T
    cos, sin = np.cos(headings[a]), np.sin(headings[a])
    turn = headings[b] - headings[a] - curvatures[a] * (x * cos + y * sin)
    beside = (
        (np.abs(np.sin(turn)) < 0.015) & (np.abs(y * cos - x * sin) < MIN_SPACING_M) & (owner[a] != owner[b])
    )
    shadowed = np.zeros(len(points), bool)
    shadowed[np.where(strength[owner[a]] < strength[owner[b]], a, b)[beside]] = True
    share = np.bincount(owner, shadowed) / np.bincount(owner)
    return [trace for trace, part in zip(traces, share, strict=True) if part < 0.5]
