"""The plan of a scene: where its tracks, platforms and roads lie, and how high the ground is."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from rail_bev_ros.geometry.tracks import RAIL_HEAD_WIDTH_M, Track
from rail_bev_ros.sim.chance import decide, pick
from rail_bev_ros.sim.spec import SceneSpec
from rail_bev_ros.sim.world.alignment import Alignment, draw_alignment, wander
from rail_bev_ros.sim.world.terrain import Side, draw_side

SHOULDER_SLOPE = 0.6
_USUAL_LENGTH_M = 375.0


@dataclass(frozen=True)
class Line:
    """A track, `offset` (S,) left of the alignment and `lift_m` above it, at the stations that are `laid`.

    The top of its ballast reaches `bed` (2, S) to the right and to the left.
    """

    offset: np.ndarray
    laid: np.ndarray
    bed: np.ndarray
    lift_m: float = 0.0
    ego: bool = False
    stub: bool = False


@dataclass(frozen=True)
class Platform:
    """A platform between chainages; `near` and `far` (S,) are its edges, and `top` (S,) its height."""

    begins: float
    ends: float
    near: np.ndarray
    far: np.ndarray
    top: np.ndarray


@dataclass
class Layout:
    """`formation_m` is the height of the ground between the tracks, and `bed_m` that of their ballast."""

    spec: SceneSpec
    alignment: Alignment
    formation_m: float
    bed_m: float
    lines: list[Line] = field(default_factory=list)
    platforms: list[Platform] = field(default_factory=list)
    sides: list[Side] = field(default_factory=list)
    tunnel: tuple[float, float] = (np.inf, np.inf)
    crossing: tuple[float, float] = (np.inf, np.inf)

    @property
    def rail_spacing_m(self) -> float:
        return self.spec.gauge_m + RAIL_HEAD_WIDTH_M

    def track(self, line: Line) -> Track:
        """The line's rails in the world."""
        centre = self.alignment.world(self.alignment.s, line.offset, line.lift_m)[line.laid]
        return Track.from_centre(centre, self.alignment.roll[line.laid], self.spec.gauge_m, ego=line.ego)

    def chainages(self, rng: np.random.Generator, count: float, near_bias: float = 1.0) -> np.ndarray:
        """Random chainages, `count` to a scene of the usual length, denser near the train by `near_bias`."""
        first, last = self.alignment.s[[0, -1]]
        if self.spec.run_m >= 40 or last < 100:
            return rng.uniform(first, last, rng.poisson(count * near_bias * (last - first) / _USUAL_LENGTH_M))
        share = rng.random(rng.poisson(count * (last - first) / _USUAL_LENGTH_M))
        return first / 2 + (last - first / 2) * share**near_bias

    def room(self, s: ArrayLike, d: ArrayLike) -> np.ndarray:
        """Metres from each place to the nearest track's centre line, or to the sensor's lane in a street."""
        room = abs(np.asarray(d)) + np.zeros(np.shape(s))
        for line in self.lines:
            apart = abs(d - self.alignment.at(s, line.offset))
            room = np.where(self.alignment.at(s, line.laid) > 0, np.minimum(room, apart), room)
        return room

    def open_air(self, s: ArrayLike) -> np.ndarray:
        return (np.asarray(s) < self.tunnel[0] - 2) | (np.asarray(s) > self.tunnel[1] + 2)

    def ground(self, s: ArrayLike, d: ArrayLike) -> np.ndarray:
        """The height of whatever one would stand on."""
        s, d = np.broadcast_arrays(s, d)
        at = self.alignment.at
        height = np.full(s.shape, self.formation_m)
        for side in self.sides:
            beyond = side.sign * d - at(s, side.edge)
            height = np.where(beyond > 0, side.height(s, beyond), height)
        paved = (s > self.crossing[0]) & (s < self.crossing[1])
        for line in self.lines:
            across = d - at(s, line.offset)
            top = across.clip(-at(s, line.bed[0]), at(s, line.bed[1]))
            bed = np.where(paved, 0, self.bed_m) + line.lift_m + top * at(s, self.alignment.roll)
            bed = np.maximum(bed - abs(across - top) * SHOULDER_SLOPE, height)
            height = np.where(at(s, line.laid) > 0.5, bed, height)
        for platform in self.platforms:
            between = (d - at(s, platform.near)) * (d - at(s, platform.far)) < 0
            height = np.where(
                between & (s > platform.begins) & (s < platform.ends), at(s, platform.top), height
            )
        return height

    def stand(self, s: ArrayLike, d: ArrayLike) -> np.ndarray:
        """World points on the ground."""
        return self.alignment.world(s, d, self.ground(s, d))


