"""Grid sampling: one sort along a Morton curve gives every stage's cells, parents and neighbours."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from rail_bev_ros.dla.kernels.neighbours import Octave, link, nearest_neighbours
from rail_bev_ros.dla.settings import NetworkSettings
from rail_bev_ros.errors import InputError

AXIS_BITS = 19
MAX_CLOUDS = 2 ** (63 - 3 * AXIS_BITS)
_GROUND_CELL_M = 2.56


class Stage(NamedTuple):
    """The N occupied cells of one grid. Their M members are the previous stage's cells, or the input points.

    `points` (N, 4): centroid in metres, and intensity. `cloud` (N,): which cloud of the batch.
    `neighbours` (N, K) int32: the nearest cells; a cell stands in for those that it lacks.
    `offsets` (N, K, 4): the cell minus each neighbour, xyz in cells, and intensity.
    `starts` (N + 1,): members are contiguous. `owner` (M,): each member's cell.
    `member_offsets` (M, 3): each member minus its cell, in cells.
    `originals` (N,): in a batch padded to a fixed size, the cell that each copies. Copies have no members.
    """

    points: Tensor
    cloud: Tensor
    neighbours: Tensor
    offsets: Tensor
    starts: Tensor
    owner: Tensor
    member_offsets: Tensor
    originals: Tensor | None = None

    def filled(self, values: Tensor) -> Tensor:
        """Values (N, ...) drawn from the members, with each padding cell given its original's."""
        return values if self.originals is None else values.index_select(0, self.originals)


class Pyramid(NamedTuple):
    """`order` sorts the input points into the first stage's members."""

    order: Tensor
    stages: list[Stage]

    def heights(self) -> list[Tensor]:
        """For each stage, (N,) metres above the lowest coarse cell in the same column."""
        top = self.stages[-1]
        column = torch.floor(top.points[:, :2] / _GROUND_CELL_M).long() % 2**AXIS_BITS
        keys, order = ((top.cloud << 2 * AXIS_BITS) + (column[:, 0] << AXIS_BITS) + column[:, 1]).sort()
        first, z = torch.searchsorted(keys, keys), top.points[order, 2]
        ground = torch.empty_like(z)
        ground[order] = z.scatter_reduce(0, first, z, "amin")[first]
        heights = []
        for stage in reversed(self.stages):
            heights.append(stage.points[:, 2] - ground)
            if stage is not self.stages[0]:
                ground = ground[stage.owner]
        return heights[::-1]


def build_pyramid(points: Tensor, settings: NetworkSettings, cloud: Tensor | None = None) -> Pyramid:
    """`points` (M, 4) float32 are finite xyz and intensity; `cloud` (M,) numbers the clouds of a batch."""
    keys, span = _morton_keys(points[:, :3], settings)
    keys, order = (keys if cloud is None else keys | cloud << 3 * AXIS_BITS).sort()
    members = points.index_select(0, order)
    octaves = _coarsen(members, keys, span, settings)
    found = nearest_neighbours(octaves, settings.neighbours)

    stages: list[Stage] = []
    clouds, below = keys >> 3 * AXIS_BITS, -1
    for grid_m, level in zip(settings.grids_m, settings.octaves, strict=True):
        owner, starts = octaves[below + 1].owner, octaves[below + 1].starts
        for skipped in octaves[below + 2 : level + 1]:
            owner, starts = skipped.owner[owner], starts[skipped.starts]
        cells, clouds = octaves[level].points, clouds[starts[:-1]]
        neighbours, offsets = link(cells, found[level], grid_m)
        inside = (members - cells.index_select(0, owner))[:, :3] / grid_m
        stages.append(Stage(cells, clouds, neighbours, offsets, starts, owner, inside))
        members, below = cells, level
    return Pyramid(order, stages)


@cache
def _spread_bits(device: torch.device) -> Tensor:
    """Every cell number with two zeros after each of its bits."""
    numbers = torch.arange(2**AXIS_BITS, device=device)
    return torch.stack([(numbers >> bit & 1) << 3 * bit for bit in range(AXIS_BITS)]).sum(0)


def _morton_keys(xyz: Tensor, settings: NetworkSettings) -> tuple[Tensor, Tensor]:
    """Keys (M,) and the cloud's extent in cells. Every stage's grid has a corner at the origin."""
    cells = torch.floor(xyz.T.contiguous() / settings.grids_m[0]).long()
    coarsest = settings.octaves[-1]
    cells -= cells.amin(1, keepdim=True) >> coarsest << coarsest
    x, y, z = _spread_bits(xyz.device)[cells.clamp(0, 2**AXIS_BITS - 1)]
    return x << 2 | y << 1 | z, cells.max()


def _coarsen(points: Tensor, keys: Tensor, span: Tensor, settings: NetworkSettings) -> list[Octave]:
    """Cells at each doubling of the finest grid, until every cloud is one cell."""
    device = keys.device
    # Where two successive keys first differ says in how many octaves the second point opens a new cell.
    opens = torch.bucketize(
        keys[1:] ^ keys[:-1], 1 << 3 * torch.arange(AXIS_BITS + 1, device=device), right=True
    )
    opens = torch.cat([opens.new_full((1,), AXIS_BITS + 1), opens])
    counts = torch.bincount(opens)
    # All sizes are read back at once, so the host need not wait for the device again.
    extent, _, *sizes = torch.cat([span[None], counts.flip(0).cumsum(0).flip(0)]).tolist()
    if extent >= 2**AXIS_BITS:
        limit_km = 2**AXIS_BITS * settings.grids_m[0] / 1000
        raise InputError(f"points lie over {limit_km:.0f} km apart, more than one tile can span")

    octaves = []
    for level in range(max(sizes.index(sizes[-1]), settings.octaves[-1]) + 1):
        owner = (opens > level).cumsum(0) - 1
        starts = torch.searchsorted(owner, torch.arange(sizes[level] + 1, device=device))
        points = torch.segment_reduce(points, "mean", offsets=starts, unsafe=True)
        opens = opens[starts[:-1]]
        octaves.append(Octave(points, starts, owner))
    return octaves
