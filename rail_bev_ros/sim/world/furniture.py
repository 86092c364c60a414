"""Builds what stands beside a line or a street: signals, signs, lamps, cabinets, ducts and clutter.

Much of it is about a person's size, which is what teaches a detector that size is not enough.
"""

import numpy as np

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.sim.chance import pick
from rail_bev_ros.sim.raycast.solids import Builder, Shape, Surface, paint, turn, xyz
from rail_bev_ros.sim.world.layout import Layout


def build_furniture(rng: np.random.Generator, layout: Layout, out: Builder) -> None:
    plenty = rng.uniform(0.3, 1.6) * (2 if layout.spec.street else 1)
    for build, count, radius_m, spread_m in (
        (_signals, 3, 0.5, 0.5),
        (_signs, 12, 0.4, 4),
        (_posts, 14, 0.2, 5),
        (_lamps, 7, 0.3, 5),
        (_cabinets, 8, 0.8, 3),
        (_bins, 6, 0.4, 6),
        (_frames, 5, 1.3, 6),
        (_stacks, 7, 0.8, 5),
    ):
        for _ in range(2):
            s, d = _places(rng, layout, count * plenty / 2, radius_m, spread_m)
            build(rng, out, layout.stand(s, d), layout.alignment.yaw(s))
    _trackside_devices(rng, layout, out)
    for side in layout.sides:
        if not layout.spec.street and rng.random() < 0.4:
            s = layout.alignment.s
            duct = layout.stand(s, side.offset(s, rng.uniform(0.1, 0.6)))
            surface = paint(rng, RailClass.GROUND, (0.6, 0.6, 0.56))
            out.beam(Shape.BOX, duct[:-1], duct[1:], rng.uniform(0.2, 0.5), rng.uniform(0.05, 0.4), surface)