def draw_layout(rng: np.random.Generator, spec: SceneSpec) -> Layout:
    switch = decide(rng, spec.switch, 0.35) and spec.tracks != 1
    tunnel = decide(rng, spec.tunnel, 0.06) and not spec.street
    platform = decide(rng, spec.platform, 0.28) and not spec.street
    alignment = draw_alignment(rng, spec, canted=not (switch or spec.street) and rng.random() < 0.85)
    bed_m = -pick(rng, [rng.uniform(0.15, 0.23), rng.uniform(0.08, 0.16)], p=[0.8, 0.2])
    shoulder_m = rng.uniform(0.0, 0.06) if rng.random() < 0.55 else rng.uniform(0.06, 0.55)
    shoulder_m = max(shoulder_m, abs(alignment.roll).max() * 1.1)
    layout = Layout(spec, alignment, bed_m - (rng.uniform(0.01, 0.1) if spec.street else shoulder_m), bed_m)
    s = alignment.s

    count = spec.tracks or int(pick(rng, [1, 2, 3, 4, 5, 6], p=[0.22, 0.34, 0.16, 0.12, 0.08, 0.08]))
    if spec.street:
        others = int(pick(rng, [0, 1, 2], p=[0.7, 0.1, 0.2]))
    else:
        layout.lines.append(
            Line(np.zeros_like(s), np.ones(len(s), bool), _bed(rng, layout.alignment), ego=True)
        )
        others = max(count - 1, int(switch))
    on_first = int(rng.integers((others + 1) // 2, others + 1))
    first_sign = int(pick(rng, [-1, 1]))
    for sign, tracks in ((first_sign, on_first), (-first_sign, others - on_first)):
        with_platform = platform and ((not layout.platforms and sign != first_sign) or rng.random() < 0.55)
        edge = _lay_side(rng, layout, sign, tracks, switch, with_platform, tight=tunnel)
        layout.sides.append(draw_side(rng, s, sign, edge, layout.formation_m, spec.street))

    reach = min(spec.run_m + 130, s[-1])
    if tunnel:
        begins = rng.uniform(-80, reach * 0.8)
        layout.tunnel = (begins, max(begins, 0) + rng.uniform(50, 400))
    if decide(rng, spec.crossing, 0.14) and not spec.street:
        begins = rng.uniform(-8, reach)
        layout.crossing = (begins, begins + rng.uniform(2.5, 14))
    return layout


def _lay_side(
    rng: np.random.Generator,
    layout: Layout,
    sign: int,
    tracks: int,
    switch: bool,
    platform: bool,
    tight: bool,
) -> np.ndarray:
    """Lay tracks and a platform outwards from the ego track. Returns the formation's edge (S,)."""
    s, street = layout.alignment.s, layout.spec.street
    reach = min(layout.spec.run_m + 110, s[-1] - 20)
    inner, inner_whole, lift_m = np.zeros_like(s), not street, 0.0
    platform_after = int(pick(rng, [0, tracks])) if platform and not switch else tracks if platform else -1
    taken = np.zeros_like(s)
    for number in range(tracks + 1):
        if number == platform_after:
            taken = inner + _lay_platform(rng, layout, sign, inner, lift_m)
        if number == tracks:
            break
        spacing = pick(
            rng, [rng.uniform(3.5, 4.6), rng.uniform(4.5, 8), rng.uniform(3.0, 3.5)], p=[0.76, 0.17, 0.07]
        )
        if number == 0:
            spacing = rng.uniform(3.2, 9) if street else max(spacing, 3.5 if layout.spec.empty_gauge else 0)
        spread = np.zeros_like(s)
        if not tight and rng.random() < (0.3 if switch else 0.08):
            spread = _divergence(rng, s, rng.uniform(-40, reach), rng.uniform(4, 25))
        offset = np.maximum(inner + spacing, taken + 1.72) + spread
        laid, stub = np.ones(len(s), bool), False
        if switch and inner_whole and (number == 0 or rng.random() < 0.5):
            toe = rng.uniform(-25, reach if rng.random() < 0.5 else min(reach, layout.spec.run_m + 30))
            gap = _divergence(rng, s, toe, pick(rng, [spacing, rng.uniform(8, 30)], p=[0.65, 0.35]))
            laid = np.convolve(gap > 0, [1, 1, 1], "same") > 0
            if rng.random() < 0.3:
                crossover = laid & (np.convolve(gap < spacing, [1, 1, 1], "same") > 0) & (spread < 0.1)
                if crossover.sum() > 3 and np.count_nonzero(np.diff(crossover)) <= 2:
                    layout.lines.append(
                        Line(
                            sign * (inner + gap.clip(0, spacing)),
                            crossover,
                            _bed(rng, layout.alignment),
                            lift_m,
                        )
                    )
                laid = np.ones(len(s), bool)
            else:
                offset = inner + gap
        else:
            lift_m = 0.0 if switch else max(rng.normal(0, 0.05), layout.formation_m - layout.bed_m + 0.01)
            if rng.random() < 0.14:
                laid, stub = s < rng.uniform(20, reach + 120), True
        if laid.sum() > 3:
            layout.lines.append(
                Line(sign * offset, laid, _bed(rng, layout.alignment), lift_m, stub=stub and not laid[-1])
            )
        inner_whole = bool(laid.all())
        # The next track keeps its distance from this one at its widest, or runs on beside it.
        inner = offset if inner_whole or rng.random() < 0.5 else np.full_like(s, offset.max())
    margin = (
        rng.uniform(2.3, 3.0)
        if tight
        else pick(rng, [rng.uniform(1.8, 3.5), rng.uniform(3, 9)], p=[0.7, 0.3])
    )
    if not tight and rng.random() < 0.3:
        margin = margin + rng.uniform(0.5, 5) * (wander(rng, s, 400) + 1).clip(0)
    return np.maximum(inner + margin, taken)


def _bed(rng: np.random.Generator, alignment: Alignment) -> np.ndarray:
    """Real ballast is seldom even about its track, so its outline must not give the rails away."""
    widths = [rng.uniform(1.4, 2.4) + rng.uniform(0, 0.2) * wander(rng, alignment.s, 40) for _ in range(2)]
    # On cant, a wide bed's high side would stand in the next track's gauge.
    return np.clip(widths, 1.3, 2.8 - 9 * abs(alignment.roll))


def _divergence(rng: np.random.Generator, s: np.ndarray, toe: float, most_m: float) -> np.ndarray:
    """The gap (S,) opened by a turnout at `toe`, facing or trailing, that levels out at `most_m`."""
    radius, slope = pick(rng, [150, 190, 300, 500, 760]), 1 / rng.uniform(7, 14)
    slope = min(slope, np.sqrt(most_m / radius))
    run = s - toe if rng.random() < 0.65 else toe + 30 - s

    def bend(past: np.ndarray) -> np.ndarray:
        arc = past.clip(0, slope * radius)
        return arc**2 / (2 * radius) + (past.clip(0) - arc) * slope

    return bend(run) - bend(run - most_m / slope)


def _lay_platform(
    rng: np.random.Generator, layout: Layout, sign: int, inner: np.ndarray, lift_m: float
) -> float:
    """Returns how far the platform reaches from its track."""
    height, gap, width = (
        pick(rng, [0.38, 0.55, 0.76, 0.76, 0.96]),
        rng.uniform(1.65, 1.70),
        rng.uniform(2.5, 8),
    )
    roll = layout.alignment.roll
    near = sign * (inner + gap * np.cos(roll)) - height * np.sin(roll)
    top = lift_m + height * np.cos(roll) + sign * gap * np.sin(roll)
    begins = rng.uniform(-100, min(layout.spec.run_m + 80, layout.alignment.s[-1] - 30))
    layout.platforms.append(
        Platform(begins, max(begins, 0) + rng.uniform(50, 260), near, near + sign * width, top)
    )
    return gap + width + 0.1
