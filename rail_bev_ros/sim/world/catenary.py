"""Builds the overhead line: masts, cantilevers, portals and wires."""

from dataclasses import dataclass, field

import numpy as np

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.sim.chance import decide, pick
from rail_bev_ros.sim.raycast.solids import Builder, Shape, Surface, paint, xyz
from rail_bev_ros.sim.world.layout import Layout, Line

_UP = np.array([0.0, 0.0, 1.0])


@dataclass
class Catenary:
    """In the world: `masts` as (x, y, z of the foot, height), and `contact_wires` as (N, 3) lines."""

    masts: list[np.ndarray] = field(default_factory=list)
    contact_wires: list[np.ndarray] = field(default_factory=list)


def build_catenary(rng: np.random.Generator, layout: Layout, out: Builder) -> Catenary:
    truth = Catenary()
    if not decide(rng, layout.spec.electrified, 0.7) or not layout.lines:
        return truth
    alignment = layout.alignment
    sharpest = abs(np.gradient(alignment.heading, alignment.s)).max() + 1e-6
    span = min(rng.uniform(35, 72), np.sqrt(3.5 / sharpest) + 5)
    supports = np.arange(alignment.s[0] + rng.uniform(0, span), alignment.s[-1], span)
    supports = np.r_[alignment.s[0], supports, alignment.s[-1]]
    contact_m, system_m = rng.uniform(4.95, 5.75), rng.uniform(0.9, 1.8)
    steel, copper = (
        paint(rng, RailClass.POLE, (0.45, 0.47, 0.47)),
        paint(rng, RailClass.WIRE, (0.2, 0.22, 0.2)),
    )
    hangers = [
        _wires(rng, layout, line, supports, contact_m, system_m, copper, out, truth) for line in layout.lines
    ]

    portal = len(layout.lines) > 2 or (len(layout.lines) == 2 and rng.random() < 0.25)
    height = contact_m + system_m + (rng.uniform(1.5, 4.5) if portal else rng.uniform(0.4, 2.5))
    style, thick = pick(rng, ["round", "beam", "lattice"]), rng.uniform(0.2, 0.42)
    signs = [1, -1] if len(layout.lines) > 1 else [int(pick(rng, [-1, 1]))]
    setback, girder = rng.uniform(2.5, 3.7), rng.random() < 0.5
    tops: dict[int, list[np.ndarray]] = {sign: [] for sign in signs}
    for index, s in enumerate(supports):
        present = [
            (line, points[index])
            for line, points in zip(layout.lines, hangers, strict=True)
            if np.isfinite(points[index, 0])
        ]
        if index in (0, len(supports) - 1) or not present or not layout.open_air(s):
            continue
        for sign in signs:
            line, contact = max(present, key=lambda pair: sign * float(alignment.at(s, pair[0].offset)))
            d = alignment.at(s, line.offset) + sign * (setback + rng.uniform(0, 0.2))
            d = d if layout.room(s, d) > 2.2 else d + sign * 4.5
            foot, top = layout.stand(s, d), alignment.world(s, d, height)
            _mast(out, style, foot, top, thick, float(alignment.yaw(s)), steel)
            truth.masts.append(np.r_[foot, top[2] - foot[2]])
            tops[sign].append(top)
            if not portal:
                low, high = (alignment.world(s, d, z) for z in (contact_m + 0.15, contact_m + system_m + 0.1))
                messenger, steady = contact + _UP * system_m, contact + _UP * 0.35
                starts = np.array([low, high, (low + messenger) / 2, steady])
                out.rod(starts, np.array([messenger, messenger, steady, contact + _UP * 0.02]), 0.055, steel)
        if portal:
            _portal(
                out, tops[1][-1], tops[-1][-1], np.array([at for _, at in present]), girder, steel, copper
            )
    for line_of_tops in tops.values():
        if len(line_of_tops) > 1 and rng.random() < 0.6:
            for drop in rng.uniform(0, 1.2, rng.integers(1, 3)):
                feeder = _hang(np.array(line_of_tops) - _UP * drop, rng.uniform(0.3, 1))
                out.rod(feeder[:-1], feeder[1:], 0.02, copper)
    return truth


