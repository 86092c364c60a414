"""Neighbour search down an octree.

A cell's K nearest are sought among the children of its parent's K nearest. That is at most 8 K candidates
whatever the density, needs no radius or hash table, and misses only a few of the farthest true neighbours.
"""

from dataclasses import dataclass
from types import ModuleType

import torch
from torch import Tensor

# A farther neighbour says little about a cell, and would tie a tile to points beyond its halo.
REACH_CELLS = 24
REACH_M = 10.0


@dataclass(frozen=True, eq=False)
class Octave:
    """Cell i of `points` (N, 4) holds members `starts[i]` to `starts[i + 1]`; `owner` (M,) inverts that."""

    points: Tensor
    starts: Tensor
    owner: Tensor


def nearest_neighbours(octaves: list[Octave], count: int) -> list[Tensor]:
    """For each octave, (N, count) int32 cells, nearest first, padded with -1.

    The last octave has one cell per cloud.
    """
    top = octaves[-1].points
    found = [torch.full((len(top), count), -1, dtype=torch.int32, device=top.device)]
    found[0][:, 0] = torch.arange(len(top), device=top.device)
    for fine, coarse in zip(octaves[-2::-1], octaves[:0:-1], strict=True):
        found.append(_kernels(top).descend(fine.points, coarse.owner, coarse.starts, found[-1]))
    return found[::-1]


def link(cells: Tensor, found: Tensor, grid_m: float) -> tuple[Tensor, Tensor]:
    """Neighbours (N, K) and offsets (N, K, 4). A cell stands in for any that is missing or out of reach."""
    reach_m = max(min(REACH_CELLS * grid_m, REACH_M), 3 * grid_m)
    return _kernels(cells).link(cells, found, grid_m, reach_m)


def _kernels(like: Tensor) -> ModuleType:
    if like.is_cuda:
        from rail_bev_ros.dla.kernels import neighbours_triton

        return neighbours_triton
    from rail_bev_ros.dla.kernels import neighbours_numba

    return neighbours_numba
