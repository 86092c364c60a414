"""The shape of a RailDLA-Net and the classes it tells apart."""

import math
from itertools import pairwise
from typing import NamedTuple

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.parameters import Settings, setting


class PointClass(NamedTuple):
    """A class, and the value that stands for it in files."""

    value: int
    name: str


UNLABELLED = 255  # in place of a class index
RAIL_CLASSES = tuple(PointClass(kind.value, kind.name.lower()) for kind in RailClass if kind.value)


class NetworkSettings(Settings):
    """The defaults are the paper's. The last three are additions to it, which `compact` uses."""

    depths: tuple[int, ...] = setting((20, 20, 60, 20), "Blocks in each stage")
    widths: tuple[int, ...] = setting((64, 128, 256, 512), "Channels in each stage, in multiples of 16")
    grids_m: tuple[float, ...] = setting(
        (0.08, 0.16, 0.32, 0.64), "Each stage's cell: 2, 4, 8... times the last"
    )
    neighbours: int = setting(24, "Neighbours of a point", 2, 64)
    context_width: int = setting(256, "Channels of the fused context, a multiple of 16")
    drop_path: float = setting(0.1, "Highest chance that training skips a block", 0, 0.99)
    intensity_gate: bool = setting(True, "Gate each neighbour by intensity")
    refine_depths: tuple[int, ...] = setting(
        (0, 0, 0, 0), "Blocks on the fused context at each stage, going up"
    )
    local_shape: bool = setting(False, "Feed each stage every neighbourhood's spread and height above ground")
    subcell: bool = setting(False, "Let a class boundary cut through a cell of the finest grid")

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
        if any(width <= 0 or width % 16 for width in (*self.widths, self.context_width)):
            raise InputError("network: widths and context_width must be positive multiples of 16")
        if min(*self.depths, *self.refine_depths) < 0:
            raise InputError("network: depths cannot be negative")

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
