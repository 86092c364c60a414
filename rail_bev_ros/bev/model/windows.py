"""Samples the points about a place, in tensors of fixed size."""

from typing import Final

import torch
from torch import Tensor, nn
from torch.nn import functional

from rail_bev_ros.bev.model.raster import CELL_M, COLUMNS, FIRST_X_M, FIRST_Y_M, ROWS, Raster


class Windows(nn.Module):
    cell_m: Final[float] = CELL_M
    first_x_m: Final[float] = FIRST_X_M
    first_y_m: Final[float] = FIRST_Y_M
    rows: Final[int] = ROWS
    columns: Final[int] = COLUMNS

    def __init__(self, samples: int) -> None:
        super().__init__()
        self.samples = samples

    def forward(self, raster: Raster, centre: Tensor, half: Tensor) -> tuple[Tensor, Tensor]:
        """Even samples (B, K, W, S, 4) of W squares about each `centre` (B, K, 2), and which hold any point.

        `half` (..., W) is half of each square's side in cells, 4 at most. An empty one gives its centre.
        """
        device, half = centre.device, half[..., None]
        frame = torch.arange(centre.shape[0], device=device)[:, None, None, None]
        corner_row = ((centre[..., 0] - self.first_x_m) / self.cell_m).round().long()[..., None, None]
        corner_column = ((centre[..., 1] - self.first_y_m) / self.cell_m).round().long()[..., None, None]
        row = corner_row - half + torch.arange(8, device=device)
        wanted = (row < corner_row + half) & (row >= 0) & (row < self.rows)
        base = (frame * self.rows + row.clamp(0, self.rows - 1)) * self.columns
        first = raster.starts[base + (corner_column - half).clamp(0, self.columns)]
        count = (raster.starts[base + (corner_column + half).clamp(0, self.columns)] - first) * wanted
        ends = count.cumsum(3)
        total = ends[..., 7:]
        rank = (2 * torch.arange(self.samples, device=device) + 1) * total // (2 * self.samples)
        run = torch.searchsorted(ends, rank, right=True).clamp(max=7)
        index = ((first + count - ends).gather(3, run) + rank).clamp(0, raster.order.shape[0] - 1)
        filled = total > 0
        empty = functional.pad(centre, [0, 2])[:, :, None, None]
        points = raster.points.index_select(0, raster.order.take(index).flatten()).unflatten(0, index.shape)
        return torch.where(filled[..., None], points, empty), filled
