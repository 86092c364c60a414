"""The CPU kernels of `pooling`. Features are float32 or bfloat16, and the arithmetic is float32."""

from typing import Any

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from rail_bev_ros.dla.kernels.edges import GELU_LIMIT, GELU_SERIES, Edges
from rail_bev_ros.dla.kernels.simd import LANES, larger, load, smaller, spread, store, where_larger

_LIMIT, _HALF, _LOWEST = np.float32(GELU_LIMIT), np.float32(0.5), np.float32(-3e38)
_P5, _P4, _P3, _P2, _P1, _P0 = map(np.float32, GELU_SERIES)
_ROWS_PER_TASK = 128
_STEP = 0.03


def forward(features: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
    pooled, winners = torch.empty_like(features), torch.empty_like(features)
    _pool(_arrays(features, edges), _array(pooled), _array(winners), False)
    return pooled, winners.byte()


def accumulate(total: Tensor, features: Tensor, edges: Edges, norm: Tensor) -> None:
    """total += norm[0] * pooled + norm[1], in place; `total` is contiguous."""
    _pool(_arrays(features, edges), _array(total), _array(norm), True)


def activate(hidden: Tensor, bias: Tensor) -> Tensor:
    """GELU(hidden + bias), in place on a contiguous (N, C)."""
    _activate(_array(hidden), _array(bias[None]))
    return hidden


def backward(
    gradient: Tensor, features: Tensor, winners: Tensor, edges: Edges
) -> tuple[Tensor, Tensor, Tensor]:
    by_features, by_gate = torch.zeros(features.shape), torch.zeros(edges.gate.shape)
    by_code = torch.zeros(edges.code.shape)
    outputs = (by_features.numpy(), by_gate.numpy(), by_code.numpy())
    _backward(_arrays(features.float(), edges), _array(gradient), winners.numpy(), *outputs)
    return by_features.to(features.dtype), by_gate, by_code


def _array(tensor: Tensor) -> np.ndarray:
    tensor = tensor.detach().contiguous()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _arrays(features: Tensor, edges: Edges) -> tuple[np.ndarray, ...]:
    return tuple(map(_array, (features, edges.neighbours, edges.offsets, edges.gate, edges.code)))


@njit(fastmath=True, inline="always")
def _gelu(z: Any) -> Any:
    t = smaller(larger(z, spread(-_LIMIT)), spread(_LIMIT))
    u = t * t
    series = ((u * spread(_P5) + spread(_P4)) * u + spread(_P3)) * u + spread(_P2)
    return z * (((series * u + spread(_P1)) * u + spread(_P0)) * t + spread(_HALF))


@njit(cache=True, parallel=True, fastmath=True, nogil=True)
def _activate(hidden: np.ndarray, bias: np.ndarray) -> None:
    for i in prange(len(hidden)):
        for c in range(0, hidden.shape[1], LANES):
            store(hidden, i, c, _gelu(load(hidden, i, c) + load(bias, 0, c)))


@njit(fastmath=True, inline="always")
def _pool_lanes(inputs: tuple, i: int, c: int) -> tuple[Any, Any]:
    """The maximum and its k, for channels c to c + LANES of cell i."""
    features, neighbours, offsets, gate, code = inputs
    wx, wy, wz, bias = load(code, 0, c), load(code, 1, c), load(code, 2, c), load(code, 3, c)
    own, best, winner = load(features, i, c), spread(_LOWEST), spread(0)
    for k in range(neighbours.shape[1]):
        x, y, z = spread(offsets[i, k, 0]), spread(offsets[i, k, 1]), spread(offsets[i, k, 2])
        code_in = bias + x * wx + y * wy + z * wz
        value = spread(gate[i, k]) * (own - load(features, neighbours[i, k], c) + _gelu(code_in))
        best, winner = larger(best, value), where_larger(value, best, spread(k), winner)
    return best, winner


@njit(cache=True, fastmath=True, nogil=True)
def _pool_rows(inputs: tuple, out: np.ndarray, extra: np.ndarray, accumulating: bool, first: Any) -> None:
    for i in range(first, min(first + _ROWS_PER_TASK, len(out))):
        for c in range(0, out.shape[1], LANES):
            if accumulating:
                best, _ = _pool_lanes(inputs, i, c)
                store(out, i, c, load(out, i, c) + best * load(extra, 0, c) + load(extra, 1, c))
            else:
                best, winner = _pool_lanes(inputs, i, c)
                store(out, i, c, best)
                store(extra, i, c, winner)


@njit(cache=True, parallel=True, nogil=True)
def _pool(inputs: tuple, out: np.ndarray, extra: np.ndarray, accumulating: bool) -> None:
    """`extra` is the norm (2, C) to read when accumulating, else the winners (N, C) to write."""
    for task in prange(len(out) // _ROWS_PER_TASK + 1):
        _pool_rows(inputs, out, extra, accumulating, np.int64(task) * _ROWS_PER_TASK)


@njit(cache=True, fastmath=True, nogil=True)
def _backward(
    inputs: tuple,
    gradient: np.ndarray,
    winners: np.ndarray,
    by_features: np.ndarray,
    by_gate: np.ndarray,
    by_code: np.ndarray,
) -> None:
    features, neighbours, offsets, gate, code = inputs
    # For each channel's winning edge: its offset, its gate and the neighbour's feature. The last two
    # make way for the gradients that go back along it.
    won = np.empty((5, features.shape[1]), np.float32)
    for i in range(len(features)):
        for c in range(features.shape[1]):
            k = winners[i, c]
            won[0, c], won[1, c], won[2, c] = offsets[i, k, 0], offsets[i, k, 1], offsets[i, k, 2]
            won[3, c], won[4, c] = gate[i, k], features[np.uint32(neighbours[i, k]), c]
        for c in range(0, features.shape[1], LANES):
            x, y, z = load(won, 0, c), load(won, 1, c), load(won, 2, c)
            gated = load(won, 3, c) * load(gradient, i, c)
            store(won, 3, c, gated)
            code_in = load(code, 3, c) + x * load(code, 0, c) + y * load(code, 1, c) + z * load(code, 2, c)
            # A central difference of GELU's polynomial needs no exponential.
            rise = _gelu(code_in + spread(_STEP)) - _gelu(code_in - spread(_STEP))
            slope = gated * rise * spread(0.5 / _STEP)
            for row, factor in enumerate((x, y, z, spread(1))):
                store(by_code, row, c, load(by_code, row, c) + slope * factor)
            store(by_features, i, c, load(by_features, i, c) + gated)
            store(won, 4, c, load(gradient, i, c) * (load(features, i, c) - load(won, 4, c) + _gelu(code_in)))
        for c in range(features.shape[1]):
            k = winners[i, c]
            by_gate[i, k] += won[4, c]
            by_features[np.uint32(neighbours[i, k]), c] -= won[3, c]
