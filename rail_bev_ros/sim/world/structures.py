"""Builds platforms, tunnels, bridges, fences, noise walls and buildings."""

import numpy as np

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.sim.chance import decide, pick
from rail_bev_ros.sim.raycast.solids import Builder, Shape, paint, turn, xyz
from rail_bev_ros.sim.world.layout import Layout, Platform
from rail_bev_ros.sim.world.terrain import Side

_CONCRETE = (0.55, 0.54, 0.5)


def build_structures(rng: np.random.Generator, layout: Layout, out: Builder) -> None:
    for platform in layout.platforms:
        _platform(rng, layout, platform, out)
    if np.isfinite(layout.tunnel[0]):
        _tunnel(rng, layout, out)
    if decide(rng, layout.spec.bridge, 0.16):
        _overbridge(rng, layout, out)
        if rng.random() < 0.4:
            _girders(rng, layout, out)
    for side in layout.sides:
        for _ in range(rng.choice(3, p=[0.3, 0.45, 0.25])):
            _fence(rng, layout, side, out)
        if rng.random() < (0.4 if layout.spec.street else 0.1):
            _crash_barrier(rng, layout, side, out)
        if rng.random() < (0.85 if layout.spec.street else 0.55):
            _buildings(rng, layout, side, out)


def _between(layout: Layout, begins: float, ends: float) -> np.ndarray:
    return (layout.alignment.s >= begins) & (layout.alignment.s <= ends)


def _platform(rng: np.random.Generator, layout: Layout, platform: Platform, out: Builder) -> None:
    rows, world = _between(layout, platform.begins, platform.ends), layout.alignment.world
    if rows.sum() < 2:
        return
    s, near, far, top = (
        values[rows] for values in (layout.alignment.s, platform.near, platform.far, platform.top)
    )
    paving = paint(rng, RailClass.GROUND, _CONCRETE)._replace(gloss=0.7)
    inset, low = np.sign(far - near) * rng.uniform(0.01, 0.4), np.full_like(top, layout.formation_m - 0.5)
    d = np.column_stack([near + inset, near + inset, near, near, (near + far) / 2, far, far])
    z = np.column_stack([low, top - 0.13, top - 0.12, top, top, top, low])
    grid = world(s[:, None], d, z)
    caps = world(s[[0, -1], None], d[[0, -1]], low[0])
    out.sheet(np.concatenate([caps[:1], grid, caps[1:]]), paving)
    if rng.random() < 0.55:
        first = rng.integers(len(s))
        part = slice(first, first + rng.integers(6, 60))
        s, middle, top = s[part], ((near + far) / 2)[part], top[part]
        steel, height = paint(rng, RailClass.BUILDING), rng.uniform(2.9, 4.5)
        roof = world(s, middle, top + height)
        out.beam(Shape.BOX, roof[:-1], roof[1:], abs(far - near)[0] - 1.3, rng.uniform(0.1, 0.5), steel)
        every, thick = rng.integers(2, 6), rng.uniform(0.12, 0.5)
        out.upright(Shape(pick(rng, [0, 2])), world(s, middle, top)[::every], (thick, thick, height), steel)


def _tunnel(rng: np.random.Generator, layout: Layout, out: Builder) -> None:
    rows = _between(layout, *layout.tunnel)
    if rows.sum() < 2:
        return
    s = layout.alignment.s[rows, None]
    one, other = (side.sign * (side.edge[rows, None] + 0.1) for side in layout.sides)
    angle = np.linspace(0, np.pi, 13)
    squareness = pick(rng, [0.25, 0.8])
    across = np.r_[1, np.sign(np.cos(angle)) * abs(np.cos(angle)) ** squareness, -1]
    spring = rng.uniform(3.9, 4.6)
    z = np.r_[-1.5, spring + rng.uniform(2.2, 3.5) * abs(np.sin(angle)) ** squareness, -1.5]
    middle, half = (one + other) / 2, (one - other) / 2
    lining = paint(rng, RailClass.BUILDING, _CONCRETE)._replace(roughness_m=rng.uniform(0, 0.02))
    bore = layout.alignment.world(s, middle + half * across, z)
    face = layout.alignment.world(s, middle + (half + np.sign(half) * 12) * across, z * 1.8)
    out.sheet(np.concatenate([face[:1], bore, face[-1:]]), lining)