def _places(
    rng: np.random.Generator, layout: Layout, count: float, radius_m: float, spread_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Places off every track: between them, on platforms, and out past the edges."""
    s = layout.chainages(rng, count, near_bias=1.6)
    one, other = (side.offset(s, rng.exponential(spread_m, len(s))) for side in layout.sides)
    d = np.where(rng.random(len(s)) < 0.5, one, other)
    if not layout.spec.street:
        d = np.where(rng.random(len(s)) < 0.45, one + (other - one) * rng.random(len(s)), d)
    free = layout.room(s, d) > 2.0 + radius_m
    return s[free], d[free]


def _pole(out: Builder, foot: np.ndarray, height: np.ndarray, thick: float, surface: Surface) -> np.ndarray:
    top = foot + xyz(0, 0, height)
    out.rod(foot - (0, 0, 0.2), top, thick, surface)
    return top


def _signals(rng: np.random.Generator, out: Builder, foot: np.ndarray, yaw: np.ndarray) -> None:
    steel = paint(rng, RailClass.SIGNALLING, (0.3, 0.3, 0.3))
    dwarf = rng.random() < 0.3
    top = _pole(
        out,
        foot,
        rng.uniform(*((0.2, 1.0) if dwarf else (2.5, 5.5)), len(foot)),
        rng.uniform(0.1, 0.22),
        steel,
    )
    head = rng.uniform((0.2, 0.3, 0.4), (0.45, 0.55, 0.7) if dwarf else (0.5, 0.9, 1.7))
    out.upright(Shape.BOX, top, head, steel, yaw)
    if not dwarf:
        out.upright(Shape.BOX, top - (0, 0, 1.5), (0.3, 0.25, 0.9), steel._replace(reflectivity=2.0), yaw)


def _signs(rng: np.random.Generator, out: Builder, foot: np.ndarray, yaw: np.ndarray) -> None:
    steel, count = paint(rng, RailClass.SIGNALLING), len(foot)
    top = _pole(out, foot, rng.uniform(0.6, 3.0, count), rng.uniform(0.05, 0.1), steel)
    plate = steel._replace(reflectivity=pick(rng, [0.3, 3.0]))
    size = rng.uniform((0.03, 0.25, 0.25), (0.12, 0.85, 0.9), (count, 3))
    out.upright(Shape(pick(rng, [0, 0, 1])), top - (0, 0, 0.15), size, plate, yaw + rng.normal(0, 0.4, count))


def _posts(rng: np.random.Generator, out: Builder, foot: np.ndarray, yaw: np.ndarray) -> None:
    thick = rng.uniform(0.06, 0.4, len(foot))
    size = xyz(thick, thick, rng.uniform(0.4, 2.6, len(foot)))
    out.upright(Shape(pick(rng, [0, 2])), foot, size, paint(rng, RailClass.INSTALLATION), yaw)


def _lamps(rng: np.random.Generator, out: Builder, foot: np.ndarray, yaw: np.ndarray) -> None:
    steel = paint(rng, RailClass.POLE)
    top = _pole(out, foot, rng.uniform(5.3, 10, len(foot)), rng.uniform(0.09, 0.3), steel)
    out.upright(Shape.BALL, top, rng.uniform((0.25, 0.4, 0.15), (0.5, 1.2, 0.4)), steel, yaw)
    if rng.random() < 0.4:
        out.upright(
            Shape.BOX, foot + (0.15, 0, rng.uniform(0.5, 1.3)), rng.uniform(0.25, 0.55, 3), steel, yaw
        )


def _cabinets(rng: np.random.Generator, out: Builder, foot: np.ndarray, yaw: np.ndarray) -> None:
    size = rng.uniform((0.4, 0.3, 0.9), (1.7, 0.9, 2.2), (len(foot), 3))
    surface, yaw = paint(rng, RailClass.INSTALLATION), yaw + rng.choice([0, np.pi / 2], len(foot))
    out.upright(Shape.BOX, foot - (0, 0, 0.1), size, surface, yaw)
    out.upright(Shape.BOX, foot + size * (0, 0, 1) - (0, 0, 0.1), size * (1.1, 1.15, 0.03), surface, yaw)


def _bins(rng: np.random.Generator, out: Builder, foot: np.ndarray, yaw: np.ndarray) -> None:
    """Something on a stalk or a plinth: a bin, a telephone, a meter, a hydrant."""
    surface, count = paint(rng, RailClass.INSTALLATION), len(foot)
    top = _pole(out, foot, rng.uniform(0.15, 1.3, count), rng.uniform(0.06, 0.3), surface)
    size = rng.uniform((0.2, 0.25, 0.3), (0.6, 0.65, 0.9), (count, 3))
    out.upright(Shape(pick(rng, [0, 0, 2])), top, size, surface, yaw)


def _frames(rng: np.random.Generator, out: Builder, foot: np.ndarray, yaw: np.ndarray) -> None:
    """Something on two legs: a bench, a notice board, a barrier."""
    surface, count = paint(rng, RailClass.INSTALLATION), len(foot)
    width, legs = rng.uniform(0.5, 2.2, count), rng.uniform(0.35, 1.3, count)
    yaw = yaw + rng.choice([0, np.pi / 2], count)
    for sign in (-0.45, 0.45):
        _pole(out, foot + turn(yaw)[..., 0] * sign * width[:, None], legs, 0.07, surface)
    size = xyz(width, rng.choice([0.06, 0.5], count), rng.uniform(0.08, 1.2, count))
    out.upright(Shape.BOX, foot + xyz(0, 0, legs), size, surface, yaw)


def _stacks(rng: np.random.Generator, out: Builder, foot: np.ndarray, yaw: np.ndarray) -> None:
    """Shapes piled on one another, for all the apparatus that has no model of its own."""
    surface, top = paint(rng, RailClass.INSTALLATION), foot
    for _ in range(rng.integers(3, 5)):
        size = rng.uniform((0.08, 0.08, 0.3), (0.8, 0.8, 0.85), (len(foot), 3))
        aside = rng.normal(0, 0.07, foot.shape) * (1, 1, 0)
        out.upright(Shape(pick(rng, [0, 0, 2])), top + aside, size, surface, yaw + rng.uniform(0, 3))
        top = top + size * (0, 0, 1)


def _trackside_devices(rng: np.random.Generator, layout: Layout, out: Builder) -> None:
    """Balises between the rails, and point machines and levers at the edge of the gauge."""
    at = layout.alignment.at
    for line in layout.lines:
        s = layout.chainages(rng, 9, near_bias=1.8)
        s = s[at(s, line.laid) == 1]
        across = rng.choice([0, -1, 1], len(s)) * rng.uniform(1.05, 2.3, len(s))
        d = at(s, line.offset) + across
        size = rng.uniform((0.2, 0.15, 0.05), (1.1, 0.5, 0.16), (len(s), 3))
        size[:, 2] += rng.uniform(0, 0.35, len(s)) * (layout.room(s, d) > 1.7)
        surface = paint(rng, RailClass.INSTALLATION)
        out.upright(Shape.BOX, layout.stand(s, d), size, surface, layout.alignment.yaw(s))
        lever = layout.room(s, d) > 1.95
        foot = layout.stand(s[lever], d[lever])
        tip = foot + xyz(rng.uniform(-0.5, 0.5, len(foot)), 0, rng.uniform(0.5, 1.1, len(foot)))
        out.rod(foot, tip, 0.05, surface)
        out.upright(Shape.BALL, tip - (0, 0, 0.15), (0.25, 0.2, 0.28), surface)
