"""Turns points into bird's-eye rasters, with tensors of fixed size and standard operators alone.

Every height is measured from the ground nearby and every channel says what is there, never how many points
say so. That is what lets one set of weights read sensors of any density.
"""

from typing import Final, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

CELL_M = 0.8
ROWS, COLUMNS = 320, 120
FIRST_X_M = -4.0
FIRST_Y_M = -COLUMNS * CELL_M / 2
# The near field, where rails can be resolved, is also cut into strips 0.1 m wide.
NEAR_ROWS, NEAR_COLUMNS, STRIPS = 128, 64, 8
COARSE_CHANNELS, NEAR_CHANNELS = 16, 4 * STRIPS


class Raster(NamedTuple):
    """`coarse` (B, 16, ROWS, COLUMNS) and `near` (B, 32, NEAR_ROWS, NEAR_COLUMNS) feed the network.

    `strips` (B, NEAR_ROWS, 8 * NEAR_COLUMNS, 5) is `near` laid out flat, with each strip's top z added.
    `floor` (B, ROWS, COLUMNS) is the lowest z about each cell. `points` (M, 4) have intensity from 0 to 1;
    those that show the shape of cell i are `order[starts[i] : starts[i + 1]]`.
    """

    coarse: Tensor
    near: Tensor
    strips: Tensor
    floor: Tensor
    points: Tensor
    order: Tensor
    starts: Tensor


def relative_intensity(intensity: Tensor) -> Tensor:
    """Map (B, N) onto 0 to 1, with each cloud's geometric mean at 0.5: the sensor's scale drops out."""
    lit = (intensity > 0) & (intensity < 1e30)
    logs = torch.where(lit, intensity, 1.0).log()
    mean = logs.sum(1, keepdim=True) / lit.sum(1, keepdim=True).clamp(min=1)
    return torch.sigmoid(logs - mean) * lit


