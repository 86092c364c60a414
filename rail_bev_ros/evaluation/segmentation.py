"""Scoring RailDLA-Net on labelled files or on the fixed simulated surveys."""

import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import track

from rail_bev_ros.dla.model_file import load_model
from rail_bev_ros.dla.segmenter import Segmenter
from rail_bev_ros.dla.settings import RAIL_CLASSES, UNLABELLED, PointClass
from rail_bev_ros.errors import InputError
from rail_bev_ros.evaluation.reports.segmentation import Scored, score_and_report
from rail_bev_ros.io.atomic import atomic_directory
from rail_bev_ros.io.clouds import read_cloud
from rail_bev_ros.io.writing.fields import CLASS_FIELD
from rail_bev_ros.mapping.segment import segment_files
from rail_bev_ros.mapping.settings import SegmentSettings
from rail_bev_ros.sources.simulated.surveys import BENCHMARK_SURVEYS, benchmark_surveys
from rail_bev_ros.sources.surveys.class_tables import ClassTable
from rail_bev_ros.sources.surveys.labelled_clouds import LabelledPoints, LabelledSet, open_labelled


def evaluate_labelled(
    inputs: Path,
    out: Path,
    model: Path | None = None,
    device: str = "auto",
    split: str | None = None,
    classes: Path | None = None,
) -> dict[str, Any]:
    """Write metrics.json and report.html. Files go through `segment`, so the score is that command's.

    The split defaults to test, or to val where the test labels are withheld or there is no test split.
    """
    data, known = open_labelled(inputs, classes), load_model(model).classes
    names, truth_lookup = _scored_classes(data.table, known)
    lookup, files = _lookup(known, names, inputs), data.files(split, *data.scored_splits)

    def scored() -> Iterator[Scored]:
        for path in track(files, "Scoring", transient=True):
            cloud, finite = data.read(path)
            predicted = lookup[_segmented(path, SegmentSettings(model, device))[finite]]
            yield Scored(path.name, cloud.xyz, truth_lookup[cloud.labels], predicted)

    return score_and_report(scored(), names, data.name, out)


def evaluate_simulated(
    out: Path, model: Path | None = None, device: str = "auto", surveys: int = BENCHMARK_SURVEYS
) -> dict[str, Any]:
    """The same, on simulated surveys that training never sees."""
    segmenter, names = Segmenter(model, device), [kind.name for kind in RAIL_CLASSES]
    lookup = _lookup(segmenter.classes, names, "the simulated surveys")
    clouds: Iterable[LabelledPoints] = benchmark_surveys(surveys, min(os.cpu_count() or 1, 8))
    scored = (
        Scored(f"survey {index}", cloud.xyz, cloud.labels, lookup[segmenter(cloud.xyz, cloud.intensity)[0]])
        for index, cloud in enumerate(track(clouds, "Scoring", surveys, transient=True))
    )
    return score_and_report(scored, names, "simulated surveys", out)


def write_submission(
    inputs: Path, out: Path, model: Path | None = None, device: str = "auto", split: str | None = None
) -> Path:
    """WHU-Railway3D's format: a flat zip of `<tile>.npy`, uint8, one label per point. Needs no labels."""
    data: LabelledSet = open_labelled(inputs)
    if load_model(model).classes != data.table.classes:
        raise InputError(
            f"{model or 'the shipped model'}: not trained on the classes of {data.name}; fine-tune it"
        )
    with (
        atomic_directory(out) as staged,
        zipfile.ZipFile(staged / "submission.zip", "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for path in track(data.files(split, "test"), "Labelling", transient=True):
            labels = _segmented(path, SegmentSettings(model, device))
            with archive.open(f"{path.stem}.npy", "w") as entry:
                np.save(entry, labels)
    return out / "submission.zip"


def _segmented(path: Path, settings: SegmentSettings) -> np.ndarray:
    """The class value (N,) that `segment` gives each point of a file."""
    with tempfile.TemporaryDirectory() as folder:
        result = segment_files([path], Path(folder), settings)
        if result.failures:
            raise InputError(result.failures[0])
        return np.array(read_cloud(result.outputs[0]).fields[CLASS_FIELD], np.uint8)


def _scored_classes(table: ClassTable, known: Sequence[PointClass]) -> tuple[list[str], np.ndarray]:
    """The names to score, and a lookup from the data's class indices to theirs."""
    stored = [kind.name for kind in table.classes]
    rename = table.as_rail_class and not set(stored) <= {kind.name for kind in known}
    renamed = [table.as_rail_class.get(name) if rename else name for name in stored]
    names = list(dict.fromkeys(name for name in renamed if name))
    lookup = np.full(UNLABELLED + 1, UNLABELLED, np.uint8)
    lookup[: len(stored)] = [names.index(name) if name else UNLABELLED for name in renamed]
    return names, lookup


def _lookup(known: Sequence[PointClass], names: list[str], source: object) -> np.ndarray:
    """From a model's class values to positions in `names`. Classes are matched by name."""
    if not any(kind.name in names for kind in known):
        listed = ", ".join(kind.name for kind in known)
        raise InputError(f"{source}: no class is named like one of the model's ({listed})")
    lookup = np.full(256, len(names), np.uint8)
    for kind in known:
        if kind.name in names:
            lookup[kind.value] = names.index(kind.name)
    return lookup
