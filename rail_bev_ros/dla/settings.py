"""The shape of a RailDLA-Net and the classes it tells apart."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.classes import RailClass


class PointClass(NamedTuple):
    """A class, and the value that stands for it in files."""

    value: int
    name: str


UNLABELLED = 255  # in place of a class index
RAIL_CLASSES = tuple(PointClass(kind.value, kind.name.lower()) for kind in RailClass if kind.value)


@dataclass(frozen=True)
class NetworkSettings:
    """The defaults are the paper's. The last three are additions to it, which `compact` uses.

    `refine_depths` are blocks that run on the fused context at each stage on its way back up.
    `local_shape` feeds each stage the spread of every neighbourhood and its height above the ground.
    `subcell` lets a class boundary cut through a cell of the finest grid.
    """

    depths: tuple[int, ...] = (20, 20, 60, 20)
    widths: tuple[int, ...] = (64, 128, 256, 512)
    grids_m: tuple[float, ...] = (0.08, 0.16, 0.32, 0.64)
    neighbours: int = 24
    context_width: int = 256
    drop_path: float = 0.1
    intensity_gate: bool = True
    refine_depths: tuple[int, ...] = (0, 0, 0, 0)
    local_shape: bool = False
    subcell: bool = False

    def __post_init__(self) -> None:
        if {len(self.depths), len(self.widths), len(self.refine_depths)} != {len(self.grids_m)}:
            raise InputError("network: depths, widths, grids_m and refine_depths need one value per stage")
        if not self.grids_m or not all(0.001 <= grid <= 100 for grid in self.grids_m):
            raise InputError(f"network: grids_m {self.grids_m} must lie between 0.001 and 100")
        doubled = [self.grids_m[0] * 2**octave for octave in self.octaves]
        if any(a >= b for a, b in pairwise(self.octaves)) or not all(
            map(math.isclose, doubled, self.grids_m)
        ):
            raise InputError(f"network: each of grids_m {self.grids_m} must be 2, 4, 8... times the last")
        if not 2 <= self.neighbours <= 64:
            raise InputError(f"network: neighbours is {self.neighbours}; expected 2 to 64")
        if any(width <= 0 or width % 16 for width in (*self.widths, self.context_width)):
            raise InputError("network: widths and context_width must be positive multiples of 16")
        if min(*self.depths, *self.refine_depths) < 0 or not 0 <= self.drop_path < 1:
            raise InputError("network: depths cannot be negative, and drop_path must be from 0 to under 1")

    @property
    def octaves(self) -> list[int]:
        """How many times the finest grid is doubled to give each stage's."""
        return [round(math.log2(grid / self.grids_m[0])) for grid in self.grids_m]


PRESETS = {
    "compact": NetworkSettings(
        depths=(2, 4, 4, 3),
        widths=(64, 128, 192, 256),
        grids_m=(0.08, 0.32, 0.64, 2.56),
        neighbours=16,
        context_width=64,
        drop_path=0.0,
        refine_depths=(2, 2, 1, 0),
        local_shape=True,
        subcell=True,
    ),
    "small": NetworkSettings(depths=(4, 4, 8, 4)),
    "middle": NetworkSettings(depths=(10, 10, 30, 10)),
    "large": NetworkSettings(),
}
