"""The files that each command writes, and how it knows them again. It replaces and deletes no others.

A file is known by its first bytes, not by a list kept beside it. So the knowledge survives a copy or a kill,
and covers what earlier releases wrote. A command that gains an output must name it here.
"""

import glob
import os
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.atomic import atomic_directory, nearest_folder

HEAD_BYTES = 1 << 20  # Room for a LAS header's records, which come before the one that marks the file.


class Mark(NamedTuple):
    """`start` is a regular expression. Where it proves little, a file must also lie `beside` one of these."""

    start: bytes
    beside: tuple[str, ...] = ()


# By name, or by a pattern of names, within the output folder.
type Outputs = Mapping[str, Mark]


def _report(title: bytes) -> Mark:
    return Mark(rb"\s*<!DOCTYPE html>.{,400}img-src data:.{,400}<title>" + title)


def _metrics(first_key: bytes) -> Mark:
    return Mark(rb'\{\n "format_version": \d+,\n "(' + first_key + rb')"')


# As OpenCV writes them. An editor or a camera adds records of its own.
_PNG = rb"\x89PNG.{8}IHDR.{21}IDAT"
_JPEG = rb"\xff\xd8\xff\xe0\x00\x10JFIF.{10}\xff\xdb"
_MP4 = rb".{4}ftypisom.{4}isomiso2mp41"
_RESULT = rb'"version": ?\d+, ?"stamp": ?[^,]+, ?"camera_used"'
_LABELLED_LAS = rb"LASF.*Confidence in rail_class"
_SURVEY_ORIGIN = re.escape(struct.pack("<3d", 565_000, 5_935_000, 20))
_CHECKPOINT = Mark(rb"PK.{,200}version.{,20}model")
_RUN = ("checkpoint.pt", "events.out.tfevents.*")

BEV_MODEL = Mark(rb"PK.{,300}/extra/rail_bev\.json")
DLA_MODEL = Mark(rb"PK.{,200}format.{,10}rail_dla")
FIGURES = Mark(_metrics(b"device|figures|runs").start + rb'|\{\n "version": \d+,\n "frames".*"figures"')
LABELLED_CLOUD = Mark(
    _LABELLED_LAS
    + rb"|ply\n.*\nproperty uchar rail_class\nproperty float confidence\n"
    + rb"|VERSION 0\.7\nFIELDS [^\n]* rail_class confidence\n"
)

DETECT: Outputs = {
    "frames.jsonl": Mark(rb'\{"source": ?"[^\n]*?", ?' + _RESULT),
    "settings.yaml": Mark(rb"(?!.*\s#)/\*\*:\n  ros__parameters:\s+\{?model: ", ("frames.jsonl",)),
    "detections.png": Mark(_PNG, ("frames.jsonl",)),
    "detections.mp4": Mark(_MP4, ("frames.jsonl",)),
    "report.html": _report(b"Rail-BEV run"),
}
EVALUATE: Outputs = {
    "metrics.json": Mark(rb'\{\n "format_version": \d+,\n.*"(RA_mAP|mIoU)"'),
    "report.html": _report(b"(Rail-BEV evaluation|RailDLA-Net)"),
}
SUBMISSION: Outputs = {"submission.zip": Mark(rb"PK\x03\x04.{6}\x00\x00\x21\x00.{16}[^/]+?\.npy")}
MAP: Outputs = {
    "map.gpkg": Mark(rb'SQLite format 3.*CREATE TABLE "tracks"[^)]*"seen_share"'),
    "plan.png": Mark(_PNG, ("report.html",)),
    "report.html": _report(b"Map of the line"),
}
SURVEY: Outputs = {
    "truth.json": Mark(rb'\{"version": \d+, "crs": "EPSG:\d+", "tracks": '),
    "tile_[0-9]*.laz": Mark(rb"(?!" + _LABELLED_LAS + rb")LASF.{151}" + _SURVEY_ORIGIN),
}
TRAIN_DLA: Outputs = {
    "checkpoint.pt": _CHECKPOINT,
    "rail_dla.pt": DLA_MODEL._replace(beside=_RUN),
    "recipe.yaml": Mark(rb"(?!.*\s#)network\.depths: ", ("rail_dla.pt",)),
}
TRAIN_BEV_STAGE: Outputs = {"checkpoint.pt": _CHECKPOINT, "rail_bev.pt": BEV_MODEL._replace(beside=_RUN)}
TRAIN_BEV: Outputs = {"rail_bev.pt": BEV_MODEL._replace(beside=("*/checkpoint.pt",))}
BENCH_LEAD: Outputs = {
    "metrics.json": _metrics(b"Rail-BEV"),
    "report.html": _report(b"Rail-BEV beside"),
}


def bag_outputs(name: str) -> Outputs:
    """A bag's data file takes its folder's `name`."""
    data = Mark(rb"\x89MCAP|SQLite format 3", ("metadata.yaml",))
    files = {glob.escape(name) + suffix: data for suffix in (".mcap", ".db3")}
    return {"metadata.yaml": Mark(rb".*written_by: rail_bev_ros"), **files}


DEMO: Outputs = {
    "frames.jsonl": Mark(rb"\{" + _RESULT),
    "summary.txt": Mark(rb"Simulated\b", ("frames.jsonl",)),
    "demo.mp4": Mark(_MP4, ("summary.txt",)),
    "demo.jpg": Mark(_JPEG, ("summary.txt",)),
    **{f"bag/{name}": mark for name, mark in bag_outputs("bag").items()},
}


def bears(path: Path, mark: Mark) -> bool:
    if not path.is_file() or (mark.beside and not any(any(path.parent.glob(name)) for name in mark.beside)):
        return False
    with path.open("rb") as file:
        return re.match(mark.start, file.read(HEAD_BYTES), re.DOTALL) is not None


def claim_file(path: Path, mark: Mark) -> None:
    """Refuse to write `path` unless it is absent, empty, or bears the mark. Call it before any work."""
    nearest_folder(path.parent)
    empty = path.is_file() and not path.stat().st_size
    if os.path.lexists(path) and not empty and not bears(path, mark):
        raise InputError(
            f"{path}: would be overwritten, but this command did not write it; move it or write elsewhere"
        )


def claim_folder(folder: Path, outputs: Outputs) -> list[Path]:
    """Claim every name among the outputs, and return the files of an earlier run."""
    nearest_folder(folder)
    earlier = {path: mark for name, mark in outputs.items() for path in sorted(folder.glob(name))}
    for path, mark in earlier.items():
        claim_file(path, mark)
    return list(earlier)


@contextmanager
def replacing(folder: Path, outputs: Outputs) -> Iterator[Path]:
    """An `atomic_directory` whose files take the place of all that an earlier run left."""
    claim_folder(folder, outputs)
    with atomic_directory(folder) as staged:
        yield staged
        earlier = claim_folder(folder, outputs)
        stale = [path for path in earlier if not (staged / path.relative_to(folder)).exists()]
    for path in stale:
        path.unlink()
