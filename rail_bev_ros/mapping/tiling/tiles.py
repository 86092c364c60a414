"""Cutting a cloud into tiles that fit in memory, each with a border of context from it and its neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from rail_bev_ros.dla.intensity import NO_INTENSITY, normalise
from rail_bev_ros.mapping.tiling.cells import CELL_M, CellStore

CORE_SHARE = 0.75  # of a tile's points; the rest is left for its border
MAX_SIDE_M = 400.0  # float32 resolves 0.03 mm at this distance from the tile's origin
# Two clouds are views of the same ground, not adjoining pieces of it, if either has this share in the other.
SAME_GROUND_SHARE = 0.3
_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True, eq=False)
class Tile:
    """Every `stride`-th point of `runs`, from `phase`. A stride above 1 splits one overfull cell."""

    store: CellStore
    runs: np.ndarray
    stride: int = 1
    phase: int = 0

    @property
    def box(self) -> tuple[np.ndarray, np.ndarray]:
        """The plan corners, in metres."""
        cells, anchor = self.runs[:, :2], self.store.anchor[:2]
        return anchor + cells.min(axis=0) * CELL_M, anchor + (cells.max(axis=0) + 1) * CELL_M

    @property
    def count(self) -> float:
        return self.runs[:, 3].sum() / self.stride

    def origin(self, align_m: float = CELL_M) -> np.ndarray:
        """A point (3,) near the middle, on the cloud's `align_m` lattice so that tiles share their voxels."""
        middle = (self.runs[:, :2].min(axis=0) + self.runs[:, :2].max(axis=0)) // 2 * CELL_M
        return self.store.anchor + np.append(np.round(middle / align_m) * align_m, 0.0)


def cut_tiles(store: CellStore, max_points: int, max_side_m: float = MAX_SIDE_M) -> Iterator[Tile]:
    """Halve the cloud along its longer side until every part is small enough, in near-equal parts."""
    pending = [store.runs] if len(store.runs) else []
    while pending:
        runs = pending.pop()
        sides = np.ptp(runs[:, :2], axis=0) + 1
        parts = -(-int(runs[:, 3].sum()) // max_points)
        if sides.max() == 1 or (parts == 1 and sides.max() * CELL_M <= max_side_m):
            yield from (Tile(store, runs, parts, phase) for phase in range(parts))
            continue
        along = runs[:, sides.argmax()]
        if parts == 1:
            cut = (along.min() + along.max()) // 2
        else:
            order = np.argsort(along, kind="stable")
            filled = runs[order, 3].cumsum()
            cut = min(
                along[order[np.searchsorted(filled, filled[-1] * (parts // 2) / parts)]], along.max() - 1
            )
        pending += [runs[along > cut], runs[along <= cut]]


def find_neighbours(stores: Sequence[CellStore], context_m: float) -> list[list[CellStore]]:
    """For each cloud, the clouds that adjoin it in the same CRS.

    Scans in a sensor's frame, or two surveys of one place, lie on top of each other and are kept apart.
    """
    neighbours: list[list[CellStore]] = [[] for _ in stores]
    placed = [index for index, store in enumerate(stores) if len(store.runs)]
    if len(placed) < 2:
        return neighbours
    samples = [stores[index].sample for index in placed]
    low = np.array([stores[index].corners.min(axis=0) for index in placed])
    high = np.array([stores[index].corners.max(axis=0) for index in placed]) + CELL_M
    outlines = np.array([_outline(sample) for sample in samples])
    shapely.prepare(outlines)

    def share(inner: int, outer: int) -> float:
        return shapely.intersects_xy(outlines[outer], samples[inner]).mean()

    for a, store in enumerate(stores[index] for index in placed):
        near = np.flatnonzero(((low[:a] < high[a] + context_m) & (high[:a] > low[a] - context_m)).all(axis=1))
        # Settles a folder of thousands of scans without comparing each pair's points.
        apart = ~shapely.intersects_xy(outlines[near], *np.median(samples[a], axis=0))
        for b in near[apart].tolist():
            other = stores[placed[b]]
            if other.frame is store.frame and max(share(a, b), share(b, a)) < SAME_GROUND_SHARE:
                neighbours[placed[a]].append(other)
                neighbours[placed[b]].append(store)
    return neighbours


def _outline(sample: np.ndarray) -> shapely.Geometry:
    """The convex hull of points (N, 2), less the farthest in each direction, which may be outliers."""
    reach = sample @ _DIRECTIONS
    inliers = (reach <= np.quantile(reach, 0.995, axis=0)).all(axis=1)
    return shapely.convex_hull(shapely.multipoints(sample[inliers]))


def read_with_context(
    tile: Tile, neighbours: Sequence[CellStore], context_m: float, align_m: float, max_points: int
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """The network's input, the tile's own points first: xyz, intensity in 0..1, and their places."""
    store, origin = tile.store, tile.origin(align_m)
    xyz, raw, places = store.read(tile.runs, origin, tile.stride, tile.phase)
    low, high = tile.box
    borders = {other: other.runs_within(low - context_m, high + context_m) for other in (store, *neighbours)}
    borders[store] = borders[store][~np.isin(borders[store][:, 2], tile.runs[:, 2])]
    parts = [(xyz, normalise(raw, store.intensity_limits))]
    strides = _thinning(list(borders.values()), max_points - len(xyz))
    for (other, runs), stride in zip(borders.items(), strides, strict=True):
        if len(runs):
            xyz, raw, _ = other.read(runs, origin, stride)
            parts.append((xyz, normalise(raw, other.intensity_limits)))
    xyz = np.concatenate([points for points, _ in parts])
    if store.intensity_limits is None:
        return xyz, None, places
    values = [
        np.full(len(points), NO_INTENSITY, np.float32) if known is None else known for points, known in parts
    ]
    return xyz, np.concatenate(values), places


def _thinning(borders: list[np.ndarray], budget: int) -> list[np.ndarray]:
    """A stride for each run, so that the borders fit the budget; only the fullest cells are thinned."""
    totals, cell_of_run = [], []
    for runs in borders:
        cell_of_run.append(np.unique(runs[:, 0] << 32 | runs[:, 1] & 0xFFFFFFFF, return_inverse=True)[1])
        totals.append(np.bincount(cell_of_run[-1], runs[:, 3]))
    counts = np.sort(np.concatenate(totals))
    if counts.sum() <= budget:
        return [np.ones(len(runs), np.int64) for runs in borders]
    # The most that a cell may hold if all emptier cells are kept whole.
    caps = (budget - (counts.cumsum() - counts)) / np.arange(len(counts), 0, -1)
    cap = max(caps[np.argmax(caps < counts)], 1)
    return [
        np.ceil(total / cap).astype(np.int64)[cell] for total, cell in zip(totals, cell_of_run, strict=True)
    ]
