"""Average precision of boxes: by centre distance, and by the rail-aligned ellipse of RA-AP."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from rail_bev_ros.evaluation.metrics.protocol import PROTOCOL
from rail_bev_ros.geometry.boxes import LABELS, Box
from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.geometry.tracks import Track

RULES = ("centre", "rail_aligned", "oracle_centre")
X, Y, LENGTH, WIDTH, YAW, SCORE, LABEL = range(7)


class Matches(NamedTuple):
    """`verdicts` (P, 4) has a row for each scored prediction: class, band, score, and 1 for a hit.

    `labelled` (classes, bands) counts the labels.
    """

    verdicts: np.ndarray
    labelled: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Matches"]) -> "Matches":
        return cls(np.vstack([part.verdicts for part in parts]), np.sum([part.labelled for part in parts], 0))

    def curve(self, label: int, band: int | None = None) -> np.ndarray | None:
        """Precision at each step of recall above zero, as nuScenes interpolates it. None without labels."""
        total = self.labelled[label, slice(None) if band is None else band].sum()
        if not total:
            return None
        rows = self.verdicts[self.verdicts[:, 0] == label]
        rows = rows if band is None else rows[rows[:, 1] == band]
        if not len(rows):
            return np.zeros(PROTOCOL.recall_steps)
        hits = np.cumsum(rows[np.argsort(-rows[:, 2], kind="stable"), 3])
        steps = np.arange(1, PROTOCOL.recall_steps + 1) / PROTOCOL.recall_steps
        return np.interp(steps, hits / total, hits / np.arange(1, len(hits) + 1), right=0)

    def average_precision(self, label: int, band: int | None = None) -> float | None:
        curve = self.curve(label, band)
        return None if curve is None else float(curve.mean())

    def mean_average_precision(self, band: int | None = None) -> float | None:
        """The mean over the classes that have labels: one that has none is not applicable, not zero."""
        values = [self.average_precision(label, band) for label in range(len(LABELS))]
        known = [value for value in values if value is not None]
        return float(np.mean(known)) if known else None

    @property
    def counts(self) -> tuple[int, int, int]:
        """Hits, false alarms and misses."""
        hits = int(self.verdicts[:, 3].sum())
        return hits, len(self.verdicts) - hits, int(self.labelled.sum()) - hits


def match_boxes(boxes: Sequence[Box], labels: Labels, rules: Sequence[str] = RULES) -> dict[str, Matches]:
    """Match one frame's predictions under each rule, best score first.

    A hit falls in its label's band of range, and a false alarm in its own. An unmatched prediction is dropped
    if it is outside the protocol's area, or on a label that is ignored or outside that area.
    """
    predicted, truth = _table(boxes), _table(labels.boxes)
    predicted = predicted[np.argsort(-predicted[:, SCORE], kind="stable")]
    ignored, truth = np.vstack([_table(labels.ignored), truth[~_in_area(truth)]]), truth[_in_area(truth)]
    limit_m = np.array([PROTOCOL.match_m[label] for label in LABELS])[predicted[:, LABEL].astype(int), None]
    counted = _in_area(predicted) & ~_on_ignored(predicted, ignored, limit_m)
    truth_bands, own_bands = _bands(truth), _bands(predicted)
    labelled = np.zeros((len(LABELS), len(PROTOCOL.bands)), int)
    np.add.at(labelled, (truth[:, LABEL].astype(int), truth_bands), 1)

    barred = np.where(predicted[:, None, LABEL] == truth[:, LABEL], 0, np.inf)
    places, targets = _places(predicted), _places(truth)
    by_centre = np.abs(places[:, None] - targets) / limit_m + barred
    matches = {}
    for rule in rules:
        cost, moved = by_centre, places
        if rule == "oracle_centre" and len(truth):
            moved = np.where(by_centre.min(1) <= 1, targets[by_centre.argmin(1)], places)
        if rule != "centre":
            offset = (moved[:, None] - targets) / _headings(targets, labels.tracks)
            cost = (
                np.hypot(offset.real / PROTOCOL.along_tolerance_m, offset.imag / PROTOCOL.across_tolerance_m)
                + barred
            )
        partner = _assign(cost)
        hit, bands = partner >= 0, own_bands.copy()
        bands[hit] = truth_bands[partner[hit]]
        verdicts = np.column_stack([predicted[:, LABEL], bands, predicted[:, SCORE], hit])
        matches[rule] = Matches(verdicts[hit | counted], labelled)
    return matches


@njit(cache=True)
def _assign(cost: np.ndarray) -> np.ndarray:
    """For each row in turn, the cheapest free column that costs 1 or less, or -1."""
    partner, taken = np.full(len(cost), -1), np.zeros(cost.shape[1], np.bool_)
    for row in range(len(cost)):
        best = 1 + 1e-9
        for column in range(cost.shape[1]):
            if not taken[column] and cost[row, column] < best:
                best, partner[row] = cost[row, column], column
        if partner[row] >= 0:
            taken[partner[row]] = True
    return partner


def _table(boxes: Sequence[Box]) -> np.ndarray:
    """(B, 7), with a class of -1 for a box of none."""
    index = {label: number for number, label in enumerate(LABELS)}
    rows = [(*box.center[:2], *box.size[:2], box.yaw, box.score, index.get(box.label, -1)) for box in boxes]
    return np.array(rows, np.float64).reshape(-1, 7)


def _places(table: np.ndarray) -> np.ndarray:
    """Centres as complex numbers, which a division turns into another heading's frame."""
    return table[:, X] + 1j * table[:, Y]


def _in_area(table: np.ndarray) -> np.ndarray:
    return (table[:, X] >= 0) & (table[:, X] <= PROTOCOL.ahead_m) & (np.abs(table[:, Y]) <= PROTOCOL.aside_m)


def _bands(table: np.ndarray) -> np.ndarray:
    return np.searchsorted(PROTOCOL.band_starts_m[1:], np.abs(_places(table)), side="right")


def _on_ignored(predicted: np.ndarray, ignored: np.ndarray, limit_m: np.ndarray) -> np.ndarray:
    """An ignored label of a class excuses only that class; one of no class excuses any box in its outline."""
    offset = (_places(predicted)[:, None] - _places(ignored)) / np.exp(1j * ignored[:, YAW])
    inside = (np.abs(offset.real) <= ignored[:, LENGTH] / 2) & (np.abs(offset.imag) <= ignored[:, WIDTH] / 2)
    classless, same = ignored[:, LABEL] < 0, predicted[:, None, LABEL] == ignored[:, LABEL]
    return (((np.abs(offset) <= limit_m) & (same | classless)) | (inside & classless)).any(1)


def _headings(places: np.ndarray, tracks: Sequence[Track]) -> np.ndarray:
    """The direction of the nearest labelled track at each place; the train's where there is none."""
    if not tracks:
        return np.ones(len(places))
    lines = [_places(track.centre) for track in tracks]
    steps = np.concatenate([np.gradient(line) for line in lines])
    return np.exp(1j * np.angle(steps[np.abs(places[:, None] - np.concatenate(lines)).argmin(1)]))
