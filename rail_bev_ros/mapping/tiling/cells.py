"""A cloud on disk, sorted into square cells, so that any area of it can be read in bounded memory.

Cells count from an anchor that is one of the cloud's own coordinates, and positions are rounded to
0.1 mm about it. Nothing downstream can therefore depend on where on Earth the cloud lies.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numba
import numpy as np

from rail_bev_ros.dla.intensity import robust_limits
from rail_bev_ros.errors import InputError
from rail_bev_ros.io.cloud_stream import CloudStream
from rail_bev_ros.io.crs import Georeference, MetricFrame
from rail_bev_ros.io.units import REACH_M, check_survey_units, within_reach
from rail_bev_ros.mapping.tiling.jobs import in_background

CELL_M = 5.12
STEPS_PER_M = 10_000
CELL_STEPS = round(CELL_M * STEPS_PER_M)
SAMPLE_POINTS = 200_000
# x and y count steps from the cell's corner, z is metres from the anchor, `order` the place in the chunk.
POINT = np.dtype([("x", "u2"), ("y", "u2"), ("z", "f4"), ("intensity", "f4"), ("order", "u4")])
_NOWHERE = np.iinfo(np.int64).max
_BIAS = 1 << 30


@dataclass(eq=False)
class CellStore:
    """One input, as a file of `POINT` records: chunk after chunk, each sorted by cell.

    Unlike a `Cloud` it stays on disk, in metres, and holds only position and intensity.

    `runs` (R, 4) holds the cell's column and row, and the start and length, of each stretch of records.
    Non-finite points end their chunk and lie in no run. `sample` (S, 2) is a few plan positions in metres.
    """

    stream: CloudStream
    frame: MetricFrame
    anchor: np.ndarray
    file: Path
    runs: np.ndarray
    intensity_limits: tuple[float, float] | None
    sample: np.ndarray

    def __post_init__(self) -> None:
        self.corners = self.anchor[:2] + self.runs[:, :2] * CELL_M

    def runs_within(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The runs whose cells reach into a plan box, in metres."""
        x, y = self.corners.T
        # The slack keeps a box that ends on a cell's edge from depending on rounding.
        low, high = low - CELL_M + 1e-5, high - 1e-5
        return self.runs[(x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1])]

    def read(
        self, runs: np.ndarray, origin: np.ndarray, stride: np.ndarray | int = 1, phase: int = 0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every `stride`-th point: float32 metres about `origin`, raw intensity, and place in the file."""
        strides = np.broadcast_to(stride, len(runs)).astype(np.int64)
        first = runs[:, 2] + (phase - runs[:, 2]) % strides
        counts = np.maximum(0, -((first - runs[:, 2] - runs[:, 3]) // strides))
        total = counts.sum()
        xyz, intensity = np.empty((total, 3), np.float32), np.empty(total, np.float32)
        places = np.empty(total, np.int64)
        shift = np.rint((self.anchor - origin) * STEPS_PER_M)
        # Mapped anew for each read, so that pages once read do not add up in this process's memory.
        points = np.asarray(np.memmap(self.file, POINT, "r"))
        _gather(points, np.column_stack([runs[:, :2], first, counts, strides]), shift, xyz, intensity, places)
        return xyz, intensity, places

    def order(self, start: int, count: int) -> np.ndarray:
        """For the chunk that starts at point `start`: each stored record's place in that chunk."""
        return np.fromfile(self.file, POINT, count, offset=start * POINT.itemsize)["order"]


def sort_into_cells(
    stream: CloudStream,
    file: Path,
    chunk_points: int,
    frames: dict[Georeference, MetricFrame],
    advance: Callable[[int], None],
) -> CellStore:
    """Read `stream` once. Clouds with one georeference share one metric frame, kept in `frames`."""
    chunks = enumerate(stream.chunks(chunk_points, geometry_only=True))
    head = []
    for index, records in chunks:
        head.append((index, records))
        xyz = stream.geometry(records[:: len(records) // SAMPLE_POINTS + 1])[0]
        xyz = within_reach(stream.path, xyz)
        if len(xyz):
            break
    else:
        xyz = np.zeros((1, 3))
    middle = np.quantile(xyz, 0.5, axis=0, method="lower")
    if stream.georeference.crs is None:
        check_survey_units(stream.path, MetricFrame(stream.georeference).to_metres(xyz))
    known = next((frame for source, frame in frames.items() if source == stream.georeference), None)
    frame = known or frames.setdefault(
        stream.georeference, stream.georeference.metric_frame(stream.path, middle)
    )
    anchor = frame.to_metres(middle[None])[0]
    file.touch()

    def store(chunk: tuple[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        index, records = chunk
        xyz, intensity = stream.geometry(records)
        xyz = np.ascontiguousarray(frame.to_metres(xyz), np.float64)
        intensity = np.zeros(len(xyz), np.float32) if intensity is None else intensity.astype(np.float32)
        points, runs = _sort_chunk(xyz, intensity, anchor)
        runs[:, 2] += index * chunk_points
        with file.open("r+b") as output:
            output.seek(index * chunk_points * POINT.itemsize)
            output.write(points.data)
        finite = points["order"][: runs[:, 3].sum()]
        quota = 1 + SAMPLE_POINTS * len(xyz) // stream.count
        if len(finite) > quota:  # at random: a fixed stride can pick a single laser of a spinning sensor
            finite = finite[np.random.default_rng(index).integers(len(finite), size=quota)]
        return runs, intensity[finite], xyz[finite, :2], len(xyz)

    parts, read = [[np.empty((0, 4), np.int64), np.empty(0), np.empty((0, 2))]], 0
    for *part, count in in_background(store, chain(head, chunks), ahead=3):
        parts.append(part)
        read += count
        advance(count)
    if read != stream.count:
        raise InputError(f"{stream.path}: truncated: holds {read:,} of {stream.count:,} points")
    runs, intensity, plan = map(np.concatenate, zip(*parts, strict=True))
    limits = robust_limits(intensity)
    return CellStore(stream, frame, anchor, file, runs, limits, plan[:: len(plan) // 2000 + 1].copy())


def _sort_chunk(xyz: np.ndarray, intensity: np.ndarray, anchor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    keys = np.empty(len(xyz), np.int64)
    cells = np.unique(_cell_keys(xyz, anchor, keys))
    points, counts = np.empty(len(xyz), POINT), np.zeros(len(cells), np.int64)
    _counting_sort(xyz, intensity, anchor, keys, cells, counts, points)
    runs = np.column_stack(
        [(cells >> 32) - _BIAS, (cells & 0xFFFFFFFF) - _BIAS, counts.cumsum() - counts, counts]
    )
    return points, runs[cells != _NOWHERE]


@numba.njit(cache=True, nogil=True, inline="always")
def _steps(metres: float) -> int:
    return int(np.rint(metres * STEPS_PER_M))


@numba.njit(cache=True, nogil=True)
def _cell_keys(xyz: np.ndarray, anchor: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Fill `keys` with each point's cell, and return them without most of their repeats."""
    recent = np.full(1024, -1, np.int64)
    seen, count = np.empty(len(xyz), np.int64), 0
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0] - anchor[0], xyz[i, 1] - anchor[1], xyz[i, 2] - anchor[2]
        key = _NOWHERE
        if abs(x) < REACH_M and abs(y) < REACH_M and abs(z) < REACH_M:
            key = (_steps(x) // CELL_STEPS + _BIAS) << 32 | (_steps(y) // CELL_STEPS + _BIAS)
        keys[i] = key
        if recent[key % 1021] != key:
            recent[key % 1021] = seen[count] = key
            count += 1
    return seen[:count]


@numba.njit(cache=True, nogil=True)
def _counting_sort(
    xyz: np.ndarray,
    intensity: np.ndarray,
    anchor: np.ndarray,
    keys: np.ndarray,
    cells: np.ndarray,
    counts: np.ndarray,
    points: np.ndarray,
) -> None:
    recent = np.zeros(1024, np.int64)
    for i in range(len(keys)):
        slot = keys[i] % 1021
        if cells[recent[slot]] != keys[i]:
            recent[slot] = np.searchsorted(cells, keys[i])
        keys[i] = recent[slot]
        counts[keys[i]] += 1
    free = np.cumsum(counts) - counts
    for i in range(len(keys)):
        point = points[free[keys[i]]]
        free[keys[i]] += 1
        point["order"], point["intensity"] = i, intensity[i]
        if cells[keys[i]] != _NOWHERE:
            point["x"] = _steps(xyz[i, 0] - anchor[0]) % CELL_STEPS
            point["y"] = _steps(xyz[i, 1] - anchor[1]) % CELL_STEPS
            point["z"] = _steps(xyz[i, 2] - anchor[2]) / STEPS_PER_M


@numba.njit(cache=True, nogil=True)
def _gather(
    points: np.ndarray,
    reads: np.ndarray,
    shift: np.ndarray,
    xyz: np.ndarray,
    intensity: np.ndarray,
    places: np.ndarray,
) -> None:
    """`reads` (R, 5): cell column and row, first record, count, stride. `shift` is in steps."""
    n = 0
    for r in range(len(reads)):
        x, y = reads[r, 0] * CELL_STEPS + shift[0], reads[r, 1] * CELL_STEPS + shift[1]
        for k in range(reads[r, 3]):
            places[n] = reads[r, 2] + k * reads[r, 4]
            point = points[places[n]]
            xyz[n, 0] = (x + point["x"]) * (1 / STEPS_PER_M)
            xyz[n, 1] = (y + point["y"]) * (1 / STEPS_PER_M)
            xyz[n, 2] = point["z"] + shift[2] * (1 / STEPS_PER_M)
            intensity[n] = point["intensity"]
            n += 1
