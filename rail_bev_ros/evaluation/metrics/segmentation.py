"""The paper's equations 15 to 18, from a confusion matrix over all original points."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rail_bev_ros.dla.settings import UNLABELLED


class Confusion:
    """`counts[truth, predicted]`. The last column takes predicted classes that the data does not have."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self.counts = np.zeros((len(names), len(names) + 1), np.int64)

    def add(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        """Class indices (N,) uint8. Points whose truth is UNLABELLED are left out."""
        size = len(self.names)
        pairs = truth.astype(np.uint16) << 8 | np.minimum(predicted, size)
        self.counts += np.bincount(pairs, minlength=1 << 16).reshape(UNLABELLED + 1, -1)[:size, : size + 1]

    def scores(self) -> dict[str, Any]:
        """A class without a true point has no score and is in no mean; predicting it is still an error."""
        right, actual = self.counts.diagonal(), self.counts.sum(1)
        present = actual > 0
        accuracy = right / np.maximum(actual, 1)
        iou = right / np.maximum(actual + self.counts[:, :-1].sum(0) - right, 1)

        def by_class(values: np.ndarray) -> dict[str, float | None]:
            return {
                name: float(v) if seen else None
                for name, v, seen in zip(self.names, values, present, strict=True)
            }

        return {
            "mIoU": float(iou[present].mean()) if present.any() else None,
            "mAcc": float(accuracy[present].mean()) if present.any() else None,
            "OA": float(right.sum() / actual.sum()) if present.any() else None,
            "IoU": by_class(iou),
            "accuracy": by_class(accuracy),
            "points": dict(zip(self.names, actual.tolist(), strict=True)),
            "confusion": {
                "rows": self.names,
                "columns": [*self.names, "other"],
                "counts": self.counts.tolist(),
            },
        }


def summary(scores: dict[str, Any]) -> str:
    """Two lines: the means, and each scored class's IoU."""
    means = "  ".join(f"{name} {scores[name]:.3f}" for name in ("mIoU", "mAcc", "OA"))
    return (
        means
        + "\n"
        + "  ".join(f"{name} {iou:.3f}" for name, iou in scores["IoU"].items() if iou is not None)
    )
