"""A standard CenterPoint-Pillar over Rail-BEV's area: the yardstick for its speed and accuracy."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rail_bev_ros.bev.losses.detection import box_code, cell_of, centre_loss
from rail_bev_ros.bev.losses.targets import IGNORED, Batch
from rail_bev_ros.bev.model.raster import CELL_M, COLUMNS, FIRST_X_M, FIRST_Y_M, ROWS, relative_intensity
from rail_bev_ros.bev.model.trunk import conv_block
from rail_bev_ros.geometry.boxes import LABELS

PILLAR_M = 0.2
WIDTHS, DEPTHS = (64, 128, 256), (3, 5, 5)
_STRIDE = round(CELL_M / PILLAR_M)
_SPARE = 4096
_MOST_BOXES = 500


class CenterPointPillar(nn.Module):
    """Pillar features, a SECOND backbone and neck at a stride of four, and a head per quantity."""

    def __init__(self) -> None:
        super().__init__()
        self.pillar = nn.Sequential(nn.Linear(10, 64, bias=False), nn.BatchNorm1d(64), nn.ReLU(inplace=True))
        self.stages = nn.ModuleList(
            nn.Sequential(
                conv_block(inputs, width, stride=(2, 2)), *(conv_block(width, width) for _ in range(depth))
            )
            for inputs, width, depth in zip((64, *WIDTHS), WIDTHS, DEPTHS, strict=False)
        )
        upward = nn.Sequential(
            nn.ConvTranspose2d(256, 128, 2, 2, bias=False), nn.BatchNorm2d(128), nn.ReLU(inplace=True)
        )
        self.necks = nn.ModuleList(
            [conv_block(64, 128, (2, 2), (2, 2)), conv_block(128, 128, (1, 1)), upward]
        )
        self.shared = conv_block(384, 64)
        self.heads = nn.ModuleList(
            nn.Sequential(conv_block(64, 64), nn.Conv2d(64, outputs, 3, padding=1))
            for outputs in (len(LABELS), 2, 1, 3, 2)
        )

    def forward(self, points: Tensor) -> tuple[Tensor]:
        """Candidates (500, 10) from points (N, 4), both as `RailBev.forward` has them."""
        logits, codes = self.dense(points[None])
        scores = logits.sigmoid()
        scores = (scores * (scores == functional.max_pool2d(scores, 3, 1, 1))).flatten(2)[0].T
        cells = scores.amax(1).topk(_MOST_BOXES).indices
        code = codes[0, cells]
        return (
            torch.cat(
                [code[:, :3], code[:, 3:6].exp(), code[:, 6:7].atan2(code[:, 7:]) / 2, scores[cells]], 1
            ),
        )

    def dense(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Class logits (B, 3, ROWS, COLUMNS), and each cell's box (B, cells, 8) as `box_code` has it."""
        x, levels = self._canvas(points), []
        for stage, neck in zip(self.stages, self.necks, strict=True):
            x = stage(x)
            levels.append(neck(x))
        x = self.shared(torch.cat(levels, 1))
        logits, *parts = (head(x).float() for head in self.heads)
        cell = torch.arange(ROWS * COLUMNS, device=points.device)
        middle = torch.stack(
            [FIRST_X_M + (cell // COLUMNS + 0.5) * CELL_M, FIRST_Y_M + (cell % COLUMNS + 0.5) * CELL_M], 1
        )
        return logits - 6, torch.cat(parts, 1).flatten(2).mT + functional.pad(middle, [0, 6])

    def _canvas(self, points: Tensor) -> Tensor:
        frames, rows, columns = len(points), ROWS * _STRIDE, COLUMNS * _STRIDE
        place = torch.stack([points[..., 0] - FIRST_X_M, points[..., 1] - FIRST_Y_M], 2) / PILLAR_M
        inside = (place >= 0).all(2) & (place[..., 0] < rows) & (place[..., 1] < columns)
        points, place = (values.where(inside[..., None], 0.0) for values in (points, place))
        frame, pillars = torch.arange(frames, device=points.device)[:, None], frames * rows * columns
        spare = pillars + torch.arange(points.shape[1], device=points.device) % _SPARE
        pillar = (
            ((frame * rows + place[..., 0].long()) * columns + place[..., 1].long())
            .where(inside, spare)
            .flatten()
        )
        xyz = points[..., :3].flatten(0, 1)
        sums = xyz.new_zeros(pillars + _SPARE, 4).index_add_(
            0, pillar, functional.pad(xyz, [0, 1], value=1.0)
        )[pillar]
        intensity = relative_intensity(points[..., 3]).flatten()[:, None]
        spread = xyz - sums[:, :3] / sums[:, 3:]
        described = torch.cat(
            [
                xyz[:, :2] / 50,
                xyz[:, 2:],
                intensity,
                spread,
                place.flatten(0, 1) % 1 - 0.5,
                xyz[:, 2:].clamp(-1, 3),
            ],
            1,
        )
        features = self.pillar(described.to(next(self.parameters()).dtype))
        canvas = features.new_zeros(pillars + _SPARE, 64).scatter_reduce_(
            0, pillar[:, None].expand(-1, 64), features, "amax"
        )
        return canvas[:pillars].view(frames, rows, columns, 64).permute(0, 3, 1, 2)


def baseline_losses(network: CenterPointPillar, batch: Batch) -> dict[str, Tensor]:
    logits, codes = network.dense(batch.points)
    found, labelled = (
        codes.gather(1, cell_of(batch.boxes)[..., None].expand(-1, -1, 8)),
        batch.boxes[..., 7] < IGNORED,
    )
    error = (found - box_code(batch.boxes)).abs().sum(2)
    return {
        "centre": centre_loss(logits, batch),
        "box": 0.25 * (error * labelled).sum() / labelled.sum().clamp(min=1),
    }
