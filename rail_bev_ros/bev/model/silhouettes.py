"""Judges each box again from its silhouette: the points about it, drawn as the sensor sees them.

The box head pools 48 points, which give a size but hardly a shape. In a picture a shrub is plainly no person.
"""

from typing import Final, NamedTuple

import torch
from torch import Tensor, nn

from rail_bev_ros.bev.model.objects import rotated
from rail_bev_ros.bev.model.raster import CELL_M, Raster
from rail_bev_ros.bev.model.trunk import Residual, conv_block
from rail_bev_ros.bev.model.windows import Windows
from rail_bev_ros.geometry.boxes import LABELS

SAMPLES, FACTS = 512, len(LABELS) + 7
_PIXELS, _SLICES = 24, 8


class Cutouts(NamedTuple):
    """`points` (..., SAMPLES, 3) lie along and across the line of sight and above a box's centre, in units of
    its `reach`. `facts` (..., FACTS) are the box head's logits, then what else is known of the box.
    """

    points: Tensor
    facts: Tensor


def suppress_duplicates(logits: Tensor, boxes: Tensor) -> Tensor:
    """Each candidate's best logit (B, K), or -100 where a better one already has the same box."""
    best = logits.amax(2)
    x, y = boxes[..., 0], boxes[..., 1]
    apart = torch.hypot(x[:, None] - x[..., None], y[:, None] - y[..., None])
    radius = (0.18 * boxes[..., 3:5].amax(2).exp()).clamp(0.3, 1.0)
    same = apart < torch.minimum(radius[:, None], radius[..., None])
    return torch.where((same & (best[:, None] > best[..., None])).any(2), -1e2, best)


def sight_line(boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For boxes (..., 8): the cosine and sine of their bearing, and the reach of their picture in metres."""
    distance = boxes[..., :2].norm(2, -1).clamp(min=1e-3)
    reach = (0.55 * boxes[..., 3:6].amax(-1).exp() + 0.35).clamp(1.3, 3.2)
    return boxes[..., 0] / distance, boxes[..., 1] / distance, reach


class Silhouettes(nn.Module):
    cell_m: Final[float] = CELL_M
    classes: Final[int] = len(LABELS)
    pixels: Final[int] = _PIXELS
    slices: Final[int] = _SLICES
    least_logit: Final[float] = -6.0

    def __init__(self) -> None:
        super().__init__()
        self.windows = Windows(SAMPLES)
        self.look = nn.Sequential(
            conv_block(_SLICES, 32, (4, 4), (2, 2)),
            Residual(32),
            conv_block(32, 64, stride=(2, 2)),
            Residual(64),
            Residual(64),
            conv_block(64, 96, stride=(2, 2)),
        )
        self.shape = nn.Linear(96 * (_PIXELS // 8) ** 2, 160)
        self.known = nn.Linear(FACTS - self.classes, 160)
        self.mix = nn.Sequential(nn.LayerNorm(160), nn.ReLU(), nn.Linear(160, 160), nn.ReLU())
        self.opinion = nn.Linear(160, self.classes)
        self.weigh = nn.Sequential(nn.Linear(2 * self.classes + 160, 64), nn.ReLU())
        # Until it has learnt, the box head's word stands.
        self.verdict = nn.Linear(64, 2 * self.classes + 2)
        for weight in self.verdict.parameters():
            nn.init.zeros_(weight)

    def forward(self, raster: Raster, logits: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """The box head's `logits` (B, K, 3) and `boxes` (B, K, 8), corrected. A repeated box scores 0."""
        worth = suppress_duplicates(logits, boxes)
        wanted = worth > self.least_logit
        count = worth.shape[1] if worth.is_cuda else int(wanted.sum(1).max().clamp(min=1))
        chosen = worth.topk(count, 1)[1][..., None]
        some = boxes.take_along_dim(chosen, 1)
        cutouts = self.cut(raster, logits.take_along_dim(chosen, 1), some)
        judged, centre, _ = self.judge(Cutouts(cutouts.points.flatten(0, 1), cutouts.facts.flatten(0, 1)))
        cos, sin, reach = sight_line(some)
        along, across = (centre.view(-1, count, 2) * reach[..., None]).unbind(2)
        moved = boxes.scatter_add(1, chosen.expand(-1, -1, 2), rotated(along, across, cos, sin))
        judged = logits.scatter(1, chosen.expand(-1, -1, self.classes), judged.view(-1, count, self.classes))
        logits = torch.where(wanted[..., None], judged, torch.minimum(logits, worth[..., None]))
        return logits, torch.where(wanted[..., None], moved, boxes)

    def cut(self, raster: Raster, logits: Tensor, boxes: Tensor) -> Cutouts:
        cos, sin, reach = sight_line(boxes)
        points, filled = self.windows(raster, boxes[..., :2], (reach[..., None] / self.cell_m).ceil().long())
        x, y, z = ((points[:, :, 0, :, :3] - boxes[:, :, None, :3]) / reach[..., None, None]).unbind(3)
        local = torch.cat([rotated(x, y, cos[..., None], -sin[..., None]), z[..., None]], 3)
        distance = boxes[..., :2].norm(2, 2)
        place = torch.stack([reach - 2, distance / 100, distance.clamp(max=30) / 15, cos], 2)
        facts = torch.cat([logits, boxes[..., 3:6], place], 2)
        return Cutouts(torch.where(filled, local, 9.0), facts)

    def judge(self, cutouts: Cutouts) -> tuple[Tensor, Tensor, Tensor]:
        """For N cut-outs: logits (N, 3), the object's centre (N, 2), and logits from the picture alone.

        Those have a loss of their own: the box head's mistakes are too few to learn shapes from.
        """
        dtype, first = self.shape.weight.dtype, cutouts.facts[:, : self.classes]
        seen = self.look(self._draw(cutouts.points).to(dtype)).permute(0, 2, 3, 1).flatten(1)
        hidden = self.mix(self.shape(seen) + self.known(cutouts.facts[:, self.classes :].to(dtype)))
        own = 2 * self.opinion(hidden).float() - 3
        both = torch.cat([first, own.detach()], 1).clamp(-9, 9) / 3
        out = self.verdict(self.weigh(torch.cat([both.to(dtype), hidden], 1))).float()
        share, offset, centre = out.split(self.classes, 1)
        return first + share.tanh() * (own.detach() - first) + offset, centre / 8, own

    def _draw(self, points: Tensor) -> Tensor:
        """(N, slices, pixels, pixels): in each slice of depth, how near the nearest point is. 0 is empty."""
        depth, across, up = (points / 2 + 0.5).unbind(2)
        inside = (points.abs() < 0.999).all(2)
        depth = depth * self.slices
        index = ((up * self.pixels).floor() * self.pixels + (across * self.pixels).floor()) * self.slices
        index = torch.where(inside, index + depth.floor(), 0.0).long()
        picture = points.new_zeros([points.shape[0], self.pixels * self.pixels * self.slices])
        picture.scatter_reduce_(1, index, torch.where(inside, 1.5 - depth.frac(), 0.0), "amax")
        return picture.view(-1, self.pixels, self.pixels, self.slices).permute(0, 3, 1, 2)
