"""Every onboard metric, gathered frame by frame."""

from typing import Any, NamedTuple

import numpy as np

from rail_bev_ros.evaluation.metrics.boxes import RULES, Matches, match_boxes
from rail_bev_ros.evaluation.metrics.protocol import PROTOCOL
from rail_bev_ros.evaluation.metrics.rails import Overlap, rail_errors, rail_overlap, summarise_errors
from rail_bev_ros.evaluation.metrics.status import Truth, clear_past, summarise_statuses
from rail_bev_ros.geometry.boxes import LABELS, Box
from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.onboard.results import Perception, Status

PUBLISHED = "published"


class Faults(NamedTuple):
    """What went wrong in one frame, among the boxes that it published."""

    clear_past_object: bool
    misses: int
    false_alarms: int
    rail_iou: float

    @property
    def severity(self) -> float:
        return 100 * self.clear_past_object + self.misses + self.false_alarms + 10 * (1 - self.rail_iou)


class Scorecard:
    def __init__(self) -> None:
        self._matches: dict[str, list[Matches]] = {rule: [] for rule in (*RULES, PUBLISHED)}
        self._overlaps: list[Overlap] = []
        self._errors: list[np.ndarray] = []
        self._statuses: list[tuple[Status, Truth | None]] = []
        self._camera_frames = 0

    def __len__(self) -> int:
        return len(self._overlaps)

    def add(self, result: Perception, labels: Labels, truth: Truth | None) -> Faults:
        """Score a frame. A stored result has only the boxes that it published, so those give its AP."""
        published = [
            Box(o.label, o.score, tuple(o.center), tuple(o.size), o.yaw)  # type: ignore[arg-type]
            for o in result.obstacles
            if o.label in LABELS
        ]
        matches = match_boxes(result.boxes or published, labels)
        matches[PUBLISHED] = match_boxes(published, labels, ["centre"])["centre"]
        for rule, found in matches.items():
            self._matches[rule].append(found)
        self._overlaps.append(overlap := rail_overlap(result.tracks, labels))
        self._errors.append(rail_errors(result.ego, labels).astype(np.float32))
        self._statuses.append((result.status, truth))
        self._camera_frames += result.camera_used
        _, false_alarms, misses = matches[PUBLISHED].counts
        iou = overlap.intersection / overlap.union if overlap.union else 1.0
        return Faults(truth is not None and clear_past(result.status, truth), misses, false_alarms, iou)

    def matches(self, rule: str = "centre") -> Matches:
        return Matches.join(self._matches[rule])

    @property
    def errors(self) -> np.ndarray:
        """The ego rails' errors (frames, 2, stations)."""
        return np.stack(self._errors)

    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`. None means not applicable."""
        centre, aligned, oracle = map(self.matches, RULES)
        intersection, union, whole_union = np.sum(self._overlaps, 0).tolist()
        hits, false_alarms, misses = self.matches(PUBLISHED).counts
        bands: dict[str, int | None] = {"all": None, **{name: i for i, name in enumerate(PROTOCOL.bands)}}
        errors = self.errors
        return {
            "frames": len(self),
            "frames_with_camera": self._camera_frames,
            "mAP": centre.mean_average_precision(),
            "rail_iou": _ratio(intersection, union),
            "rail_iou_all_predictions": _ratio(intersection, whole_union),
            "RA_mAP": aligned.mean_average_precision(),
            "RA_mAP_oracle_centre": oracle.mean_average_precision(),
            "mAP_by_band": {name: centre.mean_average_precision(band) for name, band in bands.items()},
            "classes": {
                label: {
                    "AP": {name: centre.average_precision(index, band) for name, band in bands.items()},
                    "labels": dict(zip(bands, [int(counts.sum()), *counts.tolist()], strict=True)),
                    "RA_AP": aligned.average_precision(index),
                    "RA_AP_oracle_centre": oracle.average_precision(index),
                }
                for index, (label, counts) in enumerate(zip(LABELS, centre.labelled, strict=True))
            },
            PUBLISHED: {
                "precision": _ratio(hits, hits + false_alarms),
                "recall": _ratio(hits, hits + misses),
            },
            "ego_rail_error": {
                f"{a}-{b}": summarise_errors(errors, a, b) for a, b in PROTOCOL.error_ranges_m
            },
            "clearance": summarise_statuses(self._statuses),
        }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
