"""The second half of the centre head: each likely centre is classed and boxed from the points around it.

A 0.8 m cell is enough to notice a person, but not to tell one from a signal post or to place one to 0.3 m.
"""

from typing import Final, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rail_bev_ros.bev.model.raster import CELL_M, COLUMNS, FIRST_X_M, FIRST_Y_M, Raster
from rail_bev_ros.bev.model.trunk import CELL_FEATURES, Dense
from rail_bev_ros.bev.model.windows import Windows
from rail_bev_ros.geometry.boxes import LABELS


class Candidates(NamedTuple):
    """For (B, K) cells: the cell's middle and the centre first guessed (2), the class `logits` (3),
    and `boxes` (8): x, y, z, the logs of length, width and height, and the sine and cosine of twice the yaw.
    """

    middle: Tensor
    guess: Tensor
    logits: Tensor
    boxes: Tensor


def rank_cells(heat: Tensor) -> Tensor:
    """(B, cells) from logits (B, classes, R, C). A peak's neighbours go down the list, but stay on it:
    in a crowd they are people too.
    """
    best = heat.amax(1, keepdim=True)
    return (best - 1.5 * (best < functional.max_pool2d(best, 3, 1, 1))).flatten(1)


def rotated(x: Tensor, y: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return torch.stack([x * cos - y * sin, x * sin + y * cos], -1)


class ObjectHead(nn.Module):
    cell_m: Final[float] = CELL_M
    first_x_m: Final[float] = FIRST_X_M
    first_y_m: Final[float] = FIRST_Y_M
    columns: Final[int] = COLUMNS
    classes: Final[int] = len(LABELS)
    samples: Final[int] = 48

    def __init__(self) -> None:
        super().__init__()
        self.windows = Windows(self.samples)
        self.embed = nn.Sequential(
            nn.Linear(24, 64), nn.ReLU(inplace=True), nn.Linear(64, 64), nn.ReLU(inplace=True)
        )
        self.own, self.whole = nn.Linear(64, 64), nn.Linear(3 * 64, 64)
        self.describe = nn.Linear(64, 128)
        self.decide = nn.Sequential(
            nn.Linear(3 * 128 + CELL_FEATURES + 8, 256),
            nn.LayerNorm(256),
            nn.ReLU(inplace=True),
            nn.Linear(256, 256),
            nn.ReLU(inplace=True),
            nn.Linear(256, self.classes + 8),
        )

    def forward(self, raster: Raster, dense: Dense, cells: Tensor) -> Candidates:
        """`cells` (B, K) are flat indices into each frame's grid."""
        frame = torch.arange(cells.shape[0], device=cells.device)[:, None]
        row, column = cells // self.columns, cells % self.columns
        middle = torch.stack(
            [self.first_x_m + (row + 0.5) * self.cell_m, self.first_y_m + (column + 0.5) * self.cell_m], 2
        )
        guess = middle + dense.centres[:, self.classes :].permute(0, 2, 3, 1)[frame, row, column]
        centre, floor = guess.detach(), raster.floor[frame, row, column]
        floor = floor * (floor < 100)
        # In the frame of the line of sight, a shape looks the same on every bearing.
        distance = centre.norm(2, 2).clamp(min=1e-3)
        cos, sin = centre[..., 0] / distance, centre[..., 1] / distance

        points, filled = self.windows(raster, centre, torch.arange(3, device=cells.device).exp2().long())
        offset = points[..., :2] - centre[:, :, None, None]
        local = rotated(offset[..., 0], offset[..., 1], cos[..., None, None], -sin[..., None, None])
        local = torch.cat([local, (points[..., 2:3] - floor[..., None, None, None] - 0.9).clamp(-3, 4)], 4)
        window = torch.eye(3, device=cells.device)[:, None].expand_as(local)
        waves = torch.cat([local * 3, local * 8], 4)
        described = torch.cat(
            [
                local,
                local.abs(),
                window,
                waves.sin(),
                waves.cos(),
                points[..., 3:],
                local[..., :2].norm(2, 4, True),
                local[..., 2:].clamp(max=-0.6),
            ],
            4,
        )
        dtype = self.own.weight.dtype
        # An update in place of a view costs backward several copies, so the samples are kept as plain rows.
        each = self.embed(described.flatten(0, 3).to(dtype))
        whole = self.whole(self._pooled(each, filled).flatten(2))
        each = self.own(each).unflatten(0, [-1, 3 * self.samples]) + whole.flatten(0, 1)[:, None]
        shape = self._pooled(self.describe(each.flatten(0, 1).relu()), filled)

        context = dense.features.permute(0, 2, 3, 1)[frame, row, column]
        if self.training:
            # Surroundings differ more between simulation and reality than shapes do, so shapes must suffice.
            context = context * (torch.rand_like(floor) > 0.3)[..., None]
        place = torch.stack([distance / 100, distance.clamp(max=30) / 15, floor.clamp(-2, 2), cos, sin], 2)
        facts = torch.cat([place, filled[..., 0].float()], 2)
        out = self.decide(torch.cat([shape.flatten(2), context, facts.to(dtype)], 2)).float()

        # With no point within metres there is nothing to box.
        logits, box = (
            out[..., : self.classes] - torch.where(filled[:, :, 2], 2.0, 30.0),
            out[..., self.classes :],
        )
        xy = centre + rotated(box[..., 0], box[..., 1], cos, sin)
        yaw = rotated(box[..., 7], box[..., 6], cos * cos - sin * sin, 2 * sin * cos).flip(2)
        boxes = torch.cat([xy, box[..., 2:3] + floor[..., None] + 0.8, box[..., 3:6], yaw], 2)
        return Candidates(middle, guess, logits, boxes)

    def _pooled(self, features: Tensor, filled: Tensor) -> Tensor:
        """The maximum (B, K, 3, C) over each window of the samples' `features` (N, C)."""
        windows = features.view(1, -1, self.samples, features.shape[1])
        if self.training:
            # Keeping the winners makes backward cheap and forward slow.
            windows = functional.max_pool2d(windows.permute(0, 3, 1, 2), (1, self.samples)).permute(
                0, 2, 3, 1
            )
        return windows.amax(2).view(filled.shape[0], -1, 3, features.shape[1]) * filled
