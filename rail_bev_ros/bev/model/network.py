"""Rail-BEV: points and an optional image in, boxes and rail control points out."""

from typing import Final

import torch
from torch import Tensor, nn
from torch.nn import functional

from rail_bev_ros.bev.model.fusion import Fusion
from rail_bev_ros.bev.model.objects import ObjectHead, rank_cells
from rail_bev_ros.bev.model.rail_lock import RailLock, best_scored, refitted
from rail_bev_ros.bev.model.raster import FIRST_X_M, FIRST_Y_M, Rasteriser
from rail_bev_ros.bev.model.silhouettes import Silhouettes
from rail_bev_ros.bev.model.trunk import STATION_M, Trunk
from rail_bev_ros.geometry.boxes import LABELS

MOST_CANDIDATES = 512
MOST_CONTROL_POINTS = 1024


class RailBev(nn.Module):
    station_m: Final[float] = STATION_M
    first_x_m: Final[float] = FIRST_X_M
    first_y_m: Final[float] = FIRST_Y_M
    most_candidates: Final[int] = MOST_CANDIDATES
    most_control_points: Final[int] = MOST_CONTROL_POINTS
    least_logit: Final[float] = -2.8

    def __init__(self) -> None:
        super().__init__()
        self.labels = list(LABELS)
        self.rasteriser, self.trunk, self.objects, self.fusion = Rasteriser(), Trunk(), ObjectHead(), Fusion()
        self.lock, self.silhouettes = RailLock(), Silhouettes()
        self.to(memory_format=torch.channels_last)

    def forward(
        self,
        points: Tensor,
        image: Tensor | None = None,
        projection: Tensor | None = None,
        lens: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`points` (N, 4) are x, y, z in the train frame and intensity on any scale; rows of NaN are padding.
        `image` is (H, W, 3) uint8 BGR, `projection` (3, 4), and `lens` as `Fusion` takes it, without the
        batch.

        Returns candidates (K, 10), with duplicates: x, y, z, length, width, height, yaw and a score per
        label; and control points on the ego track's centre line (STATIONS, 8) and on the others' (M, 8): x,
        y, z, roll, slope dy/dx, the standard deviations of y and z, and a score.
        """
        raster = self.rasteriser(torch.cat([points, points.new_full([1, 4], float("nan"))])[None])
        dense = self.trunk(raster.coarse, raster.near)
        rank, cells = rank_cells(dense.centres[:, :3]).topk(self.most_candidates, 1)
        likely = rank > self.least_logit
        if not points.is_cuda:
            # A GPU does the whole list as fast as part of it, and needs fixed sizes for its graph.
            count = int(likely.sum().clamp(min=1))
            cells, likely = cells[:, :count], likely[:, :count]
        found = self.objects(raster, dense, cells)
        logits = torch.where(likely[..., None], found.logits, -1e2)
        logits, boxes = self.silhouettes(raster, logits, found.boxes)
        if image is not None and projection is not None:
            if lens is not None:
                lens = lens[None]
            logits = logits + self.fusion(logits, boxes, image[None], projection[None], lens)
        yaw = torch.atan2(boxes[..., 6:7], boxes[..., 7:]) / 2
        candidates = torch.cat([boxes[..., :3], boxes[..., 3:6].clamp(-3, 3).exp(), yaw, logits.sigmoid()], 2)

        ego = best_scored(dense.ego[..., 0], self.control_points(dense.ego))
        logits, choices = self.lock(raster.strips, ego)
        logits, choices = self.lock(raster.strips, refitted(ego, best_scored(logits, choices)))
        locked, far = best_scored(logits, choices)[0], ego[0, logits.shape[1] :]
        # The far stations keep the last correction, so that the line has no step.
        moved = functional.pad((locked[-1] - ego[0, logits.shape[1] - 1])[1:4], [1, 4])
        ego = torch.cat([torch.cat([locked, far + moved])[:, :7], dense.ego_seen[0, :, None].sigmoid()], 1)
        others = self.control_points(dense.others)[0].flatten(0, 1)
        return candidates[0], ego, others[others[:, 7].topk(self.most_control_points)[1]]

    def control_points(self, bins: Tensor) -> Tensor:
        """The rail head's fields (B, STATIONS, LATERAL_BINS, 7) as control points (..., 8)."""
        logit, offset, z, roll, slope, error_y, error_z = bins.unbind(3)
        x = self.first_x_m + (torch.arange(bins.shape[1], device=bins.device) + 0.5) * self.station_m
        y = self.first_y_m + (torch.arange(bins.shape[2], device=bins.device) + 0.5) * self.station_m
        sigma_y, sigma_z = 0.008 + (error_y - 1).clamp(max=4).exp(), 0.008 + (error_z - 1).clamp(max=4).exp()
        # Heights spread with range, so the head's unit grows with it and stays fine near the train.
        z = z * (0.2 + x[:, None] / 60)
        return torch.stack(
            [x[:, None].expand_as(z), y + offset, z, roll / 10, slope / 4, sigma_y, sigma_z, logit.sigmoid()],
            3,
        )
