"""A strip of land beside the line, for the survey clutter to stand on."""

from dataclasses import dataclass

import numpy as np

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.sim.raycast.solids import Builder, Surface, paint
from rail_bev_ros.sim.world.layout import Layout
from rail_bev_ros.sim.world.terrain import Side


@dataclass(frozen=True)
class Plot:
    """One side of the line between two chainages."""

    rng: np.random.Generator
    layout: Layout
    side: Side
    span: tuple[float, float]
    out: Builder

    def chainages(self, per_100_m: float) -> np.ndarray:
        return self.rng.uniform(*self.span, self.rng.poisson(per_100_m * (self.span[1] - self.span[0]) / 100))

    def row(self, step_m: float) -> np.ndarray:
        begins = self.rng.uniform(self.span[0], self.span[1] - 30)
        return np.arange(begins, min(begins + self.rng.uniform(15, 120), self.span[1]), step_m)

    def feet(self, s: np.ndarray, beyond: np.ndarray | float, room_m: float) -> np.ndarray:
        """Ground points (N, 3) for the places that are off the road and `room_m` from every track."""
        d = self.side.offset(s, beyond)
        free = (
            (self.layout.room(s, d) > room_m) & self.layout.open_air(s) & ~self.side.on_road(beyond + 0 * s)
        )
        return self.layout.stand(s[free], d[free])

    def leaf(self, density: float) -> Surface:
        return paint(self.rng, RailClass.VEGETATION)._replace(density=density, gloss=0.0)
