"""More kinds of plant, steelwork, fence and house front, so that training sees more than one of each."""

from dataclasses import dataclass

import numpy as np

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.sim.layout import Layout
from rail_bev_ros.sim.solids import Builder, Shape, Solids, Surface, paint, turn, xyz
from rail_bev_ros.sim.terrain import Side

_UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class _Plot:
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


def build_clutter(rng: np.random.Generator, layout: Layout, length_m: float) -> list[Solids]:
    out = Builder()
    span = (max(layout.alignment.s[0], -60), min(layout.alignment.s[-1], length_m + 60))
    town = 2.5 if layout.spec.street else 1
    for side in layout.sides:
        plot = _Plot(rng, layout, side, span, out)
        for build, chance in (
            (_conifers, 0.3),
            (_leafy_trees, 0.45),
            (_thicket, 0.35),
            (_clipped_hedge, 0.2 * town),
            (_long_grass, 0.3),
            (_mounds, 0.3),
            (_kerbs, 0.35),
            (_house_fronts, 0.25 * town),
            (_palings, 0.15 * town),
            (_power_line, 0.2),
            (_steelwork, 0.5 / town),
        ):
            if rng.random() < chance:
                build(plot)
    return out.parts


def _conifers(plot: _Plot) -> None:
    rng, s = plot.rng, plot.chainages(plot.rng.uniform(3, 30))
    foot = plot.feet(s, rng.uniform(1, 8) + rng.exponential(7, len(s)), 5)[:, None]
    height = rng.uniform(3, 22, (len(foot), 1))
    plot.out.rod(foot, foot + xyz(0, 0, height * 0.9), height * 0.018, plot.leaf(1e6))
    bare, up = rng.uniform(0.03, 0.55), rng.random((len(foot), 45))
    reach, bearing = height * rng.uniform(0.1, 0.22) * (1.08 - up), rng.uniform(0, 7, up.shape)
    root = foot + xyz(0, 0, height * (bare + (1 - bare) * up))
    tip = root + reach[..., None] * xyz(np.cos(bearing), np.sin(bearing), rng.uniform(-0.5, 0.2))
    plot.out.beam(Shape.BALL, root, tip, reach * 0.6, reach * 0.3, plot.leaf(rng.uniform(1, 8)))


def _leafy_trees(plot: _Plot) -> None:
    """Crowns of many small sprays on branches; in winter only the twigs are left."""
    rng, s = plot.rng, plot.chainages(plot.rng.uniform(3, 18))
    foot = plot.feet(s, rng.uniform(0.5, 4) + rng.exponential(5, len(s)), 4)[:, None]
    height, bark = rng.uniform(4, 17, (len(foot), 1, 1)), plot.leaf(1e6)._replace(roughness_m=0.01)
    fork = foot + height * (rng.normal(0, 0.03, foot.shape) + _UP * rng.uniform(0.15, 0.45))
    plot.out.rod(foot - _UP * 0.3, fork, height[..., 0] * rng.uniform(0.015, 0.05), bark)
    limbs = fork + height * (rng.normal(0, 0.11, (len(foot), 9, 3)) + _UP * 0.25)
    plot.out.rod(fork, limbs, height[..., 0] * 0.012, bark)
    roots = limbs.repeat(10, axis=1)
    tips = roots + height * rng.normal(0, (0.08, 0.08, 0.1), roots.shape)
    plot.out.rod(roots, tips, 0.025, bark)
    size = height * rng.uniform(0.04, 0.13, tips.shape)
    plot.out.upright(Shape.BALL, tips - size * _UP / 2, size, plot.leaf(rng.lognormal(0.6, 1.1)))


def _thicket(plot: _Plot) -> None:
    """An unbroken bank of brambles and saplings."""
    rng, s = plot.rng, plot.row(0.08)
    depth = rng.random(len(s)) * rng.uniform(1.5, 6)
    foot = plot.feet(s, rng.uniform(0, 5) + depth, 3)
    tall = rng.uniform(0.6, 6) * (1 + 0.4 * np.sin(foot[:, 0] * rng.uniform(0.2, 1)))
    size = rng.uniform(0.3, rng.uniform(0.7, 1.8), (len(foot), 3))
    lift = xyz(0, 0, tall * rng.random(len(foot)) ** 1.3 - 0.3)
    plot.out.upright(Shape.BALL, foot + lift, size, plot.leaf(rng.lognormal(1.3, 0.8)))


