"""The GPU kernels of `neighbours`. Point counts are never specialised on, so each compiles once."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_CELLS = 8
_EDGES = 512


def descend(cells: Tensor, owner: Tensor, starts: Tensor, coarse: Tensor) -> Tensor:
    size, count = len(cells), coarse.shape[1]
    found = coarse.new_empty((size, count))
    with torch.cuda.device_of(cells):
        _descend[(triton.cdiv(size, _CELLS),)](
            cells, owner, starts, coarse, found, size, count, triton.next_power_of_2(8 * count), _CELLS
        )
    return found


def link(cells: Tensor, found: Tensor, grid_m: float, reach_m: float) -> tuple[Tensor, Tensor]:
    neighbours, offsets = torch.empty_like(found), cells.new_empty((*found.shape, 4))
    with torch.cuda.device_of(cells):
        _link[(triton.cdiv(found.numel(), _EDGES),)](
            cells, found, neighbours, offsets, 1 / grid_m, reach_m, len(cells), found.shape[1], _EDGES
        )
    return neighbours, offsets


@triton.jit(do_not_specialize=["size"])
def _descend(
    cells: tl.tensor,
    owner: tl.tensor,
    starts: tl.tensor,
    coarse: tl.tensor,
    found: tl.tensor,
    size: tl.tensor,
    K: tl.constexpr,
    SLOTS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    # Rows past the end repeat the last cell, which saves masking every load.
    row = tl.minimum(tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), size - 1)[:, None]
    slot = tl.arange(0, SLOTS)[None, :]
    parent = tl.load(owner + row)
    uncle = tl.load(coarse + parent * K + slot // 8, mask=slot < 8 * K, other=-1)
    other = tl.load(starts + uncle, mask=uncle >= 0, other=0) + slot % 8
    real = other < tl.load(starts + uncle + 1, mask=uncle >= 0, other=0)
    squared = tl.zeros((ROWS, SLOTS), tl.float32)
    for axis in tl.static_range(3):
        step = tl.load(cells + other * 4 + axis, mask=real, other=0.0) - tl.load(cells + row * 4 + axis)
        squared += step * step
    # Positive floats order as their bits do; the slot in the low bits makes every key distinct.
    keys = tl.where(real, (squared.to(tl.int32, bitcast=True) & -512) | slot, 0x7FFFFFFF)
    ranks = tl.full((ROWS, SLOTS), K, tl.int32)
    for rank in range(K):
        taken = keys == tl.min(keys, axis=1)[:, None]
        ranks = tl.where(taken & (keys != 0x7FFFFFFF), rank, ranks)
        keys = tl.where(taken, 0x7FFFFFFF, keys)
    tl.store(found + row * K + ranks, other.to(tl.int32), mask=ranks < K)
    lacking = (slot >= tl.sum(real.to(tl.int32), axis=1)[:, None]) & (slot < K)
    tl.store(found + row * K + slot, tl.full((ROWS, SLOTS), -1, tl.int32), mask=lacking)


@triton.jit(do_not_specialize=["size"])
def _link(
    cells: tl.tensor,
    found: tl.tensor,
    neighbours: tl.tensor,
    offsets: tl.tensor,
    scale: tl.tensor,
    reach_m: tl.tensor,
    size: tl.tensor,
    K: tl.constexpr,
    EDGES: tl.constexpr,
) -> None:
    edge = tl.minimum(tl.program_id(0).to(tl.int64) * EDGES + tl.arange(0, EDGES), size.to(tl.int64) * K - 1)
    cell, axis = edge // K, tl.arange(0, 4)[None, :]
    other = tl.load(found + edge)
    other = tl.where(other < 0, cell, other)
    step = tl.load(cells + cell[:, None] * 4 + axis) - tl.load(cells + other[:, None] * 4 + axis)
    near = tl.sum(tl.where(axis < 3, step * step, 0.0), axis=1) <= reach_m * reach_m
    tl.store(neighbours + edge, tl.where(near, other, cell).to(tl.int32))
    step = tl.where(axis < 3, step * scale, step)
    tl.store(offsets + edge[:, None] * 4 + axis, tl.where(near[:, None], step, 0.0))
