"""Builds the ground and the permanent way: land, ballast, sleepers, fastenings, rails and level crossings."""

import numpy as np

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.geometry.tracks import RAIL_HEAD_WIDTH_M
from rail_bev_ros.sim.chance import pick
from rail_bev_ros.sim.raycast.solids import NO_OWNER, Builder, Shape, Surface, paint
from rail_bev_ros.sim.world.alignment import wander
from rail_bev_ros.sim.world.layout import SHOULDER_SLOPE, Layout, Line

_DETAIL_M = 70.0
# Head, web and foot of a 60E1 rail: width, height, and the depth of the middle below rail top.
_RAIL_PARTS = ((RAIL_HEAD_WIDTH_M, 0.045, 0.0225), (0.018, 0.11, 0.1), (0.15, 0.02, 0.162))


def track_owner(index: int) -> int:
    """The owner number of a track's bed, sleepers and rails. Actors count up from 0."""
    return NO_OWNER - 1 - index


def build_trackwork(rng: np.random.Generator, layout: Layout, out: Builder) -> None:
    ground = RailClass.GROUND
    asphalt = paint(rng, ground, (0.33, 0.33, 0.35))._replace(roughness_m=0.002, gloss=rng.uniform(0.55, 0.9))
    grass = paint(rng, ground, (0.3, 0.38, 0.17))._replace(roughness_m=rng.uniform(0.01, 0.05), gloss=0.45)
    ballast = paint(rng, ground, (0.45, 0.4, 0.36))._replace(
        roughness_m=rng.uniform(0.005, 0.028), gloss=0.55
    )
    sleeper = paint(rng, ground, (0.5, 0.47, 0.42))._replace(roughness_m=rng.uniform(0, 0.015), gloss=0.7)
    steel = paint(rng, RailClass.RAIL, (0.28, 0.2, 0.16))._replace(gloss=rng.uniform(0.4, 0.8))
    steel = steel._replace(reflectivity=ballast.reflectivity * rng.lognormal(-0.45, 0.45))

    between = asphalt if layout.spec.street else [ballast, ballast, grass, asphalt][rng.integers(4)]
    _land(rng, layout, out, between, grass, asphalt)
    shoulder = rng.uniform(0, 0.08) * (rng.random() < 0.4)
    for index, line in enumerate(layout.lines):
        _bed(rng, layout, line, out, ballast, shoulder, track_owner(index))
        _ridges(rng, layout, line, out, ballast)
        _sleepers(rng, layout, line, out, sleeper, steel, track_owner(index))
        _rails(rng, layout, line, out, steel, track_owner(index))
    if np.isfinite(layout.crossing[0]):
        _crossing(rng, layout, out, asphalt)


def _beside(
    layout: Layout, line: Line, s: np.ndarray, across: np.ndarray | float, up: np.ndarray | float
) -> np.ndarray:
    """World points at `across` and `up` in the canted frame of a track."""
    at = layout.alignment.at
    roll = at(s, layout.alignment.roll)
    d = at(s, line.offset) + across * np.cos(roll) - up * np.sin(roll)
    return layout.alignment.world(s, d, line.lift_m + across * np.sin(roll) + up * np.cos(roll))


def _land(
    rng: np.random.Generator, layout: Layout, out: Builder, between: Surface, grass: Surface, asphalt: Surface
) -> None:
    s, world = layout.alignment.s, layout.alignment.world
    rows = np.unique(np.r_[np.flatnonzero(s < layout.spec.run_m + 50), np.arange(len(s) - 1, 0, -3)])
    s = s[rows, None]
    one, other = (side.sign * side.edge[rows, None] for side in layout.sides)
    across = one + (other - one) * np.linspace(0, 1, 9)
    dips = -abs(rng.normal(0, between.roughness_m * rng.uniform(0.5, 3), across.shape))
    dips[:, [0, -1]] = 0
    out.sheet(world(s, across, layout.formation_m + dips), between)
    for side in layout.sides:
        grid = world(s, side.offset(s, side.knots), side.heights[rows])
        out.sheet(grid, np.where(side.paved[:, None], asphalt, grass))
    if layout.spec.street:
        marking = asphalt._replace(reflectivity=asphalt.reflectivity * 3, red=0.9, green=0.9, blue=0.9)
        for d in rng.uniform(-3, 3, rng.integers(4)):
            lane = world(s[:, 0], d, layout.formation_m)
            every = pick(rng, [1, 3])
            out.beam(Shape.BOX, lane[:-1:every], lane[1::every], 0.13, 0.006, marking)


def _bed(
    rng: np.random.Generator,
    layout: Layout,
    line: Line,
    out: Builder,
    ballast: Surface,
    shoulder: float,
    owner: int,
) -> None:
    s = layout.alignment.s[line.laid, None]
    rail = layout.rail_spacing_m / 2
    across = np.tile([0, -rail - 0.25, -0.35, 0.35, rail + 0.25, 0], (len(s), 1))
    across[:, [0, -1]] = line.bed.T[line.laid] * (-1, 1)
    heap = np.array([shoulder, 0, 0, 0, 0, shoulder]) + rng.normal(0, 0.012, 6) - 0.01
    up = layout.bed_m + heap + rng.uniform(0, 0.015) * wander(rng, s, 25)
    up = (up + rng.normal(0, rng.uniform(0.003, 0.015), up.shape)).clip(max=-0.05)
    crown = _beside(layout, line, s, across, up)
    spread = (layout.bed_m + line.lift_m - layout.formation_m + 0.2) / SHOULDER_SLOPE
    toe = line.offset[line.laid, None] + across[:, [0, -1]] + (-spread, spread)
    toes = layout.alignment.world(s, toe, layout.formation_m - 0.2)
    out.sheet(np.concatenate([toes[:, :1], crown, toes[:, 1:]], 1), ballast, owner)
    if rng.random() < 0.4:
        # Loose ballast lies in heaps and ridges, some as high as a rail.
        at = layout.chainages(rng, rng.uniform(20, 200), near_bias=2.2)
        at = at[layout.alignment.at(at, line.laid) == 1]
        size = rng.uniform((0.5, 0.3, 0.06), (6, 1.2, 0.32), (len(at), 3))
        foot = _beside(layout, line, at, rng.uniform(-2, 2, len(at)), layout.bed_m - 0.03 - size[:, 2] / 2)
        out.upright(Shape.BALL, foot, size, ballast, layout.alignment.yaw(at))