def _clipped_hedge(plot: _Plot) -> None:
    rng = plot.rng
    for _ in range(rng.integers(1, 4)):
        foot = plot.feet(plot.row(0.6)[: rng.integers(8, 70)], rng.uniform(0.7, 8), 3)
        size = rng.uniform((0.8, 0.6, 0.7), (1.2, 1.8, 3.2)) * rng.uniform(0.88, 1.12, (len(foot), 3))
        leaf = plot.leaf(rng.uniform(5, 25))._replace(roughness_m=rng.uniform(0, 0.04))
        plot.out.upright(Shape(rng.choice([0, 2])), foot, size, leaf, rng.normal(0, 0.2, len(foot)))


def _long_grass(plot: _Plot) -> None:
    rng, s = plot.rng, plot.row(0.06)
    foot = plot.feet(s, rng.uniform(-0.5, 3) + rng.random(len(s)) * rng.uniform(1, 8), 2.4)
    size = rng.uniform((0.4, 0.4, 0.5), (1.3, 1.3, rng.uniform(0.9, 2.6)), (len(foot), 3))
    plot.out.upright(Shape.BALL, foot - size * _UP / 2, size, plot.leaf(rng.lognormal(0.8, 0.6)))


def _mounds(plot: _Plot) -> None:
    rng, s = plot.rng, plot.chainages(plot.rng.uniform(5, 30))
    foot = plot.feet(s, 2 + rng.exponential(8, len(s)), 6)
    size = rng.uniform((3, 2, 0.2), (14, 8, rng.uniform(0.5, 3)), (len(foot), 3))
    earth = paint(rng, RailClass.GROUND)._replace(roughness_m=rng.uniform(0.005, 0.06))
    plot.out.upright(Shape.BALL, foot - size * _UP * 0.7, size, earth, rng.normal(0, 0.3, len(foot)))


def _kerbs(plot: _Plot) -> None:
    """Kerbs, troughs and low walkways hard by a track, which are as long, straight and high as a rail."""
    rng, layout = plot.rng, plot.layout
    for line in layout.lines:
        width, gap = rng.choice([rng.uniform(0.1, 0.5), rng.uniform(0.5, 2.5)]), rng.uniform(1.2, 2.3)
        s, d = layout.alignment.s, line.offset + plot.side.sign * (gap + width / 2)
        free = line.laid & (layout.room(s, d) > 1.15 + width / 2)
        middle = layout.alignment.world(s, d, line.lift_m + rng.uniform(-0.12, 0.15) - 0.4)
        stone = paint(rng, RailClass.GROUND)._replace(roughness_m=rng.uniform(0, 0.012))
        laid = free[:-1] & free[1:] & (rng.random() < 0.7)
        plot.out.beam(Shape.BOX, middle[:-1][laid], middle[1:][laid], width, 0.8, stone)


def _house_fronts(plot: _Plot) -> None:
    """Walls of piers and lintels, whose windows return little, with eaves, steps and a dim interior."""
    rng, out = plot.rng, plot.out
    setback = rng.uniform(1, 14) + (plot.side.road[1] if plot.side.road else 0)
    for s in plot.row(rng.uniform(14, 30)):
        bays, floors, storey = rng.integers(2, 6), rng.integers(1, 5), rng.uniform(2.6, 3.3)
        bay, depth = rng.uniform(2.2, 3.6), rng.uniform(5, 11)
        for foot in plot.feet(np.array([s]), setback + depth / 2 + bays * 0.5 + rng.uniform(0, 4), 8):
            wall = paint(rng, RailClass.BUILDING)._replace(roughness_m=rng.uniform(0, 0.012))
            yaw = plot.layout.alignment.yaw(s) + rng.choice(
                [0, np.pi / 2, rng.uniform(0, 3)], p=[0.6, 0.25, 0.15]
            )
            size, at = np.array([bays * bay, depth, floors * storey]), turn(yaw).T
            out.upright(
                Shape.BOX, foot, size - (0.3, 0.3, 0), wall._replace(opacity=rng.uniform(0.1, 0.9)), yaw
            )
            out.upright(Shape.BOX, foot, size * (0.9, 0.3, 1), wall, yaw)
            bands = xyz(0, 0, np.arange(floors + 1) * storey - 0.8)
            out.upright(Shape.BOX, foot + bands, (size[0], depth, rng.uniform(1.2, 1.8)), wall, yaw)
            for axis, count in ((0, bays), (1, 2)):
                piers, extent = np.zeros((count + 1, 3)), size + np.array([0.02, 0.02, 2])
                extent[axis] = size[axis] / count * rng.uniform(0.35, 0.7)
                piers[:, axis] = np.linspace(-0.5, 0.5, count + 1) * (size[axis] - extent[axis])
                out.upright(Shape.BOX, foot + piers @ at - 2 * _UP, extent, wall, yaw)
            pitch = rng.uniform(0, 0.5) * depth
            roof = xyz(
                np.array([[-0.54], [0.54]]) * size[0], np.array([-0.57, 0, 0.57]) * depth, [0, pitch, 0]
            )
            out.sheet(roof @ at + foot + _UP * (size[2] + 0.5), wall)
            pipes = foot + xyz(rng.uniform(-0.5, 0.5, 2) * size[0], np.array([-0.51, 0.51]) * depth, 0) @ at
            out.rod(pipes, pipes + _UP * size[2], 0.1, wall)


