"""Looks again at the ego track, straightened, to lock it onto the rail heads.

On the grid a curve drifts across the cells, and a faint rail is a few strips in each. Straightened along the
first estimate it is one column, whose evidence adds up over tens of metres.
"""

from typing import Final

import torch
from torch import Tensor, nn

from rail_bev_ros.bev.model.raster import CELL_M, NEAR_COLUMNS, NEAR_ROWS, STRIPS

STRIP_M = CELL_M / STRIPS
_WIDTH = 32


def best_scored(logits: Tensor, points: Tensor) -> Tensor:
    """Of each station's control points (B, S, choices, 8), the one (B, S, 8) with the highest logit."""
    return points.gather(2, logits.argmax(2)[:, :, None, None].expand(-1, -1, 1, 8))[:, :, 0]


def refitted(line: Tensor, locked: Tensor) -> Tensor:
    """The near stations of `line` (B, S, 8), moved sideways onto a smooth curve through the `locked` ones.

    At a switch a first estimate wavers between the branches. A parabola through the stations that are sure,
    fitted about each one, bridges the stretch with a line that a train could take, for a second look.
    """
    x = (locked[:, None, :, 0] - locked[:, :, None, 0]) / 9
    y = locked[:, None, :, 1] - locked[:, :, None, 1]
    weight = (-x * x / 2).exp() / (locked[:, None, :, 5] + 0.02).square()
    weight = weight / weight.sum(2, keepdim=True)
    fitted = torch.zeros_like(y)
    powers: list[Tensor] = []
    for degree in range(3):
        power = x**degree
        for lower in powers:
            power = power - lower * (weight * power * lower).sum(2, keepdim=True)
        power = power * ((weight * power * power).sum(2, keepdim=True) + 1e-9).rsqrt()
        fitted = fitted + power * (weight * power * y).sum(2, keepdim=True)
        powers.append(power)
    line = line[:, : locked.shape[1]]
    return torch.cat(
        [line[..., :1], locked[..., 1:2] + fitted.diagonal(0, 1, 2)[..., None], line[..., 2:]], 2
    )


class _Dilated(nn.Module):
    def __init__(self, along: int, across: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            _WIDTH, _WIDTH, 3, padding=(along, across), dilation=(along, across), bias=False
        )
        self.norm = nn.BatchNorm2d(_WIDTH, momentum=0.03)

    def forward(self, x: Tensor) -> Tensor:
        return x + torch.relu(self.norm(self.conv(x)))


class RailLock(nn.Module):
    strip_m: Final[float] = STRIP_M
    strips: Final[int] = NEAR_COLUMNS * STRIPS
    stations: Final[int] = NEAR_ROWS // 2
    reach: Final[int] = 20

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(9, _WIDTH, (4, 5), (2, 1), (1, 2)),
            nn.ReLU(inplace=True),
            # Seven and eight strips to each side is where a centre line has its rails.
            *(_Dilated(*steps) for steps in ((1, 1), (2, 1), (1, 7), (4, 1), (2, 8), (8, 1), (1, 1))),
        )
        self.head = nn.Conv2d(_WIDTH, 8, 1)
        with torch.no_grad():
            self.head.weight.mul_(0.05)

    def forward(self, strips: Tensor, line: Tensor) -> tuple[Tensor, Tensor]:
        """For each near station of the control points `line` (B, S, 8), the places up to 2 m to each side:
        their logits (B, stations, 40), and the control points (B, stations, 40, 8) that they would give.

        `strips` is the raster's (B, NEAR_ROWS, strips, 5).
        """
        line = line[:, : self.stations]
        # `functional.interpolate` would put operators into the export that older PyTorch releases lack.
        rows = torch.ops.aten.upsample_linear1d(line.transpose(1, 2), [2 * self.stations], False)[..., None]
        y, z, roll, sigma_y, sigma_z = rows[:, 1], rows[:, 2], rows[:, 3], rows[:, 5], rows[:, 6]
        steps = torch.arange(-self.reach, self.reach, device=line.device)
        place = y / self.strip_m + self.strips // 2
        strip = place.round().long() + steps
        cut = strips.gather(2, strip.clamp(0, self.strips - 1)[..., None].expand(-1, -1, -1, 5))
        relief, above, within, intensity, top = (
            cut * ((strip >= 0) & (strip < self.strips))[..., None]
        ).unbind(3)
        seen, aside = (relief > 0).float(), (steps + 0.5) * self.strip_m
        height = (top - z - roll * aside).clamp(-0.5, 0.5) * seen
        within = (within + 2 * (place.round() - place)) * seen
        doubt_y, doubt_z = (sigma_y.log() / 2 + 1).expand_as(seen), (sigma_z.log() / 2 + 1).expand_as(seen)
        channels = [
            relief,
            above,
            within,
            intensity,
            height * 6,
            seen,
            aside.expand_as(seen),
            doubt_y,
            doubt_z,
        ]
        described = torch.stack(channels, 3).permute(0, 3, 1, 2).to(self.head.weight.dtype)
        out = self.head(self.layers(described)).permute(0, 2, 3, 1).float()

        first = line[:, :, None].expand(-1, -1, 2 * self.reach, -1)
        shift = torch.stack([aside + out[..., 1] * self.strip_m, out[..., 2] * 0.1, out[..., 3] * 0.02], 3)
        sigma = 0.008 + first[..., 5:7] * out[..., 4:6].clamp(max=3).exp()
        points = torch.cat(
            [first[..., :1], first[..., 1:4] + shift, first[..., 4:5], sigma, first[..., 7:]], 3
        )
        return out[..., 0] - 2 * aside.abs(), points