def _overbridge(rng: np.random.Generator, layout: Layout, out: Builder) -> None:
    s = np.array(rng.uniform(5, min(layout.spec.run_m + 170, layout.alignment.s[-1])))
    concrete, width = paint(rng, RailClass.BUILDING, _CONCRETE), rng.uniform(3, 16)
    soffit, depth, world = rng.uniform(5.7, 7.5), rng.uniform(0.6, 2), layout.alignment.world
    ends = [world(s, side.offset(s, 25), soffit + depth / 2) for side in layout.sides]
    out.beam(Shape.BOX, ends[0], ends[1], width, depth, concrete)
    for side in layout.sides:
        thick = pick(rng, [0.8, rng.uniform(1, 10)])
        foot = world(s, side.offset(s, thick / 2 + rng.uniform(1.2, 4)), -5)
        out.upright(Shape.BOX, foot, (width * 0.9, thick, soffit + 5), concrete, layout.alignment.yaw(s))


def _girders(rng: np.random.Generator, layout: Layout, out: Builder) -> None:
    """The trusses of a bridge that carries the line."""
    begins = rng.uniform(-20, layout.spec.run_m + 100)
    s = layout.alignment.s[_between(layout, begins, begins + rng.uniform(20, 90))][::2]
    steel, height = paint(rng, RailClass.BUILDING), pick(rng, [rng.uniform(1, 2), rng.uniform(5, 8)])
    for side in layout.sides:
        low, high = (layout.alignment.world(s, side.offset(s, 0.9), z) for z in (0, height))
        for start, end in ((low[:-1], low[1:]), (high[:-1], high[1:]), (low[:-1], high[1:]), (low, high)):
            out.beam(Shape.BOX, start, end, 0.3, 0.3, steel)


def _fence(rng: np.random.Generator, layout: Layout, side: Side, out: Builder) -> None:
    begins = rng.uniform(-250, layout.spec.run_m + 90)
    s = layout.alignment.s[_between(layout, begins, max(begins, 0) + rng.uniform(25, 450))]
    beyond = np.array(pick(rng, [rng.uniform(0.6, 3), rng.uniform(2, 16)]))
    if len(s) < 2 or side.on_road(beyond):
        return
    foot = layout.stand(s, side.offset(s, beyond))
    surface = paint(rng, RailClass.FENCE)
    kind = pick(rng, ["mesh", "bars", "wall", "noise"], p=[0.35, 0.27, 0.2, 0.18])
    height = {"noise": rng.uniform(2, 5), "wall": rng.uniform(0.4, 2.2)}.get(kind, rng.uniform(0.8, 2.2))
    thick = rng.uniform(0.04, 0.12) if kind in ("mesh", "bars") else rng.uniform(0.15, 0.35)
    out.upright(
        Shape.BOX,
        foot[:: rng.integers(1, 3)],
        (thick, thick, height + 0.05),
        surface,
        layout.alignment.yaw(s[0]),
    )
    if kind == "bars":
        for z in np.linspace(height, 0.3, rng.integers(1, 4)):
            bar = foot + np.array([0, 0, z])
            out.beam(
                Shape.BOX, bar[:-1], bar[1:], 0.04, pick(rng, [0.04, 0.1, 0.3], p=[0.6, 0.25, 0.15]), surface
            )
        return
    middle = foot + np.array([0, 0, height / 2 - 0.1])
    panel = surface._replace(opacity=rng.uniform(0.06, 0.6)) if kind == "mesh" else surface
    out.beam(Shape.BOX, middle[:-1], middle[1:], 0.02 if kind == "mesh" else thick * 0.6, height + 0.2, panel)


