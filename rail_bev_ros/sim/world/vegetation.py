"""Builds weeds, shrubs, hedges and trees, as volumes that rays sink into."""

import numpy as np

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.sim.chance import decide, pick
from rail_bev_ros.sim.raycast.solids import Builder, Shape, Surface, paint, xyz
from rail_bev_ros.sim.world.alignment import wander
from rail_bev_ros.sim.world.layout import Layout
from rail_bev_ros.sim.world.terrain import Side

_WEED_TOP_M = 0.33


def build_vegetation(rng: np.random.Generator, layout: Layout, out: Builder) -> None:
    leaf = paint(rng, RailClass.VEGETATION, (0.2, 0.36, 0.13))._replace(gloss=0.0)
    _weeds(rng, layout, out, leaf, decide(rng, layout.spec.weeds, 0.45))
    _wild_plants(rng, layout, out, leaf, pick(rng, [10, 60, 220]))
    for side in layout.sides:
        lush = pick(rng, [0.15, 1, 3], p=[0.25, 0.4, 0.35])
        _shrubs(rng, layout, side, out, leaf, 55 * lush)
        _trees(rng, layout, side, out, leaf, 20 * lush)
        _saplings(rng, layout, side, out, leaf)
        if rng.random() < 0.45:
            _hedge(rng, layout, side, out, leaf)


def _foliage(rng: np.random.Generator, leaf: Surface, density: np.ndarray) -> np.ndarray:
    """One surface per clump, each with its own density and shade."""
    surfaces = np.tile(np.array(leaf, np.float32), (*density.shape, 1))
    surfaces[..., 1:5] *= rng.uniform(0.6, 1.4, (*density.shape, 1))
    surfaces[..., Surface._fields.index("density")] = density
    return surfaces


def _clumps(
    rng: np.random.Generator, out: Builder, leaf: Surface, middle: np.ndarray, size: np.ndarray, each: int
) -> None:
    """Fill ellipsoids (N, 3) of full `size` with `each` smaller ones, for a ragged outline."""
    count = len(middle)
    direction = rng.normal(size=(count, each, 3))
    direction *= rng.uniform(0.1, 0.36, (count, each, 1)) / np.linalg.norm(direction, axis=-1, keepdims=True)
    clump = size[:, None] * rng.uniform(0.25, 0.55, (count, each, 3))
    density = rng.lognormal(0.9, 1.0, (count, 1)) / clump.mean(-1)
    foot = middle[:, None] + direction * size[:, None] - clump * (0, 0, 0.5)
    out.upright(Shape.BALL, foot, clump, _foliage(rng, leaf, density), rng.uniform(0, 3, (count, each)))


def _weeds(rng: np.random.Generator, layout: Layout, out: Builder, leaf: Surface, overgrown: bool) -> None:
    s = layout.chainages(rng, rng.uniform(300, 2200) if overgrown else rng.uniform(0, 200), near_bias=2.2)
    one, other = (side.offset(s, 4.0) for side in layout.sides)
    d = one + (other - one) * rng.random(len(s))
    if layout.lines and overgrown:
        # Weeds come up in rows along the rails and the sleeper ends.
        line = layout.lines[rng.integers(len(layout.lines))]
        row = layout.alignment.at(s, line.offset) + rng.uniform(-1.7, 1.7, 3)[rng.integers(3, size=len(s))]
        d = np.where(rng.random(len(s)) < rng.uniform(0, 0.5), row + rng.normal(0, 0.15, len(s)), d)
    patchy = wander(rng, s + 6 * d, 45) + wander(rng, s - 9 * d, 60) > rng.uniform(-1.5, 0.8)
    on_street = layout.spec.street & ((d - one) * (d - other) < -12)
    grows = patchy & ~on_street & layout.open_air(s) & (overgrown | (layout.room(s, d) > 2))
    # None on a platform, from whose edge they would hang into the gauge.
    grows &= (layout.ground(s, d) < 0.25) | (layout.room(s, d) > 3.2)
    s, d = s[grows], d[grows]
    ground, width = layout.ground(s, d), rng.uniform(0.15, 0.7, len(s))
    height = rng.lognormal(np.log(rng.uniform(0.15, 0.4)), 0.55, len(s))
    top = _WEED_TOP_M - abs(layout.alignment.at(s, layout.alignment.roll)) * 1.9
    # Some are mats of thin grass, which blur the rails over many metres.
    mat = rng.random(len(s)) < rng.uniform(0, 0.3)
    height = np.where(mat, height.clip(max=0.25), height)
    mown = layout.room(s, d) < 1.9 + width
    height = np.where(mown, np.minimum(height, top - ground), height).clip(0.02, 1.6)
    size = xyz(width * rng.uniform(0.7, 2, len(s)) * (1 + 7 * mat), width * (1 + 1.5 * mat), height * 1.6)
    foliage = _foliage(rng, leaf, rng.lognormal(0.8, 1.0, len(s)) / (1 + 5 * mat))
    out.upright(
        Shape.BALL,
        layout.alignment.world(s, d, ground - height * 0.6),
        size,
        foliage,
        layout.alignment.yaw(s),
    )


