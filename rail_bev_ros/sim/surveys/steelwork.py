"""Survey clutter of steel: lattice masts, gantries, power lines, and what hangs on a mast."""

import numpy as np

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.sim.chance import pick
from rail_bev_ros.sim.raycast.solids import Builder, Shape, Surface, paint, xyz
from rail_bev_ros.sim.surveys.plots import Plot

_UP = np.array([0.0, 0.0, 1.0])


def mast_fittings(rng: np.random.Generator, out: Builder, foot: np.ndarray, top: np.ndarray) -> None:
    """Cross-arms with braces and insulators, switchgear, and operating rods or tension weights."""
    steel, head = paint(rng, RailClass.POLE), top + _UP * rng.uniform(0.05, 2)
    out.rod(top - _UP, head, rng.uniform(0.1, 0.25), steel)
    roots = head - xyz(0, 0, rng.uniform(0, 4, rng.integers(1, 7)))
    tips = roots + rng.normal(0, (0.3, 0.9, 0.1), roots.shape)
    out.rod(roots, tips, rng.uniform(0.05, 0.12), steel)
    out.rod(roots + rng.normal(0, (0.01, 0.01, 0.6), roots.shape), tips, 0.04, steel)
    ends = np.concatenate([tips, (roots + tips) / 2])
    out.rod(
        ends, ends + rng.normal(0, (0.08, 0.08, 0.4), ends.shape), rng.uniform(0.08, 0.2, len(ends)), steel
    )
    if rng.random() < 0.5:
        beside = foot + np.r_[rng.normal(0, 0.25, 2), rng.uniform(0.8, 3)]
        out.rod(beside, np.r_[beside[:2], top[2] - 0.5], 0.04, steel)
        out.upright(Shape(pick(rng, [0, 2])), beside, rng.uniform((0.2, 0.2, 0.4), (0.45, 0.45, 1.8)), steel)


def power_line(plot: Plot) -> None:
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


def steelwork(plot: Plot) -> None:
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
            mast_fittings(rng, out, foot, top)
        if len(tops) == 2:
            ends = tops - _UP * rng.uniform(0.3, 1)
            _truss(rng, out, ends[0], ends[1], rng.uniform(0.4, 1.1), 1, steel)
            drops = ends[0] + rng.uniform(0.15, 0.85, (3, 1)) * (ends[1] - ends[0])
            low = drops - _UP * (height - 6.3)
            out.rod(drops, low, rng.uniform(0.08, 0.2), steel)
            out.rod(low, low + rng.normal(0, (0.1, 2, 0.4), (3, 3)), 0.05, steel)
            out.rod(drops, low + rng.normal(0, (0.1, 3.5, 0.1), (3, 3)), 0.06, steel)
            out.rod(drops, drops + xyz(0, 0, rng.uniform(0.1, 3, 3)), 0.15, steel)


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
