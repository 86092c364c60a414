"""The paper's section 3.5: segmentation, auxiliary semantic and spatial distribution losses."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rail_bev_ros.dla.model.blocks import linear_norm
from rail_bev_ros.dla.model.pyramid import Pyramid, Stage
from rail_bev_ros.parameters import Settings, setting


class LossSettings(Settings):
    """An auxiliary loss weighs `start * decay ** progress`."""

    semantic: float = setting(1.0, "Starting weight of the auxiliary semantic loss. 0: left out", 0)
    semantic_decay: float = setting(0.3, "Share of that weight left at the end", 0)
    spatial: float = setting(0.25, "Starting weight of the spatial distribution loss. 0: left out", 0)
    spatial_decay: float = setting(0.005, "Share of that weight left at the end", 0)
    class_balance: float = setting(0.5, "A class weighs its frequency to the power of minus this", 0)
    label_smoothing: float = setting(0.2, "Share of each label spread over all classes", 0, 0.99)
    overlap: float = setting(0.0, "Weight of a soft IoU loss, which the paper does not have", 0)


class Objective(nn.Module):
    """Holds the auxiliary heads, which exist only in training, and the class frequencies seen so far."""

    counts: Tensor

    def __init__(self, settings: LossSettings, widths: tuple[int, ...], classes: int) -> None:
        super().__init__()
        self.settings = settings
        self.semantic = nn.ModuleList(nn.Linear(width, classes) for width in widths if settings.semantic)
        self.spatial = nn.ModuleList(
            nn.Sequential(linear_norm(width, 32), nn.GELU(), nn.Linear(32, 3, bias=False))
            for width in widths
            if settings.spatial
        )
        self.register_buffer("counts", torch.ones(classes, dtype=torch.float64))

    def forward(
        self,
        logits: Tensor,
        encoded: list[Tensor],
        pyramid: Pyramid,
        labels: Tensor,
        progress: float | Tensor,
    ) -> dict[str, Tensor]:
        """`labels` (M,) are class indices or `UNLABELLED`, in the order of the logits."""
        settings, truth = self.settings, self._one_hot(labels)
        self.counts += truth.sum(0)
        # The floor keeps a class that has hardly been seen from taking over a step.
        weights = ((self.counts / self.counts.sum()).clamp(min=1e-3) ** -settings.class_balance).float()
        terms = {"segmentation": self._cross_entropy(logits, truth, weights)}
        if settings.overlap:
            terms["overlap"] = settings.overlap * overlap_loss(logits, truth)
        if settings.semantic:
            parts = []
            for head, features, stage in zip(self.semantic, encoded, pyramid.stages, strict=True):
                labels = labels[stage.filled((stage.starts[:-1] + stage.starts[1:]) // 2)]
                parts.append(self._cross_entropy(head(features), self._one_hot(labels), weights))
            terms["semantic"] = (
                settings.semantic * _decayed(settings.semantic_decay, progress) * torch.stack(parts).mean()
            )
        if settings.spatial:
            triples = zip(self.spatial, encoded, pyramid.stages, strict=True)
            parts = [spatial_loss(head(features).float(), stage) for head, features, stage in triples]
            terms["spatial"] = (
                settings.spatial * _decayed(settings.spatial_decay, progress) * torch.stack(parts).mean()
            )
        return terms

    def _one_hot(self, labels: Tensor) -> Tensor:
        return (labels[:, None] == torch.arange(len(self.counts), device=labels.device)).float()

    def _cross_entropy(self, logits: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        """Equation 11. Smoothing is weighted by the true class, so it does not favour rare ones."""
        smoothing = self.settings.label_smoothing
        weighted = truth * weights
        target = (1 - smoothing) * weighted + smoothing * weighted.mean(1, keepdim=True)
        return -(target * functional.log_softmax(logits.float(), 1)).sum() / weighted.sum().clamp(min=1e-6)


def _decayed(decay: float, progress: float | Tensor) -> Tensor:
    progress = torch.as_tensor(progress)
    return torch.full_like(progress, decay) ** progress


def spatial_loss(embedded: Tensor, stage: Stage) -> Tensor:
    """Equation 13 for one stage, given g(F) as (N, 3). Offsets are in cells, which is what gamma does."""
    others = embedded.index_select(0, stage.neighbours.flatten()).view(*stage.neighbours.shape, 3)
    return functional.mse_loss(embedded[:, None] - others, stage.offsets[..., :3]) * 3


def overlap_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """One minus the soft IoU, averaged over the classes that are present. `truth` is one-hot, or all 0."""
    chance = logits.float().softmax(1) * truth.sum(1, keepdim=True)
    shared, actual = (chance * truth).sum(0), truth.sum(0)
    present = (actual > 0).float()
    return ((1 - shared / (chance.sum(0) + actual - shared + 1)) * present).sum() / present.sum().clamp(min=1)
