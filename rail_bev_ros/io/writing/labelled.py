"""Writing a cloud again, chunk by chunk, with a class and a confidence for every point."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Protocol

import numpy as np

from rail_bev_ros.io.cloud_stream import LAS_SUFFIXES, CloudStream, TableStream
from rail_bev_ros.io.writing.table import LabelledTable


class LabelledFile(Protocol):
    def label(self, records: np.ndarray, classes: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        """Output records; `classes` and `confidence` (in steps) are (N,) uint8. Safe on many threads."""

    def write(self, path: Path, chunks: Iterable[np.ndarray]) -> None:
        """Write all that `label` gave, in order."""


def labelled_name(path: Path, distinct: bool = False) -> str:
    """Formats with no room for a class become PLY, and COPC becomes plain LAZ.

    A `distinct` name shows what the input was, to tell it from another input's output.
    """
    if path.suffix.lower() not in (*LAS_SUFFIXES, ".pcd", ".ply"):
        return f"{path.name if distinct else path.stem}.ply"
    return re.sub(r"(?i)\.(copc)(?=\.la[sz]$)", r"_\1" if distinct else "", path.name)


def labelled_file(stream: CloudStream, class_names: Mapping[int, str]) -> LabelledFile:
    if isinstance(stream, TableStream):
        return LabelledTable(stream)
    from rail_bev_ros.io.writing.las import LabelledLas, LasStream

    assert isinstance(stream, LasStream)
    return LabelledLas(stream, class_names)
