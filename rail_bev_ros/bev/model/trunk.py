"""The LiDAR BEV encoder and its two dense heads."""

from typing import Final, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rail_bev_ros.bev.model.raster import (
    CELL_M,
    COARSE_CHANNELS,
    COLUMNS,
    NEAR_CHANNELS,
    NEAR_COLUMNS,
    NEAR_ROWS,
    ROWS,
)
from rail_bev_ros.geometry.boxes import LABELS

STATION_M = 2 * CELL_M
STATIONS, LATERAL_BINS = ROWS // 2, COLUMNS // 2
CELL_FEATURES = 24
# Per station and lateral bin, for the ego track and again for the others: a logit, the centre line's offset
# from the bin's middle, its height, roll and slope dy/dx, and the log of the expected error sideways and in
# height.
RAIL_FIELDS = 7


class Dense(NamedTuple):
    """`features` (B, 24, ROWS, COLUMNS); `centres` (B, 5, ROWS, COLUMNS), a logit per class and an xy offset;
    `ego` and `others` (B, STATIONS, LATERAL_BINS, 7); `ego_seen` (B, STATIONS), a logit that the ego track
    is in sight.
    """

    features: Tensor
    centres: Tensor
    ego: Tensor
    others: Tensor
    ego_seen: Tensor


def conv_block(
    inputs: int, outputs: int, kernel: tuple[int, int] = (3, 3), stride: tuple[int, int] = (1, 1)
) -> nn.Module:
    padding = ((kernel[0] - 1) // 2, (kernel[1] - 1) // 2)
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs, momentum=0.03), nn.ReLU(inplace=True))


def _head(inputs: int, outputs: int, priors: dict[int, float]) -> nn.Module:
    """A last layer that starts out quiet, with the logits of rare things at their `priors`."""
    head = nn.Conv2d(inputs, outputs, 1)
    head.weight.data *= 0.1
    head.bias = nn.Parameter(torch.tensor([priors.get(index, 0.0) for index in range(outputs)]))
    return head


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = conv_block(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x)


class _Attention(nn.Module):
    """Lets the far field, where the rails return nothing, read the curve from near rails and masts."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.qkv, self.out = (
            nn.LayerNorm(width),
            nn.Linear(width, 3 * width),
            nn.Linear(width, width),
        )
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm(x)).unflatten(2, [3, 4, -1]).permute(2, 0, 3, 1, 4).unbind(0)
        x = x + self.out(
            functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        )
        return x + self.mlp(x)


def _doubled(x: Tensor) -> Tensor:
    """Spread each cell's channels over 2 x 2 cells, keeping the channels-last layout."""
    batch, channels, rows, columns = x.shape
    x = x.permute(0, 2, 3, 1).reshape(batch, rows, columns, 2, channels // 2).transpose(2, 3)
    return x.reshape(batch, 2 * rows, 2 * columns, channels // 4).permute(0, 3, 1, 2)


class Trunk(nn.Module):
    near_rows: Final[int] = NEAR_ROWS
    margin: Final[int] = (COLUMNS - NEAR_COLUMNS) // 2
    fields: Final[int] = RAIL_FIELDS

    def __init__(self) -> None:
        super().__init__()
        self.cells = nn.Sequential(conv_block(COARSE_CHANNELS, CELL_FEATURES), Residual(CELL_FEATURES))
        self.rails = nn.Sequential(
            conv_block(NEAR_CHANNELS + COARSE_CHANNELS, 64, (4, 3), (2, 1)),
            Residual(64),
            Residual(64),
            conv_block(64, 96, (3, 2), (1, 2)),
            Residual(96),
            conv_block(96, 96, (1, 1)),
        )
        self.down1, self.level1 = conv_block(CELL_FEATURES, 48, stride=(2, 2)), Residual(48)
        self.level2 = nn.Sequential(conv_block(48, 80, stride=(2, 2)), Residual(80), Residual(80))
        self.level3 = nn.Sequential(conv_block(80, 128, stride=(2, 2)), Residual(128))
        self.place = nn.Parameter(0.1 * torch.randn(ROWS * COLUMNS // 64 * 128))
        self.context = nn.Sequential(_Attention(128), _Attention(128), nn.LayerNorm(128))
        self.up2, self.merge2 = conv_block(128, 4 * 80, (1, 1)), Residual(80)
        self.up1, self.merge1 = conv_block(80, 4 * 48, (1, 1)), Residual(48)
        self.up0, self.merge0 = (
            conv_block(48, 4 * CELL_FEATURES, (1, 1)),
            conv_block(CELL_FEATURES, CELL_FEATURES),
        )
        self.centre_head = _head(CELL_FEATURES, 8, dict.fromkeys(range(len(LABELS)), -6.0))
        self.rail_head = nn.Sequential(
            Residual(48), conv_block(48, 64, (1, 1)), _head(64, 16, {RAIL_FIELDS: -4.0})
        )

    def forward(self, coarse: Tensor, near: Tensor) -> Dense:
        coarse, near = coarse.to(self.place.dtype), near.to(self.place.dtype)
        level0 = self.cells(coarse)
        rails = self.rails(torch.cat([near, coarse[:, :, : self.near_rows, self.margin : -self.margin]], 1))
        level1 = self.down1(level0)
        rails = functional.pad(
            rails, [self.margin // 2, self.margin // 2, 0, level1.shape[2] - rails.shape[2]]
        )
        level1 = self.level1(level1 + rails[:, :48])
        level2 = self.level2(level1)
        level3 = self.level3(level2).permute(0, 2, 3, 1)
        context = (
            self.context(level3.flatten(1, 2) + self.place.view(-1, 128)).view_as(level3).permute(0, 3, 1, 2)
        )
        level2 = self.merge2(level2 + _doubled(self.up2(context)))
        level1 = self.merge1(level1 + _doubled(self.up1(level2)))
        features = self.merge0(level0 + _doubled(self.up0(level1)))

        bins = self.rail_head(level1 + rails[:, 48:]).permute(0, 2, 3, 1).float()
        ego, others = bins[..., : self.fields], bins[..., self.fields : 2 * self.fields]
        ego_seen = (ego[..., 0].softmax(2).detach() * bins[..., 2 * self.fields]).sum(2)
        return Dense(features, self.centre_head(features)[:, :5].float(), ego, others, ego_seen)
