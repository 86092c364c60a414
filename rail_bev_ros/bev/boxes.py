"""Picks one box per object from the network's candidates."""

import numpy as np
from numba import njit

from rail_bev_ros.geometry.boxes import LABELS, Box

_LEAST_SCORE = 0.01
# Two centres of one class nearer than this are one object, and so are any two nearer than the smallest.
_SAME_OBJECT_M = np.array([0.42, 1.7, 0.9])


def distinct_boxes(candidates: np.ndarray) -> list[Box]:
    """Boxes by falling score, from rows (K, 10) of centre, size, yaw and a score per label."""
    scores, labels = candidates[:, 7:].max(1), candidates[:, 7:].argmax(1)
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= _LEAST_SCORE)]
    kept = order[_unrivalled(candidates[order, :2].astype(np.float64), labels[order], _SAME_OBJECT_M)]
    return [
        Box(LABELS[label], score, (row[0], row[1], row[2]), (row[3], row[4], row[5]), row[6])
        for row, label, score in zip(
            candidates[kept].tolist(), labels[kept].tolist(), scores[kept].tolist(), strict=True
        )
    ]


@njit(cache=True)
def _unrivalled(xy: np.ndarray, labels: np.ndarray, radii: np.ndarray) -> np.ndarray:
    kept, smallest = np.ones(len(xy), np.bool_), radii.min()
    for i in range(len(xy)):
        for j in range(i):
            radius = radii[labels[i]] if labels[i] == labels[j] else smallest
            if kept[j] and (xy[i, 0] - xy[j, 0]) ** 2 + (xy[i, 1] - xy[j, 1]) ** 2 < radius**2:
                kept[i] = False
                break
    return kept
