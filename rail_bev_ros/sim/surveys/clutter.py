"""More kinds of plant, fence and building, so that training sees more than one of each."""

from dataclasses import replace

import numpy as np

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.sim.chance import pick
from rail_bev_ros.sim.raycast.solids import Builder, Shape, Solids, Surface, paint, turn, xyz
from rail_bev_ros.sim.scene import Scene
from rail_bev_ros.sim.surveys.plots import Plot
from rail_bev_ros.sim.surveys.steelwork import mast_fittings, power_line, steelwork

_UP = np.array([0.0, 0.0, 1.0])


def cluttered(rng: np.random.Generator, scene: Scene, length_m: float) -> Solids:
    """The scene's solids and more."""
    out, layout = Builder(), scene.layout
    if rng.random() < 0.65:
        for x, y, z, height in scene.catenary.masts:
            mast_fittings(rng, out, np.array([x, y, z]), np.array([x, y, z + height]))
    span = (max(layout.alignment.s[0], -60), min(layout.alignment.s[-1], length_m + 60))
    town = 2.5 if layout.spec.street else 1
    for side in layout.sides:
        plot = Plot(rng, layout, side, span, out)
        for build, chance in (
            (_conifers, 0.3),
            (_leafy_trees, 0.45),
            (_thicket, 0.35),
            (_clipped_hedge, 0.2 * town),
            (_long_grass, 0.3),
            (_mounds, 0.3),
            (_kerbs, 0.35),
            (_canopy, 0.3),
            (_ribbed_wall, 0.15),
            (_huts, 0.35),
            (_house_fronts, 0.25 * town),
            (_palings, 0.15 * town),
            (power_line, 0.2),
            (steelwork, 0.5 / town),
        ):
            if rng.random() < chance:
                build(plot)
    return _weathered(rng, Solids.join([scene.solids(), *out.parts]))


def _weathered(rng: np.random.Generator, solids: Solids) -> Solids:
    """Real walls and steel are not smooth, and a sensitive scanner sees a wire that its beam only grazes."""
    surface, axes = solids.surface.copy(), solids.axes.copy()
    kind, roughness = surface[:, 0], Surface._fields.index("roughness_m")
    for rough in (RailClass.BUILDING, RailClass.FENCE, RailClass.POLE):
        surface[kind == rough, roughness] += pick(rng, [0, rng.uniform(0, 0.01), rng.uniform(0, 0.03)])
    axes[kind == RailClass.WIRE, :, :2] *= pick(rng, [1, rng.uniform(1, 5)])
    return replace(solids, surface=surface, axes=axes)


def _canopy(plot: Plot) -> None:
    """Bushes and crowns so dense that a ray stops at their outside."""
    rng, s = plot.rng, plot.chainages(plot.rng.uniform(8, 45))
    foot = plot.feet(s, rng.uniform(2, 6) + rng.exponential(9, len(s)), 5)[:, None]
    size = rng.lognormal(1.1, 0.5, (len(foot), 1, 1)).clip(1, 7) * np.array([1, 1, rng.uniform(0.5, 1.2)])
    middle = foot + size * _UP * rng.uniform(0.1, 1, (len(foot), 1, 1))
    lobes = size * rng.uniform(0.3, 0.65, (len(foot), 8, 3))
    leaf = plot.leaf(rng.uniform(3, 15))._replace(roughness_m=rng.uniform(0, 0.06))
    plot.out.rod(foot, middle, size[..., 0] * 0.05, plot.leaf(1e6))
    plot.out.upright(
        Shape.BALL, middle + size * rng.normal(0, 0.2, lobes.shape) - lobes * _UP / 2, lobes, leaf
    )


