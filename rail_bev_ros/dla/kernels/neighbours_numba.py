"""The CPU kernels of `neighbours`."""

from typing import Any

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

_PARENTS_PER_TASK = 64
_NONE = np.int32(2**31 - 1)


def descend(cells: Tensor, owner: Tensor, starts: Tensor, coarse: Tensor) -> Tensor:
    found = torch.empty((len(cells), coarse.shape[1]), dtype=torch.int32)
    _descend(cells.numpy(), starts.numpy(), coarse.numpy(), found.numpy())
    return found


def link(cells: Tensor, found: Tensor, grid_m: float, reach_m: float) -> tuple[Tensor, Tensor]:
    neighbours, offsets = torch.empty_like(found), torch.empty((*found.shape, 4))
    _link(cells.numpy(), found.numpy(), 1 / grid_m, reach_m, neighbours.numpy(), offsets.numpy())
    return neighbours, offsets


@njit(cache=True, fastmath=True, nogil=True)
def _descend_parents(
    cells: np.ndarray, starts: np.ndarray, coarse: np.ndarray, found: np.ndarray, first: Any, last: Any
) -> None:
    count = coarse.shape[1]
    index, keys = np.empty(8 * count + 32, np.int32), np.empty(8 * count + 32, np.int32)
    xyz, squared = np.zeros((3, len(keys)), np.float32), np.empty(len(keys), np.float32)
    bits = squared.view(np.int32)
    for parent in range(first, last):
        # Siblings share their candidates, so these are gathered once.
        size = 0
        for uncle in coarse[parent]:
            if uncle >= 0:
                for cell in range(starts[uncle], starts[uncle + 1]):
                    index[size] = cell
                    xyz[0, size], xyz[1, size], xyz[2, size] = cells[cell, 0], cells[cell, 1], cells[cell, 2]
                    size += 1
        padded = (size + 31) // 32 * 32
        for cell in range(starts[parent], starts[parent + 1]):
            x, y, z = cells[cell, 0], cells[cell, 1], cells[cell, 2]
            for slot in range(padded):
                squared[slot] = (xyz[0, slot] - x) ** 2 + (xyz[1, slot] - y) ** 2 + (xyz[2, slot] - z) ** 2
            # Positive floats order as their bits do; the slot in the low bits makes every key distinct.
            for slot in range(padded):
                keys[slot] = bits[slot] & ~511 | slot if slot < size else _NONE
            found[cell] = -1
            floor = np.int32(0)
            for rank in range(min(count, size)):
                # Keys already taken wrap round to large unsigned values, so the loop has no branch.
                gap = np.uint32(_NONE)
                for slot in range(padded):
                    gap = min(gap, np.uint32(keys[slot] - floor))
                found[cell, rank] = index[(floor + gap) & 511]
                floor = np.int32(floor + gap + 1)


@njit(cache=True, parallel=True, nogil=True)
def _descend(cells: np.ndarray, starts: np.ndarray, coarse: np.ndarray, found: np.ndarray) -> None:
    for task in prange(len(coarse) // _PARENTS_PER_TASK + 1):
        first = np.int64(task) * _PARENTS_PER_TASK
        _descend_parents(cells, starts, coarse, found, first, min(first + _PARENTS_PER_TASK, len(coarse)))


@njit(cache=True, parallel=True, fastmath=True, nogil=True)
def _link(
    cells: np.ndarray,
    found: np.ndarray,
    scale: float,
    reach_m: float,
    neighbours: np.ndarray,
    offsets: np.ndarray,
) -> None:
    for cell in prange(len(cells)):
        for rank in range(found.shape[1]):
            other = found[cell, rank]
            x, y = cells[cell, 0] - cells[other, 0], cells[cell, 1] - cells[other, 1]
            z, shade = cells[cell, 2] - cells[other, 2], cells[cell, 3] - cells[other, 3]
            near = other >= 0 and x * x + y * y + z * z <= reach_m * reach_m
            neighbours[cell, rank] = other if near else np.int32(cell)
            offsets[cell, rank, 0] = x * scale * near
            offsets[cell, rank, 1] = y * scale * near
            offsets[cell, rank, 2] = z * scale * near
            offsets[cell, rank, 3] = shade * near
