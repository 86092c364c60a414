"""The losses of the silhouette head, over a memory of recent cut-outs.

A cut-out is a thousand times cheaper than a frame, so each is used several times, mixed with other frames'.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rail_bev_ros.bev.losses.matching import class_weight, found_within_m, nearest_box
from rail_bev_ros.bev.losses.rails import weighted_mean
from rail_bev_ros.bev.losses.targets import IGNORED, PADDING, Batch
from rail_bev_ros.bev.model.objects import rotated
from rail_bev_ros.bev.model.raster import Raster
from rail_bev_ros.bev.model.silhouettes import Cutouts, Silhouettes, sight_line, suppress_duplicates
from rail_bev_ros.geometry.boxes import LABELS

_PER_FRAME, _USES, _CAPACITY = 48, 6, 1 << 17


class LabelledCutouts(NamedTuple):
    """N cut-outs. `centre` (N, 2) is their object's, and `within` (N,) how near counts, in the same units.
    `label` (N,) is the object's, or PADDING where there is none.
    """

    points: Tensor
    facts: Tensor
    centre: Tensor
    within: Tensor
    label: Tensor
    weight: Tensor


@torch.no_grad()
def label_cutouts(
    head: Silhouettes, raster: Raster, logits: Tensor, boxes: Tensor, batch: Batch
) -> LabelledCutouts:
    """Of the box head's candidates (B, K), the likelier ones, with some of the rest."""
    worth = suppress_duplicates(logits, boxes)
    chosen = (worth + 2 * torch.randn_like(worth)).topk(_PER_FRAME)[1][..., None]
    logits, boxes = logits.take_along_dim(chosen, 1), boxes.take_along_dim(chosen, 1)
    cutouts, (truth, near) = head.cut(raster, logits, boxes), nearest_box(boxes[..., :2], batch.boxes)
    cos, sin, reach = sight_line(boxes)
    x, y = ((truth[..., :2] - boxes[..., :2]) / reach[..., None]).unbind(2)
    fields = (
        cutouts.points.half(),
        cutouts.facts,
        rotated(x, y, cos, -sin),
        found_within_m(truth) / reach,
        torch.where(near, truth[..., 7].long(), PADDING),
        class_weight(truth, near, batch),
    )
    return LabelledCutouts(*(field.flatten(0, 1) for field in fields))


class ReplayBuffer:
    """The newest samples. Nothing here waits for the device."""

    def __init__(self) -> None:
        self.stored: LabelledCutouts | None = None

    def recall(self, new: LabelledCutouts) -> LabelledCutouts:
        """Take in the new samples, and draw several times as many."""
        count, device = len(new.label), new.label.device
        if self.stored is None:
            self.stored = LabelledCutouts(*(field.new_empty(_CAPACITY, *field.shape[1:]) for field in new))
            self.added = torch.zeros((), dtype=torch.long, device=device)
        slots = (self.added + torch.arange(count, device=device)) % _CAPACITY
        for store, field in zip(self.stored, new, strict=True):
            store.index_copy_(0, slots, field)
        self.added += count
        drawn = torch.randint(2**62, (_USES * count,), device=device) % self.added.clamp(max=_CAPACITY)
        return LabelledCutouts(*(store.index_select(0, drawn) for store in self.stored))


def silhouette_losses(head: Silhouettes, samples: LabelledCutouts) -> dict[str, Tensor]:
    samples = _varied(samples)
    logits, centre, own = head.judge(Cutouts(samples.points, samples.facts))
    error, label = centre - samples.centre, samples.label
    hit = (label < IGNORED) & (error.detach().norm(dim=1) < samples.within)
    wanted = (label[:, None] == torch.arange(len(LABELS), device=label.device)) & hit[:, None]

    def classes(logits: Tensor) -> Tensor:
        each = functional.binary_cross_entropy_with_logits(logits, wanted.float(), reduction="none")
        return weighted_mean(each.sum(1), samples.weight)

    return {
        "silhouette": 4 * classes(own),
        "verdict": 2 * classes(logits),
        "recentre": 2 * weighted_mean(error.abs().sum(1), label < IGNORED),
    }


def _varied(samples: LabelledCutouts) -> LabelledCutouts:
    """Mirrored, stretched, leant, shifted and roughened: no real body has a simulated one's proportions."""
    points = samples.points.float()
    count, device = len(points), points.device
    chance, normal = torch.rand(2, count, 1, device=device), torch.randn(8, count, 1, device=device)
    depth, across, up = points.unbind(2)
    along_scale, across_scale = 1 + 0.08 * normal[0], (1 + 0.08 * normal[1]) * (chance[0] - 0.5).sign()
    shift = 0.03 * normal[2:5]
    moved = [
        depth * along_scale + up * 0.05 * normal[5] + shift[0],
        across * across_scale + up * 0.04 * normal[6] + shift[1],
        up * (1 + 0.04 * normal[7]) + shift[2],
    ]
    points = torch.stack(moved, 2) + torch.randn_like(points) * (0.025 * chance[1, ..., None] ** 3)
    centre = samples.centre * torch.cat([along_scale, across_scale], 1) + torch.cat([shift[0], shift[1]], 1)
    return samples._replace(points=points, centre=centre)