def _crash_barrier(rng: np.random.Generator, layout: Layout, side: Side, out: Builder) -> None:
    s, steel = layout.alignment.s, paint(rng, RailClass.FENCE, (0.6, 0.6, 0.62))
    foot = layout.stand(s, side.offset(s, max(side.road[0] if side.road else 0, 0.8)))
    height = rng.uniform(0.55, 0.85)
    out.upright(Shape.BOX, foot, (0.1, rng.uniform(0.1, 0.7), height), steel, layout.alignment.yaw(s))
    rail = foot + (0, 0, height - 0.1)
    out.beam(Shape.BOX, rail[:-1], rail[1:], 0.08, 0.3, steel._replace(gloss=rng.uniform(0.5, 1.5)))


def _buildings(rng: np.random.Generator, layout: Layout, side: Side, out: Builder) -> None:
    setback = max(rng.uniform(1.5, 9 if layout.spec.street else 25), side.road[1] + 2 if side.road else 0)
    s, crowding = layout.alignment.s[0] + rng.uniform(0, 30), pick(rng, [3, 25, 90])
    while s < layout.alignment.s[-1]:
        size = rng.uniform((7, 6, 3), (35, 16, 18)) if rng.random() < 0.75 else rng.uniform(2.2, (7, 5, 3.2))
        at = np.array(s + size[0] / 2)
        beyond = setback + size[1] / 2 + size[0] * 0.06 + rng.exponential(3)
        if layout.open_air(at):
            foot = layout.stand(at, side.offset(at, beyond))
            _house(rng, out, foot, size, float(layout.alignment.yaw(at) + rng.normal(0, 0.04)))
        s += size[0] + rng.exponential(crowding)


def _house(rng: np.random.Generator, out: Builder, foot: np.ndarray, size: np.ndarray, yaw: float) -> None:
    length, width, height = size
    wall = paint(rng, RailClass.BUILDING)._replace(roughness_m=rng.uniform(0, 0.015))
    out.upright(Shape.BOX, foot - (0, 0, 3), size + (0, 0, 3), wall, yaw)
    rotation = turn(yaw)
    if rng.random() < 0.6:
        ridge = width * rng.uniform(0.15, 0.5)
        x = np.array([-0.5, -0.501, 0.501, 0.5])[:, None] * length
        z = height + np.array([0, 1, 1, 0])[:, None] * [0, ridge, 0]
        roof = xyz(x, np.array([-0.54, 0, 0.54]) * width + x * 1e-3, z + x * 1e-4)
        out.sheet(roof @ rotation.T + foot, paint(rng, RailClass.BUILDING, (0.45, 0.25, 0.2)))
    if rng.random() < 0.7:
        pitch, glass = (
            rng.uniform(2, 4),
            wall._replace(reflectivity=rng.uniform(1e-4, 0.03), red=0.1, green=0.12, blue=0.16),
        )
        x, z = np.arange(1.5 - length / 2, length / 2 - 1, pitch), np.arange(1, min(height - 1.8, 8), 3)
        panes = xyz(x[:, None], 0.0, z) @ rotation.T + foot
        out.upright(Shape.BOX, panes, (pitch * rng.uniform(0.3, 0.7), width + 0.06, 1.4), glass, yaw)
    # Pilasters, porches and balconies break up the walls.
    count = rng.integers(0, 9)
    at = xyz(rng.uniform(-0.5, 0.5, count) * length, rng.choice([-0.5, 0.5], count) * width, 0.0)
    at[:, 2] = rng.uniform(0, height - 1.5, count) * (rng.random(count) < 0.5)
    out.upright(
        Shape.BOX, at @ rotation.T + foot, rng.uniform((0.3, 0.2, 1), (3, 1.8, 3), (count, 3)), wall, yaw
    )
