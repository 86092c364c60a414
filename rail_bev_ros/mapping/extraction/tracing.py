"""Following rail pairs from seeds to their ends."""

from collections import defaultdict
from collections.abc import Callable
from itertools import product

import numpy as np

from rail_bev_ros.mapping.extraction.evidence import Evidence
from rail_bev_ros.mapping.extraction.grouping import voxels
from rail_bev_ros.mapping.extraction.rail_pairs import BIN_M, Arc, Fit, RailPairs
from rail_bev_ros.mapping.extraction.traces import STEP_M, Step, Trace, join_traces, select_tracks

MERGED_M = 0.05  # a branch this near a track's centre line has reached the points
MIN_RADIUS_M = 50.0
SEED_SUPPORT, SEED_CLARITY = 2.0, 0.7


def trace_tracks(evidence: Evidence, spacing_m: float, report: Callable[[float, float], None]) -> list[Trace]:
    """Every track in the evidence. `report` is told the work done, and the whole."""
    pairs = RailPairs(evidence, spacing_m)
    seeds = _seeds(pairs, evidence, lambda share: report(share, 2))
    tracer, traces = _Tracer(pairs), []
    for number, seed in enumerate(seeds):
        report(1 + number / len(seeds), 2)
        if trace := tracer.grow(seed):
            traces.append(trace)
    return select_tracks(join_traces(traces), evidence, pairs)


def _seeds(pairs: RailPairs, evidence: Evidence, report: Callable[[float], None]) -> list[Fit]:
    """Short arcs of likely track, the best and straightest first: through lines before their branches."""
    order = np.flatnonzero(evidence.labelled)
    order = order[np.argsort(~evidence.ridge[order], kind="stable")]
    starts = order[np.sort(voxels(evidence.rails[order, :2], 1.0)[0])]
    seeds, explained = [], np.zeros(len(evidence.rails), bool)
    for number, index in enumerate(starts):
        if not explained[index]:
            report(number / len(starts))
            fit = pairs.seed(index)
            if fit and fit.support.min() >= SEED_SUPPORT and fit.clarity.min() >= SEED_CLARITY:
                seeds.append(fit)
                explained[fit.indices] = True
    return sorted(seeds, key=lambda fit: 300 * abs(fit.arc.curvature) - fit.support.min())


class _Tracer:
    def __init__(self, pairs: RailPairs) -> None:
        self.pairs = pairs
        self._claimed = np.zeros(len(pairs.xyz), bool)
        self._laid: defaultdict[tuple[int, ...], list[Arc]] = defaultdict(list)

    def grow(self, seed: Fit) -> Trace | None:
        taken = max(self._claimed[seed.indices[seed.on_left == side]].mean() for side in (True, False))
        if taken > 0.7 or self._on_laid_track(seed.arc, 0.15):
            return None
        back, front = self._follow(seed.arc.reversed()).reversed(), self._follow(seed.arc)
        trace = Trace(
            back.arcs[:-1] + front.arcs, back.steps + front.steps, (back.merged[0], front.merged[1])
        )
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
            if reach > 0.2:
                within = (fit.along >= 0) & (fit.along < min(reach, STEP_M))
                bins, rails = (fit.along[within] / BIN_M).astype(int), 1 - fit.on_left[within]
                trace.steps.append(Step(fit.indices[within], bins, rails, fit.clarity))
                self._claimed[fit.indices[within]] = True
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