def _hang(points: np.ndarray, sag_m: float, pieces: int = 8) -> np.ndarray:
    """A line through the points that sags between them."""
    share = np.arange(pieces)[:, None] / pieces
    spans = (
        points[:-1, None] + np.diff(points, axis=0)[:, None] * share - _UP * sag_m * 4 * share * (1 - share)
    )
    return np.vstack([spans.reshape(-1, 3), points[-1:]])


def _wires(
    rng: np.random.Generator,
    layout: Layout,
    line: Line,
    supports: np.ndarray,
    contact_m: float,
    system_m: float,
    copper: Surface,
    out: Builder,
    truth: Catenary,
) -> np.ndarray:
    """String one track. Returns the contact wire's point (N, 3) at each support, or NaN if none."""
    at = layout.alignment.at
    stagger = rng.uniform(0.2, 0.4) * (-1) ** np.arange(len(supports))
    d = at(supports, line.offset) + stagger - contact_m * np.sin(at(supports, layout.alignment.roll))
    points = layout.alignment.world(supports, d, line.lift_m + contact_m)
    wired = at(supports, line.laid) > 0.5
    if wired.sum() > 1:
        contact, messenger = _hang(points[wired], 0), _hang(points[wired] + _UP * system_m, system_m * 0.65)
        out.rod(contact[:-1], contact[1:], 0.014, copper)
        out.rod(messenger[:-1], messenger[1:], 0.012, copper)
        between = np.arange(len(contact)) % 8 > 0
        out.rod(contact[between], messenger[between], 0.006, copper)
        truth.contact_wires.append(contact)
    return np.where(wired[:, None], points, np.nan)


def _mast(
    out: Builder, style: str, foot: np.ndarray, top: np.ndarray, thick: float, yaw: float, steel: Surface
) -> None:
    height = top[2] - foot[2]
    out.upright(Shape.BOX, foot - _UP * 0.5, (thick + 0.3, thick + 0.4, 0.65), steel, yaw)
    if style != "lattice":
        out.upright(
            Shape.CYLINDER if style == "round" else Shape.BOX, foot, (thick * 0.85, thick, height), steel, yaw
        )
        return
    side = xyz(-np.sin(yaw), np.cos(yaw), 0.0)
    share = np.linspace(0, 1, 17)[:, None]
    one, other = (
        foot + _UP * height * share + sign * side * thick * (0.8 - 0.45 * share) for sign in (1, -1)
    )
    out.beam(
        Shape.BOX, np.array([one[0], other[0]]), np.array([one[-1], other[-1]]), 0.14, 0.06, steel, up=side
    )
    out.beam(Shape.BOX, one[:-1], other[1:], 0.12, 0.07, steel)


def _portal(
    out: Builder,
    left: np.ndarray,
    right: np.ndarray,
    contacts: np.ndarray,
    girder: bool,
    steel: Surface,
    copper: Surface,
) -> None:
    """A girder or a head span across the tracks, with a drop to each contact wire."""
    ends = np.array([left, right]) - _UP * 0.4
    if girder:
        out.beam(Shape.BOX, ends[0], ends[1], 0.4, 0.6, steel._replace(opacity=0.55))
    else:
        low = np.column_stack([ends[:, :2], np.full(2, contacts[:, 2].max() + 0.5)])
        for cable in (_hang(ends, 0.9), _hang(low, 0), _hang(low + _UP, 0)):
            out.rod(cable[:-1], cable[1:], 0.02, copper)
    above = np.column_stack([contacts[:, :2], np.full(len(contacts), ends[0, 2] - 0.3)])
    out.rod(contacts + _UP * 0.1, above, 0.08 if girder else 0.02, steel if girder else copper)
