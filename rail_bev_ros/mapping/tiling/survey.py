"""Clouds with their labels on disk, read back by tile or along a line."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from rail_bev_ros.mapping.tiling.cells import CELL_M, CellStore
from rail_bev_ros.mapping.tiling.tiles import Tile, cut_tiles

READ_POINTS = 3_000_000
READ_SIDE_M = 110.0


@dataclass(frozen=True, eq=False)
class LabelledStore:
    """A cloud and its labels on disk: `file` holds `label_tile`'s two bytes for each record of `store`."""

    store: CellStore
    file: Path

    def labels(self, writable: bool = False) -> np.ndarray:
        """(N,) uint16, the class in the low byte. Drop it soon: what it touches counts as memory."""
        return np.asarray(np.memmap(self.file, "<u2", "r+" if writable else "r"))

    def reserve(self) -> None:
        """Write the file out in full, since a full disk would kill a process that writes through a map."""
        with self.file.open("ab") as file:
            while (missing := 2 * self.store.stream.count - file.tell()) > 0:
                file.write(bytes(min(missing, 1 << 24)))

    def chunk(self, start: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Class and confidence steps, each (count,) uint8, for one chunk of the input in its own order."""
        labels = np.empty(count, "<u2")
        labels[self.store.order(start, count)] = np.fromfile(self.file, "<u2", count, offset=2 * start)
        return labels.astype(np.uint8), (np.maximum(labels >> 8, 1) - 1).astype(np.uint8)

    def read(
        self, runs: np.ndarray, origin: np.ndarray, stride: int, phase: int
    ) -> tuple[np.ndarray, np.ndarray]:
        xyz, _, places = self.store.read(runs, origin, stride, phase)
        return xyz, self.labels()[places].astype(np.uint8)


class Survey:
    """Labelled clouds of one CRS. Positions given to and by it are metres about `origin`."""

    def __init__(self, clouds: list[LabelledStore]) -> None:
        self.clouds = [cloud for cloud in clouds if len(cloud.store.runs)]
        self.origin = self.clouds[0].store.anchor if self.clouds else np.zeros(3)
        self.count = sum(cloud.store.stream.count for cloud in self.clouds)
        boxes = [Tile(cloud.store, cloud.store.runs).box for cloud in self.clouds]
        self._low, self._high = np.reshape(boxes, (-1, 2, 2)).transpose(1, 0, 2)

    def tiles(self, stride: int = 1) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Every `stride`-th point, once: a tile's centre (3,), float32 points about it, and their classes."""
        for cloud in self.clouds:
            for tile in cut_tiles(cloud.store, READ_POINTS, READ_SIDE_M):
                centre = tile.origin()
                xyz, classes = cloud.read(tile.runs, centre, tile.stride * stride, tile.phase)
                yield (centre - self.origin).round(4), xyz, classes

    def near(self, line: np.ndarray, reach_m: float, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Float32 points about `centre`, and their classes: at least all within `reach_m` of `line` in plan.

        `line` (N, 3) has a vertex every metre or less. Past `READ_POINTS` the points are thinned evenly.
        """
        plan = line[:, :2] + self.origin[:2]
        low, high = plan.min(axis=0) - reach_m, plan.max(axis=0) + reach_m
        tree, found = cKDTree(plan), []
        for index in np.flatnonzero((self._low < high).all(axis=1) & (self._high > low).all(axis=1)):
            cloud = self.clouds[index]
            runs = cloud.store.runs_within(low, high)
            distance, _ = tree.query(cloud.store.anchor[:2] + (runs[:, :2] + 0.5) * CELL_M)
            found.append((cloud, runs[distance < reach_m + 0.75 * CELL_M]))
        stride = int(sum(runs[:, 3].sum() for _, runs in found)) // READ_POINTS + 1
        parts = [cloud.read(runs, self.origin + centre, stride, 0) for cloud, runs in found]
        parts.append((np.empty((0, 3), np.float32), np.empty(0, np.uint8)))
        return np.concatenate([xyz for xyz, _ in parts]), np.concatenate([classes for _, classes in parts])