def _wild_plants(rng: np.random.Generator, layout: Layout, out: Builder, leaf: Surface, count: float) -> None:
    """Tussocks and leaning stalks, which from afar return just as a rock or a person does."""
    s = layout.chainages(rng, count, near_bias=1.2)
    one, other = (side.offset(s, rng.uniform(2, 10)) for side in layout.sides)
    d, width = one + (other - one) * rng.random(len(s)), rng.uniform(0.3, 1.5, len(s))
    height = rng.lognormal(0, 0.55, len(s)).clip(0.4, 2.6)
    lean = rng.normal(0, 0.2, (len(s), 2)) * height[:, None]
    free = layout.room(s, d) > 1.55 + 0.75 * width + np.hypot(*lean.T) + 0.3 * (height > 0.9)
    grows = free & layout.open_air(s) & ~(layout.spec.street & (abs(d) < 5))
    stalk = np.column_stack([lean, height])[grows, None]
    width, many = width[grows, None, None], (len(stalk), 6)
    spread = rng.normal(0, 0.2, (*many, 3)) * width * (1, 1, 0)
    size = rng.uniform(0.35, 0.9, (*many, 3)) * width
    foot = (
        layout.stand(s[grows], d[grows])[:, None]
        + stalk * rng.random((*many, 1))
        + spread
        - size * (0, 0, 0.6)
    )
    out.upright(
        Shape.BALL, foot, size, _foliage(rng, leaf, rng.lognormal(1.6, 1.0, (len(stalk), 1)) * np.ones(many))
    )


def _plant(
    layout: Layout, side: Side, s: np.ndarray, beyond: np.ndarray, width: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The feet of the plants that stay off the tracks and the road, and which those are."""
    d = side.offset(s, beyond)
    fits = (layout.room(s, d) > 2.2 + width * 0.66) & ~side.on_road(beyond) & layout.open_air(s)
    return layout.stand(s[fits], d[fits]), fits


def _shrubs(
    rng: np.random.Generator, layout: Layout, side: Side, out: Builder, leaf: Surface, count: float
) -> None:
    s = layout.chainages(rng, count, near_bias=1.3)
    width = rng.lognormal(0.4, 0.6, len(s)).clip(0.4, 6)
    size = xyz(
        width * rng.uniform(0.8, 1.25, len(s)), width, (width * rng.lognormal(0.1, 0.5, len(s))).clip(0.5, 6)
    )
    foot, fits = _plant(layout, side, s, rng.exponential(rng.uniform(2, 12), len(s)) - 1, width)
    _clumps(rng, out, leaf, foot + size[fits] * (0, 0, 0.4), size[fits], 7)


def _saplings(rng: np.random.Generator, layout: Layout, side: Side, out: Builder, leaf: Surface) -> None:
    """Young trees and clipped conifers: the plants most like a person."""
    s = layout.chainages(rng, rng.uniform(0, 25), near_bias=1.6)
    width = rng.uniform(0.35, 1.1, len(s))
    foot, fits = _plant(layout, side, s, rng.exponential(5, len(s)) - 1, width)
    height, stem = rng.uniform(1.1, 2.6, len(foot)), rng.choice([0, 0.45], len(foot))
    out.rod(foot, foot + xyz(0, 0, height * 0.7), rng.uniform(0.03, 0.1), leaf)
    size = xyz(width[fits], width[fits], height * (1 - stem)) * 1.15
    _clumps(rng, out, leaf._replace(roughness_m=0.02), foot + xyz(0, 0, height * (1 + stem) / 2), size, 10)


def _hedge(rng: np.random.Generator, layout: Layout, side: Side, out: Builder, leaf: Surface) -> None:
    begins = rng.uniform(-60, layout.spec.run_m + 60)
    s = np.arange(
        max(begins, layout.alignment.s[0]), min(begins + rng.uniform(15, 200), layout.alignment.s[-1]), 1.2
    )
    width = np.full(len(s), rng.uniform(0.8, 2.5))
    foot, fits = _plant(layout, side, s, np.full(len(s), rng.uniform(0.5, 9)), width * 1.6)
    size = xyz(2.2, width[fits], rng.uniform(0.8, 3.5) * rng.uniform(0.85, 1.15, len(foot)))
    if rng.random() < 0.6:
        _clumps(rng, out, leaf, foot + size * (0, 0, 0.4), size * rng.uniform(0.8, 1.6, (len(foot), 1)), 6)
        return
    shape = Shape(pick(rng, [0, 1]))
    out.upright(
        shape,
        foot - size * (0, 0, 0.2),
        size,
        leaf._replace(density=rng.uniform(1.5, 8)),
        layout.alignment.yaw(s[fits]),
    )


def _trees(
    rng: np.random.Generator, layout: Layout, side: Side, out: Builder, leaf: Surface, count: float
) -> None:
    s = layout.chainages(rng, count)
    height = rng.lognormal(2.1, 0.5, len(s)).clip(2.2, 26)
    width = height * rng.uniform(0.3, 0.8, len(s))
    foot, fits = _plant(layout, side, s, rng.exponential(rng.uniform(5, 20), len(s)), width)
    height, width = height[fits], width[fits]
    crown = height * rng.uniform(0.5, 0.9, len(foot))
    lean_x, lean_y = rng.normal(0, 0.03, (2, len(foot))) * height
    middle = foot + xyz(lean_x, lean_y, height - crown / 2)
    bark = paint(rng, RailClass.VEGETATION, (0.3, 0.24, 0.18))._replace(roughness_m=0.008)
    girth = height * rng.uniform(0.015, 0.05, len(foot))
    out.rod(foot - (0, 0, 0.3), middle, girth, bark)
    size = xyz(width, width, crown)
    fork = foot[:, None] + (middle - foot)[:, None] * rng.uniform(0.45, 1, (len(foot), 4, 1))
    tips = middle[:, None] + size[:, None] * rng.uniform((-0.35, -0.35, 0), 0.35, (len(foot), 4, 3))
    out.rod(fork, tips, girth[:, None] * 0.35, bark)
    _clumps(rng, out, leaf, middle, size, 12)
