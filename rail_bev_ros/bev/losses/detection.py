"""The losses of Rail-BEV: centres, boxes and the camera, with those of the rails added."""

import torch
from torch import Tensor
from torch.nn import functional

from rail_bev_ros.bev.losses.matching import class_weight, found_within_m, nearest_box, trust
from rail_bev_ros.bev.losses.rails import rail_losses, weighted_mean
from rail_bev_ros.bev.losses.silhouettes import ReplayBuffer, label_cutouts, silhouette_losses
from rail_bev_ros.bev.losses.targets import IGNORED, Batch
from rail_bev_ros.bev.model.network import RailBev
from rail_bev_ros.bev.model.objects import Candidates, rank_cells
from rail_bev_ros.bev.model.raster import CELL_M, COLUMNS, FIRST_X_M, FIRST_Y_M, ROWS
from rail_bev_ros.geometry.boxes import LABELS

_PROPOSED, _TAUGHT = 144, 16


def rail_bev_losses(network: RailBev, batch: Batch, fuse: bool, memory: ReplayBuffer) -> dict[str, Tensor]:
    with torch.no_grad():
        raster = network.rasteriser(batch.points)
    dense = network.trunk(raster.coarse, raster.near)
    # The labelled cells join the list, so that the box head learns before the centre head finds anything.
    taught = batch.boxes[:, :_TAUGHT, :2] + 0.3 * torch.randn_like(batch.boxes[:, :_TAUGHT, :2])
    cells = torch.cat([rank_cells(dense.centres[:, :3].detach()).topk(_PROPOSED)[1], cell_of(taught)], 1)
    found = network.objects(raster, dense, cells)
    logits, boxes = found.logits.detach()[:, :_PROPOSED], found.boxes.detach()[:, :_PROPOSED]
    samples = memory.recall(label_cutouts(network.silhouettes, raster, logits, boxes, batch))
    camera = None
    if fuse:
        with torch.no_grad():
            logits, boxes = network.silhouettes(raster, logits, boxes)
        camera = logits, logits + network.fusion(logits, boxes, batch.image, batch.projection, None)
    return {
        "centre": centre_loss(dense.centres[:, :3], batch),
        **_object_losses(found, camera, batch),
        **silhouette_losses(network.silhouettes, samples),
        **rail_losses(network, raster, dense, batch),
    }


def cell_of(xy: Tensor) -> Tensor:
    """The flat index of the grid cell at, or nearest to, each of (..., 2+)."""
    row = ((xy[..., 0] - FIRST_X_M) / CELL_M).long().clamp(0, ROWS - 1)
    column = ((xy[..., 1] - FIRST_Y_M) / CELL_M).long().clamp(0, COLUMNS - 1)
    return row * COLUMNS + column


def centre_loss(logits: Tensor, batch: Batch) -> Tensor:
    """CenterNet's focal loss on (B, classes, ROWS, COLUMNS)."""
    frames, classes, rows, columns = logits.shape
    boxes, label = batch.boxes, batch.boxes[..., 7].long()
    steps = torch.arange(-3, 4, device=logits.device)
    row = ((boxes[..., 0] - FIRST_X_M) / CELL_M).floor().long()[..., None, None] + steps[:, None]
    column = (boxes[..., 1] / CELL_M + columns / 2).floor().long()[..., None, None] + steps
    sigma = (boxes[..., 3:5].prod(2).sqrt() / 3).clamp(0.55, 1.2)[..., None, None]
    bell = (-(steps[:, None] ** 2 + steps**2) * CELL_M**2 / (2 * sigma**2)).exp()
    bell = bell * ((row >= 0) & (row < rows) & (column >= 0) & (column < columns))
    index = (label[..., None, None] * rows + row.clamp(0, rows - 1)) * columns + column.clamp(0, columns - 1)
    heat = logits.new_zeros(frames, (classes + 2) * rows * columns)
    heat = heat.scatter_reduce_(1, index.flatten(1), bell.flatten(1), "amax").view(frames, -1, rows, columns)
    peak = heat[:, :classes] == 1
    spared = (1 - torch.maximum(heat[:, :classes], heat[:, IGNORED, None])) ** 4 * trust(batch)[
        :, None, None, None
    ]
    score = logits.sigmoid()
    loss = torch.where(
        peak, (1 - score) ** 2 * functional.softplus(-logits), spared * score**2 * functional.softplus(logits)
    )
    return loss.sum() / peak.sum().clamp(min=1)


def box_code(boxes: Tensor) -> Tensor:
    """Labelled boxes (..., 8) in the form that the box head regresses."""
    yaw = 2 * boxes[..., 6:7]
    return torch.cat([boxes[..., :3], boxes[..., 3:6].clamp(min=0.1).log(), yaw.sin(), yaw.cos()], -1)


def _object_losses(
    found: Candidates, camera: tuple[Tensor, Tensor] | None, batch: Batch
) -> dict[str, Tensor]:
    """`camera` is the proposals' final logits, without the image and with it."""
    first, near_first = nearest_box(found.middle, batch.boxes)
    offset = weighted_mean(
        (found.guess - first[..., :2]).abs().sum(2), near_first & (first[..., 7] < IGNORED)
    )
    truth, near = nearest_box(found.guess, batch.boxes)
    label = truth[..., 7].long()
    error = (found.boxes - box_code(truth)).abs()
    box = weighted_mean(
        2 * error[..., :2].sum(2) + error[..., 2:6].sum(2) / 2 + error[..., 6:].sum(2) / 4,
        near & (label < IGNORED),
    )

    hit = near & (error[..., :2].detach().norm(dim=2) < found_within_m(truth))
    wanted = ((label[..., None] == torch.arange(len(LABELS), device=label.device)) & hit[..., None]).float()
    weight = class_weight(truth, near, batch)
    weight[:, _PROPOSED:] *= 0.2

    def classes(logits: Tensor) -> Tensor:
        count = logits.shape[1]
        each = functional.binary_cross_entropy_with_logits(logits, wanted[:, :count], reduction="none").sum(2)
        return (each * weight[:, :count]).sum() / (hit * weight).sum().clamp(min=16)

    losses = {"offset": offset / 2, "box": box, "class": 2 * classes(found.logits)}
    if camera is not None:
        losses["camera"] = 2 * (classes(camera[1]) - classes(camera[0]))
    return losses
