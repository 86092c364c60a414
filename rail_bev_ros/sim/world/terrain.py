"""The land on one side of the formation: kerbs, ditches, slopes, a road, and open ground."""

from dataclasses import dataclass

import numpy as np

from rail_bev_ros.sim.chance import pick
from rail_bev_ros.sim.world.alignment import wander

_OUTERMOST_M = 75.0


@dataclass(frozen=True)
class Side:
    """`sign` is 1 on the left. The formation ends `edge` (S,) from the alignment.

    Past it, `heights` (S, K) are given at `knots` (K,) metres; `paved` (K - 1,) marks the strips of asphalt,
    and `road` is the span of those that carry traffic.
    """

    sign: int
    s: np.ndarray
    edge: np.ndarray
    knots: np.ndarray
    heights: np.ndarray
    paved: np.ndarray
    road: tuple[float, float] | None

    def offset(self, s: np.ndarray, beyond_m: np.ndarray | float) -> np.ndarray:
        """The lateral position of places `beyond_m` past the edge."""
        return self.sign * (np.interp(s, self.s, self.edge) + beyond_m)

    def on_road(self, beyond_m: np.ndarray) -> np.ndarray:
        begins, ends = self.road or (0, 0)
        return (beyond_m > begins) & (beyond_m < ends)

    def height(self, s: np.ndarray, beyond_m: np.ndarray) -> np.ndarray:
        row = np.interp(s, self.s, np.arange(len(self.s))).clip(max=len(self.s) - 1.001)
        column = np.interp(beyond_m, self.knots, np.arange(len(self.knots))).clip(max=len(self.knots) - 1.001)
        i, j, u, v = row.astype(int), column.astype(int), row % 1, column % 1
        z = self.heights
        return (z[i, j] * (1 - v) + z[i, j + 1] * v) * (1 - u) + (
            z[i + 1, j] * (1 - v) + z[i + 1, j + 1] * v
        ) * u


def draw_side(
    rng: np.random.Generator, s: np.ndarray, sign: int, edge: np.ndarray, formation_m: float, street: bool
) -> Side:
    # Each strip is (width, fixed rise, rise that swells and fades along the line, paved).
    strips: list[tuple[float, float, float, bool]] = []
    if rng.random() < (0.75 if street else 0.2):
        kerb = rng.uniform(0.05, 0.2)
        strips += [(0.03, kerb, 0, True), (rng.uniform(0.1, 0.4), 0, 0, True)]
        if rng.random() < 0.3:
            strips.append((0.03, -kerb, 0, True))
    elif rng.random() < 0.35:
        depth, width = rng.uniform(0.15, 0.7), rng.uniform(0.5, 1.2)
        strips += [(width, -depth, 0, False), (width, depth, 0, False)]
    if street and rng.random() < 0.75:
        strips.append((rng.uniform(1.5, 12), rng.normal(0, 0.08), 0, True))
    if rng.random() < (0.2 if street else 0.55):
        rise = pick(rng, [-1, 1]) * pick(rng, [rng.uniform(0.2, 1.2), rng.uniform(1, 6)])
        strips += [(abs(rise) * rng.uniform(0.7, 1.5) + 0.3, 0, rise / 2, False)] * 2
    road = None
    if rng.random() < 0.42:
        if rng.random() < 0.65:
            strips.append((rng.uniform(0.3, 7), rng.normal(0, 0.1), 0, False))
        kerb, width, crown = (
            pick(rng, [0.01, rng.uniform(0.05, 0.18)]),
            rng.uniform(4, 14),
            rng.uniform(0, 0.1),
        )
        begins = sum(strip[0] for strip in strips)
        road = (begins, begins + width)
        strips += [(0.03, -kerb, 0, True), (width / 2, crown, 0, True), (width / 2, -crown, 0, True)]
        strips += [(0.03, kerb, 0, True), (rng.uniform(0.5, 3), 0, 0, True)]
    tilt = rng.normal(0, 0.03)
    while (reached := sum(strip[0] for strip in strips)) < _OUTERMOST_M:
        width = 1.2 + 0.6 * reached
        strips.append((width, 0, width * (tilt + rng.normal(0, 0.02)), False))

    table = np.array(strips)
    knots, fixed, swelling = np.vstack([np.zeros(3), table[:, :3].cumsum(0)]).T
    paved = table[:, 3] > 0
    swell = (1 + rng.uniform(0, 0.5) * wander(rng, s, 350))[:, None]
    natural = np.r_[False, ~paved] & np.r_[~paved, True]
    lumps = rng.normal(0, rng.uniform(0.01, 0.07), (len(s), len(knots))) * natural * (1 + knots / 20)
    return Side(sign, s, edge, knots, formation_m + fixed + swelling * swell + lumps, paved, road)
