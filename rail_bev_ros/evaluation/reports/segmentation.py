"""The metrics file and the page of a segmentation's scores, with pictures of where it errs."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from rail_bev_ros.dla.settings import RAIL_CLASSES, UNLABELLED
from rail_bev_ros.errors import InputError
from rail_bev_ros.evaluation.metrics.segmentation import Confusion, summary
from rail_bev_ros.geometry.classes import CLASS_COLOURS
from rail_bev_ros.io.atomic import atomic_directory
from rail_bev_ros.io.report import Cell, Picture, Section, Table, write_metrics, write_report

PICTURES = 4
_WIDTH, _PANEL_HEIGHT, _DRAWN_POINTS = 1400, 420, 400_000
_TILT = np.radians(50)
_GREY, _RED = (90, 90, 90), (40, 40, 255)


class Scored(NamedTuple):
    """One cloud: `xyz` (N, 3), and true and predicted class indices (N,) uint8."""

    name: str
    xyz: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray


def score_and_report(clouds: Iterable[Scored], names: Sequence[str], data: str, out: Path) -> dict[str, Any]:
    """Scores are of all points together, not means over the clouds."""
    total, by_cloud = Confusion(names), []
    worst: list[tuple[float, Picture]] = []
    with atomic_directory(out) as staged:
        for cloud in clouds:
            one = Confusion(names)
            one.add(cloud.truth, cloud.predicted)
            total.counts += one.counts
            scores = one.scores()
            by_cloud.append({"name": cloud.name, "mIoU": scores["mIoU"], "OA": scores["OA"]})
            if scores["mIoU"] is not None and (len(worst) < PICTURES or scores["mIoU"] < worst[-1][0]):
                worst.append((scores["mIoU"], Picture(cloud.name, error_picture(cloud, names))))
                worst = sorted(worst, key=lambda pair: pair[0])[:PICTURES]
        if not worst:
            raise InputError(f"{data}: no point has one of the class table's values")
        metrics = {"data": data, **total.scores(), "clouds": by_cloud}
        write_metrics(staged / "metrics.json", metrics)
        sections = _sections(metrics, total, [picture for _, picture in worst])
        write_report(
            staged / "report.html", f"RailDLA-Net on {data}", summary(metrics).splitlines()[0], sections
        )
    return metrics


def _sections(metrics: dict[str, Any], total: Confusion, pictures: list[Picture]) -> list[Section]:
    classes = [[name, *(metrics[key][name] for key in ("IoU", "accuracy", "points"))] for name in total.names]
    confusion: list[list[Cell]] = [
        [name, *row] for name, row in zip(total.names, total.counts.tolist(), strict=True)
    ]
    clouds = [list(cloud.values()) for cloud in metrics["clouds"]]
    return [
        Section(
            "Classes",
            "Over all original points. A class with no true point has no score.",
            [Table(["Class", "IoU", "Accuracy", "Points"], classes)],
        ),
        Section(
            "Confusion matrix",
            "Rows are true classes. The last column counts predicted classes that the data does not have.",
            [Table(["", *metrics["confusion"]["columns"]], confusion)],
        ),
        Section("Clouds", tables=[Table(["Cloud", "mIoU", "OA"], clouds)]),
        Section("Errors", "The clouds with the lowest mIoU.", pictures=pictures),
    ]


def error_picture(cloud: Scored, names: Sequence[str]) -> np.ndarray:
    """Truth, prediction and errors in red, seen from above one side: (H, W, 3) BGR."""
    xyz, truth, predicted = (values[:: len(cloud.xyz) // _DRAWN_POINTS + 1] for values in cloud[1:])
    order, row, column = _project(xyz)
    truth, predicted = truth[order], predicted[order]
    palette, wrong = _palette(names), (truth != predicted) & (truth != UNLABELLED)
    panels = np.zeros((3, _PANEL_HEIGHT, _WIDTH, 3), np.uint8)
    panels[0, row, column], panels[1, row, column] = palette[truth], palette[predicted]
    panels[2, row, column] = _GREY
    panels[2, row[wrong], column[wrong]] = _RED
    for panel, title in zip(panels, ("truth", "prediction", "errors"), strict=True):
        cv2.putText(panel, title, (8, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 1, cv2.LINE_AA)
    for index, name in enumerate(names):
        colour = palette[index].tolist()
        cv2.putText(
            panels[0], name, (8, 44 + 16 * index), cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA
        )
    return panels.reshape(-1, _WIDTH, 3)


def _project(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points in view, farthest first, and their pixels, with the cloud's long axis across the page."""
    centred = xyz - np.median(xyz, axis=0)
    across, along = (centred[:, :2] @ np.linalg.eigh(centred[:, :2].T @ centred[:, :2])[1]).T
    up = across * np.sin(_TILT) + centred[:, 2] * np.cos(_TILT)
    low, high = np.quantile([along, up], [0.02, 0.98], axis=1)
    scale = 0.9 * (np.array([_WIDTH, _PANEL_HEIGHT]) / (high - low + 1e-3)).min()
    middle = (low + high) / 2
    column, row = _WIDTH / 2 + (along - middle[0]) * scale, _PANEL_HEIGHT / 2 - (up - middle[1]) * scale
    seen = np.flatnonzero((row >= 0) & (row < _PANEL_HEIGHT) & (column >= 0) & (column < _WIDTH))
    order = seen[np.argsort(centred[seen, 2])]
    return order, row[order].astype(int), column[order].astype(int)


def _palette(names: Sequence[str]) -> np.ndarray:
    """BGR for each class index: the usual colours for our classes, else hues far apart."""
    ours = {kind.name: kind.value for kind in RAIL_CLASSES}
    palette = np.full((256, 3), _GREY, np.uint8)
    if set(names) <= ours.keys():
        palette[: len(names)] = CLASS_COLOURS[[ours[name] for name in names], ::-1]
    else:
        hsv = np.array(
            [[(index * 69 % 180, 200, 255 - 70 * (index % 2)) for index in range(len(names))]], np.uint8
        )
        palette[: len(names)] = cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[0]
    return palette