def _ribbed_wall(plot: Plot) -> None:
    """A noise barrier or a boundary wall, with posts, ribs and a coping."""
    rng, out = plot.rng, plot.out
    foot = plot.feet(plot.row(rng.uniform(1.5, 5)), rng.uniform(0.7, 12), 3.2) - 0.3 * _UP
    wall, height, thick = paint(rng, RailClass.FENCE), rng.uniform(1.2, 5), rng.uniform(0.1, 0.4)
    middle = foot + _UP * height / 2
    out.beam(Shape.BOX, middle[:-1], middle[1:], thick, height, wall)
    out.upright(Shape.BOX, foot, (rng.uniform(0.1, 0.5), thick + rng.uniform(0, 0.35), height + 0.05), wall)
    ribs = foot + xyz(0, 0, np.linspace(height, 0.5, rng.integers(1, 10)))[:, None]
    out.beam(
        Shape.BOX, ribs[:, :-1], ribs[:, 1:], thick + rng.uniform(0.03, 0.25), rng.uniform(0.05, 0.25), wall
    )


def _huts(plot: Plot) -> None:
    """Relay huts, garages and bungalows, with hipped or nearly flat roofs and an annexe."""
    rng, out, s = plot.rng, plot.out, plot.chainages(plot.rng.uniform(2, 9))
    for foot in plot.feet(s, 4 + rng.exponential(9, len(s)), 7):
        wall, yaw = paint(rng, RailClass.BUILDING), pick(rng, [0, rng.uniform(0, 3)])
        size = rng.uniform((2.3, 2.2, 2.3), (4.5, 3.5, 3.5) if rng.random() < 0.5 else (11, 8, 4.5))
        for _ in range(rng.integers(1, 3)):
            out.upright(Shape.BOX, foot - _UP, size + _UP, wall, yaw)
            eaves = np.array([[1, 1, 0], [1, -1, 0], [-1, -1, 0], [-1, 1, 0], [1, 1, 0]]) * (
                size / 2 + rng.uniform(0, 0.6)
            )
            ridge = eaves * (rng.uniform(0.05, 1), 0.01, 0) + _UP * size[1] * rng.uniform(0.02, 0.4)
            out.sheet(np.stack([eaves, ridge]) @ turn(yaw).T + foot + _UP * size[2], wall)
            foot, size = foot + turn(yaw) @ (size * (0.6, rng.uniform(-0.3, 0.3), 0)), size * (0.7, 0.7, 0.85)


def _conifers(plot: Plot) -> None:
    rng, s = plot.rng, plot.chainages(plot.rng.uniform(3, 30))
    foot = plot.feet(s, rng.uniform(1, 8) + rng.exponential(7, len(s)), 5)[:, None]
    height = rng.uniform(3, 22, (len(foot), 1))
    plot.out.rod(foot, foot + xyz(0, 0, height * 0.9), height * 0.018, plot.leaf(1e6))
    bare, up = rng.uniform(0.03, 0.55), rng.random((len(foot), 45))
    reach, bearing = height * rng.uniform(0.1, 0.22) * (1.08 - up), rng.uniform(0, 7, up.shape)
    root = foot + xyz(0, 0, height * (bare + (1 - bare) * up))
    tip = root + reach[..., None] * xyz(np.cos(bearing), np.sin(bearing), rng.uniform(-0.5, 0.2))
    plot.out.beam(Shape.BALL, root, tip, reach * 0.6, reach * 0.3, plot.leaf(rng.uniform(1, 8)))


def _leafy_trees(plot: Plot) -> None:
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


def _thicket(plot: Plot) -> None:
    """An unbroken bank of brambles and saplings."""
    rng, s = plot.rng, plot.row(0.08)
    depth = rng.random(len(s)) * rng.uniform(1.5, 6)
    foot = plot.feet(s, rng.uniform(0, 5) + depth, 3)
    tall = rng.uniform(0.6, 6) * (1 + 0.4 * np.sin(foot[:, 0] * rng.uniform(0.2, 1)))
    size = rng.uniform(0.3, rng.uniform(0.7, 1.8), (len(foot), 3))
    lift = xyz(0, 0, tall * rng.random(len(foot)) ** 1.3 - 0.3)
    plot.out.upright(Shape.BALL, foot + lift, size, plot.leaf(rng.lognormal(1.3, 0.8)))


