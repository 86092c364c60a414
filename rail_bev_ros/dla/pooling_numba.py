"""The CPU kernels of `pooling`. They compute in float32, with the channel loop innermost so that it vectorises."""

import math

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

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
    """total += norm[0] * pooled + norm[1], in place; `total` is float32."""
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
    return [tensor.detach().numpy() for tensor in tensors]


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


@njit(cache=True, parallel=True, fastmath=True, nogil=True)
def _accumulate(
    features: np.ndarray,
    neighbours: np.ndarray,
    offsets: np.ndarray,
    gate: np.ndarray,
    code: np.ndarray,
    norm: np.ndarray,
    total: np.ndarray,
) -> None:
    size, width = features.shape
    for task in prange(size // _ROWS_PER_TASK + 1):
        best = np.empty(width, np.float32)
        for i in range(task * _ROWS_PER_TASK, min((task + 1) * _ROWS_PER_TASK, size)):
            best[:] = _LOWEST
            for k in range(neighbours.shape[1]):
                j, weight = np.uint64(neighbours[i, k]), gate[i, k]
                x, y, z = offsets[i, k, 0], offsets[i, k, 1], offsets[i, k, 2]
                for c in range(width):
                    code_in = code[3, c] + x * code[0, c] + y * code[1, c] + z * code[2, c]
                    value = weight * (features[i, c] - features[j, c] + code_in * _normal_cdf(code_in))
                    best[c] = max(best[c], value)
            for c in range(width):
                total[i, c] += best[c] * norm[0, c] + norm[1, c]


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