def _ridges(rng: np.random.Generator, layout: Layout, line: Line, out: Builder, ballast: Surface) -> None:
    """The long, low ridges that a ballast plough leaves beside a track."""
    s = layout.alignment.s[line.laid][:60:2]
    for _ in range(rng.integers(4)):
        width = rng.uniform(0.4, 2.4)
        across = pick(rng, [-1, 1]) * (rng.uniform(0.95, 1.6) + width / 2) + 0.1 * wander(rng, s, 50)
        spine = _beside(layout, line, s, across, layout.bed_m - 0.1 + 0.02 * wander(rng, s, 30))
        free = layout.room(s, layout.alignment.at(s, line.offset) + across)[1:] > 0.8 + width / 2
        out.beam(Shape.CYLINDER, spine[:-1][free], spine[1:][free], width, rng.uniform(0.25, 0.5), ballast)


def _sleepers(
    rng: np.random.Generator,
    layout: Layout,
    line: Line,
    out: Builder,
    sleeper: Surface,
    steel: Surface,
    owner: int,
) -> None:
    first, last = layout.alignment.s[line.laid][[0, -1]]
    s = np.arange(first + rng.random(), min(last, layout.spec.run_m + _DETAIL_M), rng.uniform(0.58, 0.68))
    top = min(layout.bed_m + rng.uniform(-0.06, 0.04), -0.1)
    half = layout.rail_spacing_m / 2 + 0.55
    ends = (_beside(layout, line, s, across, top - 0.1) for across in (-half, half))
    out.beam(Shape.BOX, next(ends), next(ends), 0.26, 0.2, sleeper, owner)
    s = s[s < layout.spec.run_m + _DETAIL_M / 2, None]
    rails = np.array([-0.5, 0.5]) * layout.rail_spacing_m
    reach, height = rng.uniform(0.11, 0.19), rng.uniform(0.03, 0.11)
    ends = (_beside(layout, line, s, rails + across, -0.172) for across in (-reach, reach))
    out.beam(
        Shape.BOX, next(ends), next(ends), 0.12, height, steel._replace(rail_class=RailClass.GROUND), owner
    )


def _rails(
    rng: np.random.Generator, layout: Layout, line: Line, out: Builder, steel: Surface, owner: int
) -> None:
    track = layout.track(line)
    across = (track.left - track.right) / layout.rail_spacing_m
    up = np.cross(np.gradient(track.centre, axis=0), across)
    up /= np.linalg.norm(up, axis=1, keepdims=True)
    rails = [track.left, track.right]
    for rail in rails:
        for width, height, depth in _RAIL_PARTS:
            middle = rail - up * depth
            out.beam(Shape.BOX, middle[:-1], middle[1:], width, height, steel, owner, up[:-1])
    # Check rails, spare rails and conductor rails look like running rails, and are not.
    if rng.random() < 0.14:
        conductor = rng.random() < 0.4
        offset = pick(rng, [-1, 1]) * (rng.uniform(1.4, 1.55) if conductor else rng.uniform(0.15, 0.62))
        first = rng.integers(min(len(up), 30))
        extra = (track.centre + across * offset + up * (0.14 if conductor else -0.07))[first:]
        extra = extra[: rng.integers(2, 60 if conductor else 16)]
        surface = steel._replace(rail_class=RailClass.INSTALLATION) if conductor else steel
        out.beam(Shape.BOX, extra[:-1], extra[1:], 0.12 if conductor else 0.07, 0.13, surface)


def _crossing(rng: np.random.Generator, layout: Layout, out: Builder, asphalt: Surface) -> None:
    s = np.linspace(*layout.crossing, 4)[:, None]
    at, rail = layout.alignment.at, layout.rail_spacing_m / 2
    reach = [side.offset(s, rng.uniform(3, 25)) for side in layout.sides]
    level = min(line.lift_m for line in layout.lines) - abs(at(s, layout.alignment.roll)).max() * 1.6 - 0.02
    out.sheet(layout.alignment.world(s, np.linspace(reach[0][:, 0], reach[1][:, 0], 9).T, level), asphalt)
    for line in layout.lines:
        if at(s, line.laid).min() == 1:
            for inner, outer in ((-1.6, -rail - 0.04), (-rail + 0.1, rail - 0.1), (rail + 0.04, 1.6)):
                middle = _beside(layout, line, s[:, 0], (inner + outer) / 2, -0.155)
                up = _beside(layout, line, s[:, 0], (inner + outer) / 2, 0.845) - middle
                out.beam(Shape.BOX, middle[:-1], middle[1:], outer - inner, 0.3, asphalt, up=up[:-1])
