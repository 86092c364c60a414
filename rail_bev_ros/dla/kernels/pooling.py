"""Gated neighbour pooling, the paper's equation 6, as one operator:

    pooled[i, c] = max_k gate[i, k] * (f[i, c] - f[j, c] + GELU(offset[i, k] . code[:3, c] + code[3, c]))

where j is i's k-th neighbour. The kernels compute the position code as they go and keep only the winning k,
so no (N, K, C) tensor exists in either direction.
"""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rail_bev_ros.dla.kernels.edges import Edges


def pool_reference(features: Tensor, edges: Edges) -> Tensor:
    """Equations 1, 3 and 6 in plain torch."""
    position = functional.gelu(functional.linear(edges.offsets[..., :3], edges.code[:3].T, edges.code[3]))
    difference = features[:, None] - features[edges.neighbours]
    return (edges.gate[..., None] * (difference + position)).max(1).values


def pool(features: Tensor, edges: Edges) -> Tensor:
    """(N, C) features to (N, C), with gradients for the features, the gate and the code."""
    return _Pool.apply(features, edges.gate, edges.code, edges, kernels_for(features))


def kernels_for(like: Tensor) -> ModuleType:
    """The module with `forward`, `backward`, `accumulate` and `activate` for this tensor's device."""
    if like.is_cuda:
        from rail_bev_ros.dla.kernels import pooling_triton

        return pooling_triton
    from rail_bev_ros.dla.kernels import pooling_numba

    return pooling_numba


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, gate: Tensor, code: Tensor, edges: Edges, kernels: ModuleType
    ) -> Tensor:
        features = features.contiguous()
        pooled, winners = kernels.forward(features, edges)
        ctx.save_for_backward(features, winners, edges.neighbours, edges.offsets, gate, code)
        ctx.kernels = kernels
        return pooled

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, winners, *edges = ctx.saved_tensors
        return *ctx.kernels.backward(gradient.contiguous(), features, winners, Edges(*edges)), None, None
