"""A point cloud with all of its fields, and reading one from a file of any supported format."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.formats import kitti, las, npy, pcd, ply, text
from rail_bev_ros.io.formats.columns import INTENSITY_NAMES
from rail_bev_ros.io.limits import MAX_FILE_POINTS

TIME_NAMES = ("t", "time", "timestamp", "time_stamp", "offset_time", "time_offset", "gps_time")
LONGEST_SWEEP_S = 1.0

READERS = {
    ".pcd": pcd.read_pcd,
    ".ply": ply.read_ply,
    ".las": las.read_las,
    ".laz": las.read_las,
    ".bin": kitti.read_kitti,
    ".npy": npy.read_npy,
    **dict.fromkeys((".txt", ".xyz", ".csv", ".tsv", ".pts", ".asc"), text.read_text),
}
CLOUD_SUFFIXES = tuple(READERS)


@dataclass(frozen=True, eq=False)
class Cloud:
    """`fields` is a structured array (N,) of every point as it was stored, non-finite ones too.

    This is the one type that readers give. The package's other point types hold a part of it for one job.

    `fields` may be a read-only view of a message or a file, with padding in it. `metadata` is what
    a writer needs to give the file back; each format's reader lists its keys. Only messages have a `stamp`.
    """

    fields: np.ndarray
    metadata: dict[str, Any] = field(default_factory=dict)
    stamp: float | None = None
    frame_id: str = ""

    def __post_init__(self) -> None:
        for axis in "xyz":
            name = self.field_name(axis)
            if name is None or self.fields.dtype[name].kind not in "fiu":
                names = ", ".join(self.fields.dtype.names or ())
                raise InputError(f"no numeric {axis} among the fields {names[:200]!r}")

    def __len__(self) -> int:
        return len(self.fields)

    def field_name(self, *candidates: str) -> str | None:
        """The stored spelling of the first candidate that is a field."""
        names = {name.lower().removeprefix("scalar_"): name for name in (self.fields.dtype.names or ())[::-1]}
        return next((names[candidate] for candidate in candidates if candidate in names), None)

    def column(self, *candidates: str) -> np.ndarray | None:
        """The first candidate that is a field, (N,) in native byte order; a view where it can be."""
        name = self.field_name(*candidates)
        if name is None or self.fields.dtype[name].base.kind not in "fiu":
            return None
        values = self.fields[name]
        values = values[:, 0] if values.ndim > 1 else values
        return values.astype(values.dtype.newbyteorder("="), copy=False)

    @cached_property
    def xyz_view(self) -> np.ndarray:
        """Coordinates (N, 3), float32 or float64 as stored: no copy where they lie side by side."""
        x, y, z = axes = [self.fields[self.field_name(axis) or axis] for axis in "xyz"]
        steps = np.diff([axis.__array_interface__["data"][0] for axis in axes])
        if x.dtype == y.dtype == z.dtype and x.dtype in (np.float32, np.float64) and steps[0] == steps[1] > 0:
            return np.lib.stride_tricks.as_strided(x, (len(x), 3), (x.strides[0], steps[0]), writeable=False)
        return np.stack(axes, axis=1, dtype=np.result_type(np.float32, x.dtype, y.dtype, z.dtype))

    @cached_property
    def xyz(self) -> np.ndarray:
        """Coordinates (N, 3) as contiguous float64."""
        return np.array(self.xyz_view, np.float64, order="C")

    @cached_property
    def intensity(self) -> np.ndarray | None:
        """Intensity (N,) as float32, on the sensor's own scale."""
        values = self.column(*INTENSITY_NAMES)
        return None if values is None else values.astype(np.float32, copy=False)

    @cached_property
    def times(self) -> np.ndarray | None:
        """When each point was measured, (N,) float64 seconds: absolute or from the stamp, as stored.

        Drivers write seconds, milli-, micro- or nanoseconds under the same names, so the unit is taken to be
        the one in which the sweep lasts a plausible time. None if the points all share one time.
        """
        values = self.column(*TIME_NAMES)
        if values is None:
            return None
        if self.field_name(*TIME_NAMES) == self.field_name("gps_time"):
            return values.astype(np.float64)
        sample = values[:: len(values) // 1000 + 1].astype(np.float64)
        sample = sample[np.isfinite(sample) & (sample != 0)]  # Missing returns carry a time of zero.
        span = np.ptp(sample) if len(sample) else 0.0
        unit_s = next((unit for unit in (1.0, 1e-3, 1e-6, 1e-9) if 0 < span * unit <= LONGEST_SWEEP_S), None)
        return None if unit_s is None else np.multiply(values, unit_s, dtype=np.float64)


def read_cloud(path: Path, max_points: int = MAX_FILE_POINTS) -> Cloud:
    """Read a PCD, PLY, LAS, LAZ, KITTI `.bin`, `.npy` or text cloud."""
    path = Path(path)
    suffix = path.suffix.lower()
    with blame(path, f"a readable {suffix} cloud"):
        size = path.stat().st_size
        if suffix not in READERS:
            raise InputError(f"not a point cloud file; expected one of {' '.join(CLOUD_SUFFIXES)}")
        if size == 0:
            raise InputError("the file is empty")
        return Cloud(*READERS[suffix](path, max_points))


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts `scan_2` before `scan_10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.name))]


def cloud_files(folder: Path) -> list[Path]:
    """The clouds directly in a folder, in natural order.

    Text files beside clouds of another format are notes, stamps or poses, and are left out.
    """
    files = [path for path in folder.iterdir() if path.suffix.lower() in READERS and path.name[0] != "."]
    if any(READERS[path.suffix.lower()] is not text.read_text for path in files):
        files = [path for path in files if path.suffix.lower() != ".txt"]
    return sorted(files, key=natural_order)
