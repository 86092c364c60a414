"""Coarse centre lines: joining them across gaps, and telling tracks from look-alikes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from rail_bev_ros.mapping.extraction.evidence import Evidence
from rail_bev_ros.mapping.extraction.rail_pairs import BIN_M, Arc, RailPairs
from rail_bev_ros.mapping.features import chainage

STEP_M = 3.0
MAX_GAP_M = 80.0
MIN_LENGTH_M = 10.0
OWNED_M = 0.25  # what lies this near a track's rail, its fastenings too, is that track's


class Step(NamedTuple):
    """One step's evidence: its `indices` (N,), with each one's bin and rail. `clarity` is (2,)."""

    indices: np.ndarray
    bins: np.ndarray
    rails: np.ndarray
    clarity: np.ndarray


@dataclass(eq=False)
class Trace:
    """A coarse centre line. `merged` says of each end whether it runs into a track found earlier."""

    arcs: list[Arc]
    steps: list[Step] = field(default_factory=list)
    merged: tuple[bool, bool] = (False, False)

    @property
    def points(self) -> np.ndarray:
        return np.array([arc.point for arc in self.arcs])

    def reversed(self) -> "Trace":
        steps = [step._replace(rails=1 - step.rails, clarity=step.clarity[::-1]) for step in self.steps]
        return Trace([arc.reversed() for arc in self.arcs[::-1]], steps, self.merged[::-1])

    def covered_m(self, counted: np.ndarray) -> np.ndarray:
        """The length (2,) of each rail that holds evidence which the mask `counted` accepts."""
        held = np.zeros((len(self.steps), round(STEP_M / BIN_M), 2), bool)
        for row, step in zip(held, self.steps, strict=True):
            row[step.bins[counted[step.indices]], step.rails[counted[step.indices]]] = True
        return BIN_M * held.sum(axis=(0, 1))


def join_traces(traces: list[Trace]) -> list[Trace]:
    """Join ends that one smooth arc connects, the nearest first."""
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
        limit = 15 + 3 * STEP_M * min(len(traces[a // 2].steps), len(traces[b // 2].steps))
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
    return Trace(chain.arcs + arcs, chain.steps + piece.steps, (chain.merged[0], piece.merged[1]))


def select_tracks(traces: list[Trace], evidence: Evidence, pairs: RailPairs) -> list[Trace]:
    """Keep the traces that have two rails of their own, the best first.

    That drops a "track" made of a real rail and a kerb, a cable trough, a spare rail or a conductor rail.
    """
    labelled, ridge = evidence.labelled.copy(), evidence.ridge.copy()
    tracks = []
    for trace in sorted(traces, key=lambda t: -(t.covered_m(labelled) + t.covered_m(ridge)).min()):
        if _is_track(trace, trace.covered_m(labelled), trace.covered_m(ridge).min()):
            tracks.append(trace)
            arcs = [arc.advanced(along) for arc in trace.arcs for along in np.arange(-1.5, 1.5, OWNED_M)]
            owned = pairs.on_rails(arcs, OWNED_M)
            labelled[owned] = ridge[owned] = False
    return tracks


def _is_track(trace: Trace, labelled_m: np.ndarray, ridge_m: float) -> bool:
    """Both rails must be labelled and stand proud somewhere; a long track may do so thinly."""
    length = chainage(trace.points)[-1]
    clarity = np.mean([step.clarity for step in trace.steps], axis=0).min()
    if (
        length < MIN_LENGTH_M
        or clarity < 0.6
        or ridge_m < 4 + 0.1 * length
        or labelled_m.min() < 0.04 * length
    ):
        return False
    if labelled_m.min() >= 4 and labelled_m.mean() >= 7 + 0.15 * length:
        return True
    return ridge_m >= max(25, length / 2) and clarity >= 0.9  # one that the network all but missed