def _clipped_hedge(plot: Plot) -> None:
    rng = plot.rng
    for _ in range(rng.integers(1, 4)):
        foot = plot.feet(plot.row(0.6)[: rng.integers(8, 70)], rng.uniform(0.7, 8), 3)
        size = rng.uniform((0.8, 0.6, 0.7), (1.2, 1.8, 3.2)) * rng.uniform(0.88, 1.12, (len(foot), 3))
        leaf = plot.leaf(rng.uniform(5, 25))._replace(roughness_m=rng.uniform(0, 0.04))
        plot.out.upright(Shape(pick(rng, [0, 2])), foot, size, leaf, rng.normal(0, 0.2, len(foot)))


def _long_grass(plot: Plot) -> None:
    rng, s = plot.rng, plot.row(0.06)
    foot = plot.feet(s, rng.uniform(-0.5, 3) + rng.random(len(s)) * rng.uniform(1, 8), 2.4)
    size = rng.uniform((0.4, 0.4, 0.5), (1.3, 1.3, rng.uniform(0.9, 2.6)), (len(foot), 3))
    plot.out.upright(Shape.BALL, foot - size * _UP / 2, size, plot.leaf(rng.lognormal(0.8, 0.6)))


def _mounds(plot: Plot) -> None:
    rng, s = plot.rng, plot.chainages(plot.rng.uniform(5, 30))
    foot = plot.feet(s, 2 + rng.exponential(8, len(s)), 6)
    size = rng.uniform((3, 2, 0.2), (14, 8, rng.uniform(0.5, 3)), (len(foot), 3))
    earth = paint(rng, RailClass.GROUND)._replace(roughness_m=rng.uniform(0.005, 0.06))
    plot.out.upright(Shape.BALL, foot - size * _UP * 0.7, size, earth, rng.normal(0, 0.3, len(foot)))


def _kerbs(plot: Plot) -> None:
    """Kerbs, troughs and low walkways hard by a track, which are as long, straight and high as a rail."""
    rng, layout = plot.rng, plot.layout
    for line in layout.lines:
        width, gap = pick(rng, [rng.uniform(0.1, 0.5), rng.uniform(0.5, 2.5)]), rng.uniform(1.2, 2.3)
        s, d = layout.alignment.s, line.offset + plot.side.sign * (gap + width / 2)
        free = line.laid & (layout.room(s, d) > 1.15 + width / 2)
        middle = layout.alignment.world(s, d, line.lift_m + rng.uniform(-0.12, 0.15) - 0.4)
        stone = paint(rng, RailClass.GROUND)._replace(roughness_m=rng.uniform(0, 0.012))
        laid = free[:-1] & free[1:] & (rng.random() < 0.7)
        plot.out.beam(Shape.BOX, middle[:-1][laid], middle[1:][laid], width, 0.8, stone)


def _house_fronts(plot: Plot) -> None:
    """Walls of piers and lintels, whose windows return little, with eaves, steps and a dim interior."""
    rng, out = plot.rng, plot.out
    setback = rng.uniform(1, 14) + (plot.side.road[1] if plot.side.road else 0)
    for s in plot.row(rng.uniform(14, 30)):
        bays, floors, storey = rng.integers(2, 6), rng.integers(1, 5), rng.uniform(2.6, 3.3)
        bay, depth = rng.uniform(2.2, 3.6), rng.uniform(5, 11)
        for foot in plot.feet(np.array([s]), setback + depth / 2 + bays * 0.5 + rng.uniform(0, 4), 8):
            wall = paint(rng, RailClass.BUILDING)._replace(roughness_m=rng.uniform(0, 0.012))
            yaw = plot.layout.alignment.yaw(s) + pick(
                rng, [0, np.pi / 2, rng.uniform(0, 3)], p=[0.6, 0.25, 0.15]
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


def _palings(plot: Plot) -> None:
    rng = plot.rng
    foot = plot.feet(plot.row(rng.uniform(0.12, 0.3)), rng.uniform(0.5, 7), 2.8)
    surface, height = paint(rng, RailClass.FENCE), rng.uniform(0.7, 2.3)
    plot.out.upright(Shape.BOX, foot, (rng.uniform(0.02, 0.1), 0.025, height), surface)
    for share in (0.2, 0.85):
        bar = foot[::10] + _UP * height * share
        plot.out.rod(bar[:-1], bar[1:], 0.05, surface)
