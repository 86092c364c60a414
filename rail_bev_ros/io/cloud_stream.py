"""Any cloud file as a stream of chunks, so that its size does not set the memory needed."""

import mmap
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from rail_bev_ros.io.clouds import READERS, Cloud, read_cloud
from rail_bev_ros.io.crs import Georeference
from rail_bev_ros.io.formats.text import read_text
from rail_bev_ros.io.limits import MAX_FILE_POINTS

LAS_SUFFIXES = (".las", ".laz")


class CloudStream(Protocol):
    """`count` records with the fields `names`."""

    path: Path
    count: int
    names: tuple[str, ...]
    georeference: Georeference

    def chunks(self, size: int, geometry_only: bool = False) -> Iterator[np.ndarray]:
        """Records, `size` at a time. With `geometry_only`, other fields may be left undecoded."""

    def geometry(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Coordinates (N, 3) as float64 in the file's units, and intensity (N,) on any scale."""


def open_cloud(path: Path) -> CloudStream:
    """Check a file's header; InputError names one that is unreadable."""
    if path.suffix.lower() not in LAS_SUFFIXES:
        return TableStream(path)
    from rail_bev_ros.io.formats.las_stream import LasStream

    return LasStream(path)


class TableStream:
    """Every format but LAS. Binary files are streamed; text and compressed PCD are decoded whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.georeference = Georeference()
        self._decoded: Cloud | None = None
        self._decoded = cloud = self.cloud()
        self.count, self.names = len(cloud), cloud.fields.dtype.names or ()

    def cloud(self) -> Cloud:
        text = READERS.get(self.path.suffix.lower()) is read_text
        return self._decoded or read_cloud(self.path, MAX_FILE_POINTS if text else sys.maxsize)

    def chunks(self, size: int, geometry_only: bool = False) -> Iterator[np.ndarray]:
        fields = self.cloud().fields
        self._decoded = None  # a batch must not hold every file that it has read
        for start in range(0, self.count, size):
            if start and _is_mapped(fields):
                fields = self.cloud().fields  # a new map lets go of the pages already read
            yield fields[start : start + size]

    def geometry(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        cloud = Cloud(records)
        return cloud.xyz, cloud.intensity


def _is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)
