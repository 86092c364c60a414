"""The GPU kernels of `pooling`. Point counts are never specialised on, so each compiles once per width."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from rail_bev_ros.dla.kernels.edges import GELU_LIMIT, GELU_SERIES, Edges

_LIMIT = tl.constexpr(GELU_LIMIT)
_P5, _P4, _P3, _P2, _P1, _P0 = map(tl.constexpr, GELU_SERIES)
# One 16-byte load per thread and neighbour.
_TILE = 1024
# The backward pass gathers per channel, so its tiles are small, and a program sums over several.
_BACKWARD_TILE, _BACKWARD_TILES = 128, 16


def forward(features: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
    pooled, winners = torch.empty_like(features), torch.empty_like(features, dtype=torch.uint8)
    _launch(features, edges, pooled, winners, accumulate=False)
    return pooled, winners


def accumulate(total: Tensor, features: Tensor, edges: Edges, norm: Tensor) -> None:
    """total += norm[0] * pooled + norm[1], in place."""
    _launch(features, edges, total, norm, accumulate=True)


def activate(hidden: Tensor, bias: Tensor) -> Tensor:
    """GELU(hidden + bias), in place on a contiguous (N, C)."""
    with torch.cuda.device_of(hidden):
        _activate[(triton.cdiv(hidden.numel(), _TILE),)](hidden, bias, len(hidden), len(bias), _TILE)
    return hidden


def backward(
    gradient: Tensor, features: Tensor, winners: Tensor, edges: Edges
) -> tuple[Tensor, Tensor, Tensor]:
    (size, width), count = features.shape, edges.gate.shape[1]
    rows, lanes = _tile(width, _BACKWARD_TILE)
    grid = (triton.cdiv(size, rows * _BACKWARD_TILES), width // lanes)
    by_features, by_gate = torch.zeros_like(features, dtype=torch.float32), torch.zeros_like(edges.gate)
    by_code = edges.code.new_empty((grid[0], 4, width))
    inputs = (gradient, winners, features, edges.neighbours, edges.offsets, edges.gate, edges.code)
    with torch.cuda.device_of(features):
        _backward[grid](
            *inputs, by_features, by_gate, by_code, size, count, width, rows, lanes, _BACKWARD_TILES
        )
    return by_features.to(features.dtype), by_gate, by_code.sum(0)


def _tile(width: int, elements: int) -> tuple[int, int]:
    lanes = math.gcd(width, 64)
    return elements // lanes, lanes


def _launch(features: Tensor, edges: Edges, out: Tensor, extra: Tensor, accumulate: bool) -> None:
    (size, width), count = features.shape, edges.gate.shape[1]
    rows, lanes = _tile(width, _TILE)
    inputs = (features, edges.neighbours, edges.offsets, edges.gate, edges.code)
    with torch.cuda.device_of(features):
        _forward[(triton.cdiv(size, rows), width // lanes)](
            *inputs, out, extra, size, count, width, rows, lanes, accumulate
        )


@triton.jit
def _normal_cdf(z: tl.tensor) -> tl.tensor:
    t = tl.minimum(tl.maximum(z, -_LIMIT), _LIMIT)
    u = t * t
    return 0.5 + t * (((((u * _P5 + _P4) * u + _P3) * u + _P2) * u + _P1) * u + _P0)


@triton.jit(do_not_specialize=["size"])
def _activate(
    hidden: tl.tensor, bias: tl.tensor, size: tl.tensor, C: tl.constexpr, TILE: tl.constexpr
) -> None:
    at = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    inside = at < size.to(tl.int64) * C
    z = tl.load(hidden + at, mask=inside, other=0.0).to(tl.float32) + tl.load(bias + at % C).to(tl.float32)
    tl.store(hidden + at, (z * _normal_cdf(z)).to(hidden.dtype.element_ty), mask=inside)


@triton.jit(do_not_specialize=["size"])
def _forward(
    features: tl.tensor,
    neighbours: tl.tensor,
    offsets: tl.tensor,
    gate: tl.tensor,
    code: tl.tensor,
    out: tl.tensor,
    extra: tl.tensor,
    size: tl.tensor,
    K: tl.constexpr,
    C: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    ACCUMULATE: tl.constexpr,
) -> None:
    """`extra` is the norm (2, C) to read when accumulating, else the winners (N, C) to write."""
    first = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    # What is read per edge stays one-dimensional until it is loaded: as a column, each lane would load it.
    rows = tl.minimum(first, size - 1)
    wanted, row = first[:, None], rows[:, None]
    lane = (tl.program_id(1) * LANES + tl.arange(0, LANES))[None, :]
    wx, wy, wz = tl.load(code + lane), tl.load(code + C + lane), tl.load(code + 2 * C + lane)
    bias = tl.load(code + 3 * C + lane)
    own = tl.load(features + row * C + lane).to(tl.float32)
    best = tl.full((ROWS, LANES), float("-inf"), tl.float32)
    winner = tl.zeros((ROWS, LANES), tl.int32)
    for k in tl.range(K, loop_unroll_factor=4):
        edge = rows * K + k
        other = tl.load(features + tl.load(neighbours + edge).to(tl.int64)[:, None] * C + lane).to(tl.float32)
        dx, dy = tl.load(offsets + edge * 4), tl.load(offsets + edge * 4 + 1)
        dz = tl.load(offsets + edge * 4 + 2)
        z = bias + dx[:, None] * wx + dy[:, None] * wy + dz[:, None] * wz
        value = tl.load(gate + edge)[:, None] * (own - other + z * _normal_cdf(z))
        if not ACCUMULATE:
            winner = tl.where(value > best, k, winner)
        best = tl.maximum(best, value)
    if ACCUMULATE:
        best = best * tl.load(extra + lane) + tl.load(extra + C + lane)
        best += tl.load(out + row * C + lane).to(tl.float32)
    else:
        tl.store(extra + row * C + lane, winner.to(tl.uint8), mask=wanted < size)
    tl.store(out + row * C + lane, best.to(out.dtype.element_ty), mask=wanted < size)


@triton.jit(do_not_specialize=["size"])
def _backward(
    gradient: tl.tensor,
    winners: tl.tensor,
    features: tl.tensor,
    neighbours: tl.tensor,
    offsets: tl.tensor,
    gate: tl.tensor,
    code: tl.tensor,
    by_features: tl.tensor,
    by_gate: tl.tensor,
    by_code: tl.tensor,
    size: tl.tensor,
    K: tl.constexpr,
    C: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    lanes = tl.program_id(1) * LANES + tl.arange(0, LANES)
    lane = lanes[None, :]
    wx, wy, wz = tl.load(code + lane), tl.load(code + C + lane), tl.load(code + 2 * C + lane)
    bias = tl.load(code + 3 * C + lane)
    by_wx, by_wy = tl.zeros((ROWS, LANES), tl.float32), tl.zeros((ROWS, LANES), tl.float32)
    by_wz, by_bias = tl.zeros((ROWS, LANES), tl.float32), tl.zeros((ROWS, LANES), tl.float32)
    for tile in range(TILES):
        wanted = ((tl.program_id(0).to(tl.int64) * TILES + tile) * ROWS + tl.arange(0, ROWS))[:, None]
        row = tl.minimum(wanted, size - 1)
        here = row * C + lane
        upstream = tl.where(wanted < size, tl.load(gradient + here).to(tl.float32), 0.0)
        edge = row * K + tl.load(winners + here).to(tl.int32)
        there = tl.load(neighbours + edge).to(tl.int64) * C + lane
        x, y = tl.load(offsets + edge * 4), tl.load(offsets + edge * 4 + 1)
        z = tl.load(offsets + edge * 4 + 2)
        code_in = bias + x * wx + y * wy + z * wz
        cdf = _normal_cdf(code_in)
        difference = tl.load(features + here).to(tl.float32) - tl.load(features + there).to(tl.float32)
        tl.atomic_add(by_gate + edge, upstream * (difference + code_in * cdf), sem="relaxed")
        gated = upstream * tl.load(gate + edge)
        tl.atomic_add(by_features + here, gated, sem="relaxed")
        tl.atomic_add(by_features + there, -gated, sem="relaxed")
        slope = gated * (cdf + code_in * 0.3989423 * tl.exp(-0.5 * code_in * code_in))
        by_wx += slope * x
        by_wy += slope * y
        by_wz += slope * z
        by_bias += slope
    mine = by_code + tl.program_id(0).to(tl.int64) * 4 * C + lanes
    tl.store(mine, tl.sum(by_wx, axis=0))
    tl.store(mine + C, tl.sum(by_wy, axis=0))
    tl.store(mine + 2 * C, tl.sum(by_wz, axis=0))
    tl.store(mine + 3 * C, tl.sum(by_bias, axis=0))
