"""The CPU kernels of `pooling`. They work in float32, channels innermost so that the loop vectorises."""

import math

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from rail_bev_ros.dla.lanes import LANES, larger, load, smaller, spread, store
from rail_bev_ros.dla.pooling import GELU_LIMIT, GELU_SERIES, Edges

_LIMIT, _HALF, _LOWEST = np.float32(GELU_LIMIT), np.float32(0.5), np.float32(-3e38)
_P5, _P4, _P3, _P2, _P1, _P0 = map(np.float32, GELU_SERIES)
_ROWS_PER_TASK = 128


def forward(features: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
    pooled = torch.full(features.shape, float(_LOWEST))
    winners = torch.zeros(features.shape, dtype=torch.uint8)
    _forward(*_arrays(features, edges), pooled.numpy(), winners.numpy())
    return pooled.to(features.dtype), winners


def accumulate(total: Tensor, features: Tensor, edges: Edges, norm: Tensor) -> None:
    """total += norm[0] * pooled + norm[1], in place; `total` is contiguous float32."""
    _accumulate(*_arrays(features, edges), norm.numpy(), total.numpy())


def backward(
    gradient: Tensor, features: Tensor, winners: Tensor, edges: Edges
) -> tuple[Tensor, Tensor, Tensor]:
    by_features, by_gate = torch.zeros(features.shape), torch.zeros(edges.gate.shape)
    by_code = torch.zeros(edges.code.shape, dtype=torch.float64)
    outputs = (by_features.numpy(), by_gate.numpy(), by_code.numpy())
    _backward(*_arrays(features, edges), gradient.float().numpy(), winners.numpy(), *outputs)
    return by_features.to(features.dtype), by_gate, by_code.float()


def _arrays(features: Tensor, edges: Edges) -> list[np.ndarray]:
    tensors = (features.float(), edges.neighbours, edges.offsets, edges.gate, edges.code)
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@njit(fastmath=True, inline="always")
def _normal_cdf(z: np.float32) -> np.float32:
    t = min(max(z, -_LIMIT), _LIMIT)
    u = t * t
    return _HALF + t * (((((u * _P5 + _P4) * u + _P3) * u + _P2) * u + _P1) * u + _P0)


@njit(cache=True, parallel=True, fastmath=True, nogil=True)
def _forward(
    features: np.ndarray,
    neighbours: np.ndarray,
    offsets: np.ndarray,
    gate: np.ndarray,
    code: np.ndarray,
    pooled: np.ndarray,
    winners: np.ndarray,
) -> None:
    for i in prange(len(features)):
        for k in range(neighbours.shape[1]):
            j, weight = neighbours[i, k], gate[i, k]
            x, y, z = offsets[i, k, 0], offsets[i, k, 1], offsets[i, k, 2]
            for c in range(features.shape[1]):
                code_in = code[3, c] + x * code[0, c] + y * code[1, c] + z * code[2, c]
                value = weight * (features[i, c] - features[j, c] + code_in * _normal_cdf(code_in))
                winners[i, c] = k if value > pooled[i, c] else winners[i, c]
                pooled[i, c] = max(pooled[i, c], value)


@njit(cache=True, fastmath=True, nogil=True)
def _accumulate_rows(
    features: np.ndarray,
    neighbours: np.ndarray,
    offsets: np.ndarray,
    gate: np.ndarray,
    code: np.ndarray,
    norm: np.ndarray,
    total: np.ndarray,
    first: int,
    last: int,
) -> None:
    for i in range(first, last):
        for c in range(0, features.shape[1], LANES):
            wx, wy, wz, bias = load(code, 0, c), load(code, 1, c), load(code, 2, c), load(code, 3, c)
            own, best = load(features, i, c), spread(_LOWEST)
            for k in range(neighbours.shape[1]):
                x, y, z = spread(offsets[i, k, 0]), spread(offsets[i, k, 1]), spread(offsets[i, k, 2])
                code_in = bias + x * wx + y * wy + z * wz
                t = smaller(larger(code_in, spread(-_LIMIT)), spread(_LIMIT))
                u = t * t
                series = ((u * spread(_P5) + spread(_P4)) * u + spread(_P3)) * u + spread(_P2)
                cdf = ((series * u + spread(_P1)) * u + spread(_P0)) * t + spread(_HALF)
                difference = own - load(features, neighbours[i, k], c)
                best = larger(best, spread(gate[i, k]) * (difference + code_in * cdf))
            store(total, i, c, load(total, i, c) + best * load(norm, 0, c) + load(norm, 1, c))


@njit(cache=True, parallel=True, nogil=True)
def _accumulate(
    features: np.ndarray,
    neighbours: np.ndarray,
    offsets: np.ndarray,
    gate: np.ndarray,
    code: np.ndarray,
    norm: np.ndarray,
    total: np.ndarray,
) -> None:
    for task in prange(len(features) // _ROWS_PER_TASK + 1):
        first = np.int64(task) * _ROWS_PER_TASK
        last = min(first + _ROWS_PER_TASK, len(features))
        _accumulate_rows(features, neighbours, offsets, gate, code, norm, total, first, last)


@njit(cache=True, fastmath=True, nogil=True)
def _backward(
    features: np.ndarray,
    neighbours: np.ndarray,
    offsets: np.ndarray,
    gate: np.ndarray,
    code: np.ndarray,
    gradient: np.ndarray,
    winners: np.ndarray,
    by_features: np.ndarray,
    by_gate: np.ndarray,
    by_code: np.ndarray,
) -> None:
    for i in range(len(features)):
        for c in range(features.shape[1]):
            k = winners[i, c]
            j, x, y, z = neighbours[i, k], offsets[i, k, 0], offsets[i, k, 1], offsets[i, k, 2]
            code_in = code[3, c] + x * code[0, c] + y * code[1, c] + z * code[2, c]
            cdf, gated = _normal_cdf(code_in), gradient[i, c] * gate[i, k]
            by_gate[i, k] += gradient[i, c] * (features[i, c] - features[j, c] + code_in * cdf)
            by_features[i, c] += gated
            by_features[j, c] -= gated
            slope = gated * (cdf + code_in * 0.3989423 * math.exp(-_HALF * code_in * code_in))
            by_code[0, c] += slope * x
            by_code[1, c] += slope * y
            by_code[2, c] += slope * z
            by_code[3, c] += slope
