"""The losses of Rail-BEV: centres, boxes, and rails by a dense loss beside the Chamfer distance."""

import torch
from torch import Tensor
from torch.nn import functional

from rail_bev_ros.bev.network import RailBev
from rail_bev_ros.bev.objects import Candidates, rank_cells
from rail_bev_ros.bev.raster import CELL_M, COLUMNS, FIRST_X_M, FIRST_Y_M, ROWS
from rail_bev_ros.bev.targets import IGNORED, Batch
from rail_bev_ros.bev.trunk import LANES, STATION_M, Dense
from rail_bev_ros.geometry.boxes import LABELS

_PROPOSED, _TAUGHT = 96, 24
# By label, then for ignored boxes and padding: how near a candidate must start to be taught an object,
# and how near it must end to count as having found it.
_TAUGHT_WITHIN_M = (1.0, 2.4, 1.4, 1.4, 1e-6)
_FOUND_WITHIN_M = (0.45, 1.4, 0.8, 0.0, 0.0)
# Where labels are partial, a response with no label is often a real object.
_UNLABELLED_WEIGHT = 0.1


def rail_bev_losses(network: RailBev, batch: Batch, fuse: bool) -> dict[str, Tensor]:
    with torch.no_grad():
        raster = network.rasteriser(batch.points)
    dense = network.trunk(raster.coarse, raster.near)
    # The labelled cells join the list, so that the box head learns before the centre head finds anything.
    taught = batch.boxes[:, :_TAUGHT, :2] + 0.3 * torch.randn_like(batch.boxes[:, :_TAUGHT, :2])
    row = ((taught[..., 0] - FIRST_X_M) / CELL_M).long().clamp(0, ROWS - 1)
    column = ((taught[..., 1] - FIRST_Y_M) / CELL_M).long().clamp(0, COLUMNS - 1)
    cells = torch.cat(
        [rank_cells(dense.centres[:, :3].detach()).topk(_PROPOSED)[1], row * COLUMNS + column], 1
    )
    found = network.objects(raster, dense, cells)
    fused = None
    if fuse:
        logits = found.logits.detach()[:, :_PROPOSED]
        fused = logits + network.fusion(
            logits, found.boxes.detach()[:, :_PROPOSED], batch.image, batch.projection, None
        )
    return {
        "centre": centre_loss(dense.centres[:, :3], batch),
        **_object_losses(found, fused, batch),
        **_rail_losses(network, dense, batch),
    }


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
    spared = (1 - torch.maximum(heat[:, :classes], heat[:, IGNORED, None])) ** 4 * _trust(batch)[
        :, None, None, None
    ]
    score = logits.sigmoid()
    loss = torch.where(
        peak, (1 - score) ** 2 * functional.softplus(-logits), spared * score**2 * functional.softplus(logits)
    )
    return loss.sum() / peak.sum().clamp(min=1)


def _trust(batch: Batch) -> Tensor:
    return torch.where(batch.partial, _UNLABELLED_WEIGHT, 1.0)


def _by_label(values: tuple[float, ...], boxes: Tensor) -> Tensor:
    return torch.tensor(values).to(boxes.device, non_blocking=True)[boxes[..., 7].long()]


