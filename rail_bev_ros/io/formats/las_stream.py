"""LAS and LAZ files, a chunk of raw records at a time."""

from collections.abc import Iterator
from pathlib import Path

import laspy
import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.crs import las_georeference
from rail_bev_ros.io.faults import blame

_Layer = laspy.DecompressionSelection
GEOMETRY_LAYERS = _Layer.XY_RETURNS_CHANNEL | _Layer.Z | _Layer.INTENSITY
EXPECTED = "a whole LAS file (truncated or damaged)"


class LasStream:
    """A LAS or LAZ file whose header has been checked."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with blame(path, EXPECTED), laspy.open(path) as reader:
            self.header = header = reader.header
        self.count = header.point_count
        self.names = header.point_format.dtype().names
        stored = (path.stat().st_size - header.offset_to_point_data) // header.point_format.size
        if not header.are_points_compressed and stored < self.count:
            raise InputError(f"{path}: truncated: holds {max(stored, 0):,} of {self.count:,} points")
        self.georeference = las_georeference(path, header)

    def chunks(self, size: int, geometry_only: bool = False) -> Iterator[np.ndarray]:
        """Raw records. With `geometry_only`, all but position and intensity may be left undecoded."""
        layers = GEOMETRY_LAYERS if geometry_only else _Layer.all()
        with (
            blame(self.path, EXPECTED),
            laspy.open(self.path, read_evlrs=False, decompression_selection=layers) as reader,
        ):
            for start in range(0, self.count, size):
                if not self.header.are_points_compressed:
                    yield reader.read_points(size).array
                    continue
                # laspy would first zero the buffer, on one core: as long as 16 take to decompress it.
                records = np.empty(min(size, self.count - start), self.header.point_format.dtype())
                reader.point_source.decompressor.decompress_many(records.view(np.uint8))
                yield records

    def geometry(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Coordinates (N, 3) in the file's units, and intensity (N,)."""
        integers = np.lib.stride_tricks.as_strided(records["X"], (len(records), 3), (records.strides[0], 4))
        xyz = integers * self.header.scales
        xyz += self.header.offsets
        return xyz, records["intensity"]
