"""Residual local encoding: the paper's sections 3.2 and 3.4."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from rail_bev_ros.dla.kernels.edges import Edges
from rail_bev_ros.dla.kernels.pooling import pool
from rail_bev_ros.dla.model.pyramid import MAX_CLOUDS, Stage

NORM_MOMENTUM = 0.02


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """A stage's edges as the blocks see them.

    `moments` is the mean (4,) and covariance (4, 4) of the offsets, and is known only in training.
    """

    stage: Stage
    offsets: Tensor
    moments: tuple[Tensor, Tensor] | None


def batch_norm(width: int, scale: float = 1.0) -> nn.BatchNorm1d:
    norm = nn.BatchNorm1d(width, momentum=NORM_MOMENTUM)
    nn.init.constant_(norm.weight, scale)
    return norm


def linear_norm(inputs: int, outputs: int, scale: float = 1.0) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), batch_norm(outputs, scale))


class EdgeCode(nn.Module):
    """Linear and batch norm over all edges, returned as one affine map (inputs + 1, outputs).

    The statistics of a linear map follow from its input's, so the map is never applied to the edges here.
    """

    mean: Tensor
    covariance: Tensor

    def __init__(self, columns: slice, outputs: int) -> None:
        super().__init__()
        self.columns, inputs = columns, columns.stop - columns.start
        self.weight = nn.Parameter(torch.randn(inputs, outputs))
        self.scale = nn.Parameter(torch.ones(outputs))
        self.shift = nn.Parameter(torch.zeros(outputs))
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("covariance", torch.eye(inputs))

    def forward(self, moments: tuple[Tensor, Tensor] | None) -> Tensor:
        mean, covariance = self.mean, self.covariance
        if self.training and moments is not None:
            mean, covariance = moments[0][self.columns], moments[1][self.columns, self.columns]
            self.mean.lerp_(mean, NORM_MOMENTUM)
            self.covariance.lerp_(covariance, NORM_MOMENTUM)
        variance = (covariance @ self.weight * self.weight).sum(0)
        weight = self.weight * (self.scale * torch.rsqrt(variance + 1e-5))
        return torch.cat([weight, (self.shift - mean @ weight)[None]])


class Block(nn.Module):
    """Equations 6 and 7. Both branches start at zero, so a deep stack starts as the identity."""

    def __init__(self, width: int, drop_path: float) -> None:
        super().__init__()
        self.drop_path = drop_path
        self.project = nn.Linear(width, width, bias=False)
        self.pooled_norm = batch_norm(width, 0.0)
        self.expand = nn.Linear(width, width)
        self.reduce = nn.Linear(width, width, bias=False)
        self.reduced_norm = batch_norm(width, 0.0)

    def forward(self, features: Tensor, edges: Edges, cloud: Tensor) -> Tensor:
        features = self._add(features, self.pooled_norm(pool(self.project(features), edges)), cloud)
        return self._add(features, self.feed_forward(features), cloud)

    def feed_forward(self, features: Tensor) -> Tensor:
        return self.reduced_norm(self.reduce(functional.gelu(self.expand(features))))

    def _add(self, features: Tensor, branch: Tensor, cloud: Tensor) -> Tensor:
        if not (self.training and self.drop_path):
            return features + branch
        kept = branch.new_empty(MAX_CLOUDS, 1).bernoulli_(1 - self.drop_path) / (1 - self.drop_path)
        return torch.addcmul(features, branch, kept[cloud])


class EdgeEncoder(nn.Module):
    """The position code (equation 3) and the intensity gate (equation 5) that a stack's blocks share."""

    def __init__(self, width: int, gated: bool) -> None:
        super().__init__()
        self.position = EdgeCode(slice(0, 3), width)
        self.attention = EdgeCode(slice(3, 4), 1) if gated else None

    def forward(self, around: Neighbourhood) -> Edges:
        contrast = around.offsets[..., 3]
        with torch.autocast(contrast.device.type, enabled=False):
            if self.attention is None:
                gate = contrast.new_ones(contrast.shape)
            else:
                slope, shift = self.attention(around.moments)
                gate = torch.sigmoid(functional.gelu(torch.addcmul(shift, contrast, slope))).contiguous()
            return Edges(around.stage.neighbours, around.offsets, gate, self.position(around.moments))


class BlockStack(nn.Module):
    """One block per entry of `drop_paths`, on (N, width) features."""

    def __init__(self, width: int, drop_paths: list[float], gated: bool) -> None:
        super().__init__()
        self.edges = EdgeEncoder(width, gated)
        self.blocks = nn.ModuleList(Block(width, rate) for rate in drop_paths)

    def forward(self, features: Tensor, around: Neighbourhood) -> Tensor:
        edges = self.edges(around)
        for block in self.blocks:
            features = block(features, edges, around.stage.cloud)
        return features