def _nearest(xy: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """For places (B, K, 2): the box (B, K, 8) that each should find, and whether it is near enough."""
    distance = (xy.detach()[:, :, None] - boxes[:, None, :, :2]).norm(dim=3) + 1e-3
    share, index = (distance / _by_label(_TAUGHT_WITHIN_M, boxes)[:, None]).min(2)
    return boxes.gather(1, index[..., None].expand(-1, -1, 8)), share < 1


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def box_code(boxes: Tensor) -> Tensor:
    """Labelled boxes (..., 8) in the form that the box head regresses."""
    yaw = 2 * boxes[..., 6:7]
    return torch.cat([boxes[..., :3], boxes[..., 3:6].clamp(min=0.1).log(), yaw.sin(), yaw.cos()], -1)


def _object_losses(found: Candidates, fused: Tensor | None, batch: Batch) -> dict[str, Tensor]:
    first, near_first = _nearest(found.middle, batch.boxes)
    offset = _mean((found.guess - first[..., :2]).abs().sum(2), near_first & (first[..., 7] < IGNORED))
    truth, near = _nearest(found.guess, batch.boxes)
    label = truth[..., 7].long()
    error = (found.boxes - box_code(truth)).abs()
    box = _mean(
        2 * error[..., :2].sum(2) + error[..., 2:6].sum(2) / 2 + error[..., 6:].sum(2) / 4,
        near & (label < IGNORED),
    )

    hit = near & (error[..., :2].detach().norm(dim=2) < _by_label(_FOUND_WITHIN_M, truth))
    wanted = ((label[..., None] == torch.arange(len(LABELS), device=label.device)) & hit[..., None]).float()
    weight = torch.where(near, (label != IGNORED).float(), _trust(batch)[:, None])
    weight[:, _PROPOSED:] *= 0.2

    def classes(logits: Tensor) -> Tensor:
        count = logits.shape[1]
        each = functional.binary_cross_entropy_with_logits(logits, wanted[:, :count], reduction="none").sum(2)
        return (each * weight[:, :count]).sum() / (hit * weight).sum().clamp(min=16)

    losses = {"offset": offset / 2, "box": box, "class": 2 * classes(found.logits)}
    if fused is not None:
        losses["camera"] = 2 * (classes(fused) - classes(found.logits.detach()[:, :_PROPOSED]))
    return losses


def _rail_losses(network: RailBev, dense: Dense, batch: Batch) -> dict[str, Tensor]:
    y, z, roll, seen = batch.tracks.transpose(1, 2).unbind(3)
    ahead, behind = y.roll(-1, 1) - y, y - y.roll(1, 1)
    slope = torch.stack([ahead, behind]).nanmean(0).nan_to_num() / STATION_M
    known = y.abs() < -FIRST_Y_M
    truth = torch.stack([y, z, roll, slope], 3).nan_to_num()
    lanes = FIRST_Y_M + (torch.arange(LANES, device=y.device) + 0.5) * STATION_M
    apart = torch.where(known[:, :, None], (truth[:, :, None, :, 0] - lanes[:, None]).abs(), 1e3)
    whole = ~batch.partial[:, None]

    # The ego track is one choice of lane per station. Its chosen lane is taught even when wrong,
    # so that the error it predicts covers that mistake too.
    ego, ego_known, ego_seen = network.control_points(dense.ego), known[..., 0], seen[..., 0].nan_to_num()
    weight = ego_known * (0.25 + 0.75 * ego_seen)
    share = (1 - apart[..., 0] / STATION_M).clamp(min=0)
    lane = _mean(-(share * dense.ego[..., 0].log_softmax(2)).sum(2), weight)
    chosen = dense.ego[..., 0] == dense.ego[..., 0].amax(2, keepdim=True)
    ego_fit = _fit(ego, truth[:, :, None, 0], torch.maximum(share, chosen) * weight[..., None], whole)
    sight = functional.binary_cross_entropy_with_logits(dense.ego_seen, ego_seen, reduction="none")
    nearness = 1 + 4 * (ego[:, :, 0, 0] < 20)

    others = network.control_points(dense.others)
    distance, index = apart[..., 1:].min(3)
    nearest = truth[:, :, 1:].gather(2, index[..., None].expand(-1, -1, -1, 4))
    present = distance < 0.55 * STATION_M
    judged = (present | (distance > 0.75 * STATION_M)) & (whole[..., None] | (distance < 1.5 * STATION_M))
    presence = functional.binary_cross_entropy_with_logits(
        dense.others[..., 0], present.float(), reduction="none"
    )
    return {
        "lane": lane,
        "ego": ego_fit,
        "sight": 2 * _mean(sight, (whole | ego_known) * nearness),
        "presence": (presence * judged).sum() / present.sum().clamp(min=64),
        "others": 0.6 * _fit(others, nearest, distance < 0.75 * STATION_M, whole),
        "chamfer": 0.1 * _chamfer(others, truth[:, :, 1:, 0], known[..., 1:], judged),
    }


def _fit(points: Tensor, truth: Tensor, weight: Tensor, whole: Tensor) -> Tensor:
    """Laplace likelihood of y and z under the predicted deviations, and L1 on roll and slope.

    Partial labels are drawn flat, so only their y and slope are believed.
    """
    error = (points[..., 1:5] - truth).abs()
    scale = points[..., 5:7] / 2**0.5
    likelihood = error[..., :2] / scale + (scale / 0.005).log()
    upright = (0.4 * likelihood[..., 1] + 10 * error[..., 2]) * whole[..., None]
    return 0.5 * _mean(likelihood[..., 0] + 6 * error[..., 3] + upright, weight)


def _chamfer(points: Tensor, y: Tensor, known: Tensor, judged: Tensor) -> Tensor:
    """The Chamfer distance between confident control points (B, S, LANES, 8) and true ones (B, S, T).

    Both sets lie on the same stations, so the nearest point is sought within each; 1 m bounds a miss.
    """
    confident = (points[..., 7] > 0.3) & judged
    squared = (points[..., 1, None] - y[:, :, None]).square().clamp(max=1)
    to_truth = torch.where(known[:, :, None], squared, 1.0).amin(3)
    to_points = torch.where(confident[..., None], squared, 1.0).amin(2)
    return _mean(to_truth, confident) + _mean(to_points, known)