def _palings(plot: _Plot) -> None:
    rng = plot.rng
    foot = plot.feet(plot.row(rng.uniform(0.12, 0.3)), rng.uniform(0.5, 7), 2.8)
    surface, height = paint(rng, RailClass.FENCE), rng.uniform(0.7, 2.3)
    plot.out.upright(Shape.BOX, foot, (rng.uniform(0.02, 0.1), 0.025, height), surface)
    for share in (0.2, 0.85):
        bar = foot[::10] + _UP * height * share
        plot.out.rod(bar[:-1], bar[1:], 0.05, surface)


def _power_line(plot: _Plot) -> None:
    rng, out = plot.rng, plot.out
    foot = plot.feet(np.arange(*plot.span, rng.uniform(25, 60)), rng.uniform(0.5, 12), 2.6)
    pole, top = paint(rng, RailClass.POLE), foot + _UP * rng.uniform(6, 13)
    arm = np.array([0, rng.uniform(0.3, 1.3), 0])
    out.rod(foot, top, rng.uniform(0.15, 0.4), pole)
    out.rod(top - arm - _UP * 0.2, top + arm - _UP * 0.2, 0.1, pole)
    share, sag = np.linspace(0, 1, 11)[:, None, None], rng.uniform(1, 5)
    for across in np.linspace(-1, 1, rng.integers(1, 5)):
        wire = top[:-1] + np.diff(top, axis=0) * share + arm * across - _UP * sag * share * (1 - share)
        out.rod(wire[:-1], wire[1:], rng.uniform(0.01, 0.03), paint(rng, RailClass.WIRE))


def _steelwork(plot: _Plot) -> None:
    """Four-legged lattice masts, some carrying a lattice girder across the line, with drop tubes under it."""
    rng, layout, out = plot.rng, plot.layout, plot.out
    steel = paint(rng, RailClass.POLE)
    for s in plot.chainages(2.2):
        if not layout.open_air(s):
            continue
        height, width = rng.uniform(7, 12), rng.uniform(0.25, 0.8)
        sides = layout.sides if rng.random() < 0.55 else [plot.side]
        d = np.array([side.offset(s, rng.uniform(0.8, 4)) for side in sides])
        tops = layout.alignment.world(s, d, height)
        for foot, top in zip(layout.stand(s, d), tops, strict=True):
            _truss(rng, out, foot, top, width, rng.uniform(0.5, 1), steel)
        if len(tops) == 2:
            ends = tops - _UP * rng.uniform(0.3, 1)
            _truss(rng, out, ends[0], ends[1], rng.uniform(0.4, 1.1), 1, steel)
            drops = ends[0] + rng.uniform(0.15, 0.85, (3, 1)) * (ends[1] - ends[0])
            low = drops - _UP * (height - 6.3)
            out.rod(drops, low, rng.uniform(0.08, 0.2), steel)
            out.rod(low, low + rng.normal(0, (0.1, 2, 0.4), (3, 3)), 0.05, steel)


def _truss(
    rng: np.random.Generator,
    out: Builder,
    start: np.ndarray,
    end: np.ndarray,
    width: float,
    taper: float,
    steel: Surface,
) -> None:
    length = np.linalg.norm(end - start)
    across = np.cross((end - start) / length, (1, 0, 0))
    corners = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]) @ np.array([(1, 0, 0), across]) * width / 2
    share = np.linspace(0, 1, int(length / (width * rng.uniform(0.8, 1.6))) + 2)[:, None, None]
    nodes = start + (end - start) * share + corners * (1 + (taper - 1) * share)
    out.rod(nodes[0], nodes[-1], rng.uniform(0.05, 0.11), steel)
    out.rod(nodes[:-1], np.roll(nodes[1:], 1, axis=1), rng.uniform(0.025, 0.06), steel)