def _lowest_around(lowest: Tensor, rows: int) -> Tensor:
    """The minimum of (B, R, C) over `rows` by three cells."""
    padded = functional.pad(lowest, [1, 1, rows // 2, rows // 2], value=1e3)
    across = torch.minimum(torch.minimum(padded[:, :, :-2], padded[:, :, 2:]), padded[:, :, 1:-1])
    result = across[:, : lowest.shape[1]]
    for shift in range(1, rows):
        result = torch.minimum(result, across[:, shift : shift + lowest.shape[1]])
    return result


class Rasteriser(nn.Module):
    cell_m: Final[float] = CELL_M
    first_x_m: Final[float] = FIRST_X_M
    first_y_m: Final[float] = FIRST_Y_M
    rows: Final[int] = ROWS
    columns: Final[int] = COLUMNS
    near_rows: Final[int] = NEAR_ROWS
    near_columns: Final[int] = NEAR_COLUMNS
    strips: Final[int] = STRIPS
    # Atomic updates of one address queue up on a GPU, so points that do not count go to many spare slots.
    spare: Final[int] = 4096

    def forward(self, points: Tensor) -> Raster:
        """`points` is (B, N, 4); those that are NaN or off the grid are left out."""
        batch, device = points.shape[0], points.device
        shape, cells = [batch, self.rows, self.columns], batch * self.rows * self.columns
        x, y, z, intensity = points.permute(2, 0, 1).contiguous().unbind(0)
        forward, left = (x - self.first_x_m) / self.cell_m, (y - self.first_y_m) / self.cell_m
        inside = (forward >= 0) & (forward < self.rows) & (left >= 0) & (left < self.columns) & (z.abs() < 50)
        intensity = relative_intensity(intensity * inside)
        row, across = forward.int(), (left * 128).int()
        column, frame = across >> 7, torch.arange(batch, dtype=torch.int32, device=device)[:, None]
        serial = torch.arange(x.numel(), dtype=torch.int32, device=device).view_as(x)
        spare = serial & (self.spare - 1)
        cell = (
            torch.where(inside, (frame * self.rows + row) * self.columns + column, cells + spare)
            .long()
            .flatten()
        )
        z, intensity = torch.where(inside, z, 0.0).flatten(), intensity.flatten()

        lowest = torch.full([cells + self.spare], 1e3, device=device).scatter_reduce_(0, cell, z, "amin")
        relief = z - lowest.index_select(0, cell)
        lowest = lowest[:cells].view(shape)
        floor = _lowest_around(lowest, 3)
        height = z - functional.pad(floor.flatten(), [0, self.spare]).index_select(0, cell)

        # One maximum finds each strip's highest low point, with its place in the strip and its intensity.
        near_column = column - (self.columns - self.near_columns) // 2
        near = inside & (row < self.near_rows) & (near_column >= 0) & (near_column < self.near_columns)
        strips = batch * self.near_rows * self.near_columns * self.strips
        strip = ((frame * self.near_rows + row) * self.near_columns + near_column) * self.strips + (
            across >> 4 & 7
        )
        strip = torch.where(near.flatten() & (relief < 0.5), strip.flatten(), strips + spare.flatten())
        packed = (
            ((relief * 1000).int() + 1) * 4096
            + (across & 15).flatten() * 256
            + (intensity * 255 + 0.01).int()
        )
        tops = torch.zeros([strips + self.spare], dtype=torch.int32, device=device)
        tops = tops.scatter_reduce_(0, strip.long(), packed, "amax")[:strips]

        shows_shape = self._shows_shape(cell, height, cells) & inside.flatten()
        order, starts = self._by_cell(torch.where(shows_shape, cell, cells).int(), cells)
        coarse = self._coarse(cell, height, (across & 127).flatten(), lowest, floor)
        described = self._strips(tops, lowest)
        channels = described[..., :4].transpose(3, 4).flatten(3).permute(0, 3, 1, 2)
        flat = torch.stack([x.flatten(), y.flatten(), z, intensity], 1)
        return Raster(coarse, channels, described.flatten(2, 3), floor, flat, order, starts)

    def _by_cell(self, key: Tensor, cells: int) -> tuple[Tensor, Tensor]:
        """The order of the points whose `key` is a cell, and where each cell starts in it."""
        if key.is_cuda:
            key, order = key.sort(stable=True)
            return order, torch.searchsorted(key, torch.arange(cells + 1, dtype=key.dtype, device=key.device))
        kept = (key < cells).nonzero()[:, 0]
        key = key.index_select(0, kept)
        order = functional.pad(kept.index_select(0, key.sort(stable=True)[1]), [0, 1])
        return order, functional.pad(torch.bincount(key, minlength=cells).cumsum(0), [1, 0])

    def _shows_shape(self, cell: Tensor, height: Tensor, cells: int) -> Tensor:
        """Whatever stands on the ground, and about three ground points a cell."""
        low = height < 0.12
        count = torch.zeros([cells + self.spare], device=cell.device).scatter_add_(0, cell, low.float())
        turn = (torch.arange(cell.numel(), device=cell.device) * 40503 & 65535).float()
        return torch.where(low, turn * count.index_select(0, cell) < 3 * 65536, height < 4.2)

    def _coarse(self, cell: Tensor, height: Tensor, across: Tensor, lowest: Tensor, floor: Tensor) -> Tensor:
        """Ten layers of height, each holding where in the cell it is occupied; the ground; and the place."""
        layer = (height * 4 + 0.4).clamp(max=7.0).long() + (height > 2.2).long() + (height > 3.5).long()
        layers = torch.zeros([(lowest.numel() + self.spare) * 10], dtype=torch.int32, device=cell.device)
        layers = layers.scatter_reduce_(0, cell * 10 + layer, across + 128, "amax")
        occupied = layers[: lowest.numel() * 10].view([-1, self.rows, self.columns, 10]) / 192.0
        seen = lowest < 100
        ground = lowest * seen
        x = torch.linspace(-1, 1, self.rows, device=cell.device)[:, None].expand_as(ground)
        y = torch.linspace(-1, 1, self.columns, device=cell.device).expand_as(ground)
        step = (lowest - floor).clamp(max=1.0) * seen * 2
        context = torch.stack([step, ground.clamp(-0.8, 0.8) * 2, ground / 3, x, y, (y * 10).tanh()], 3)
        return torch.cat([occupied, context], 3).permute(0, 3, 1, 2)

    def _strips(self, tops: Tensor, lowest: Tensor) -> Tensor:
        """Each strip's top: above its cell, above the ground fore and aft, its place, intensity and z."""
        first = (self.columns - self.near_columns) // 2
        lowest = lowest[:, : self.near_rows, first : first + self.near_columns]
        tops = tops.view([-1, self.near_rows, self.near_columns, self.strips])
        seen, relief = (tops > 0).float(), (tops >> 12) / 1000.0
        # A low sensor's ring meets the rail head metres before it meets the ballast.
        above = (relief + (lowest - _lowest_around(lowest, 7))[..., None]).clamp(max=0.6)
        channels = [
            (0.5 + relief * 6) * seen,
            above * 6 * seen,
            ((tops >> 8 & 15) / 7.5 - 1) * seen,
            (tops & 255) / 255.0,
        ]
        return torch.stack(channels + [relief + lowest[..., None]], 4)
