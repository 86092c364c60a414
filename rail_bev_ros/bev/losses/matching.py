"""Which labelled box a candidate should learn from, and how much."""

from functools import cache

import torch
from torch import Tensor

from rail_bev_ros.bev.losses.targets import IGNORED, Batch

# By label, then for ignored boxes and padding: how near a candidate must start to be taught an object,
# and how near it must end to count as having found it.
_TAUGHT_WITHIN_M = (1.0, 2.4, 1.4, 1.4, 1e-6)
_FOUND_WITHIN_M = (0.45, 1.4, 0.8, 0.0, 0.0)
# Where labels are partial, a response with no label is often a real object.
_UNLABELLED_WEIGHT = 0.1


def nearest_box(xy: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """For places (B, K, 2): the box (B, K, 8) that each should find, and whether it is near enough."""
    distance = (xy.detach()[:, :, None] - boxes[:, None, :, :2]).norm(dim=3) + 1e-3
    share, index = (distance / _by_label(_TAUGHT_WITHIN_M, boxes)[:, None]).min(2)
    return boxes.gather(1, index[..., None].expand(-1, -1, 8)), share < 1


def found_within_m(boxes: Tensor) -> Tensor:
    return _by_label(_FOUND_WITHIN_M, boxes)


def trust(batch: Batch) -> Tensor:
    """How far (B,) the lack of a label means that nothing is there."""
    return torch.where(batch.partial, _UNLABELLED_WEIGHT, 1.0)


def class_weight(truth: Tensor, near: Tensor, batch: Batch) -> Tensor:
    """Each candidate's weight (B, K) in a class loss, given what `nearest_box` returned."""
    return torch.where(near, (truth[..., 7] != IGNORED).float(), trust(batch)[:, None])


def _by_label(values: tuple[float, ...], boxes: Tensor) -> Tensor:
    return _on_device(values, boxes.device)[boxes[..., 7].long()]


@cache
def _on_device(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Uploaded once, which a CUDA graph could not do."""
    return torch.tensor(values, device=device)
