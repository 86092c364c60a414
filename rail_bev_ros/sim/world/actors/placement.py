"""Puts people, vehicles, animals, debris and trains into a scene."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.sim.chance import decide, pick
from rail_bev_ros.sim.raycast.solids import Solids
from rail_bev_ros.sim.spec import Placed
from rail_bev_ros.sim.world.actors import debris, people, vehicles
from rail_bev_ros.sim.world.layout import Layout, Line

_KINDS: dict[str, tuple[Callable[[np.random.Generator], Solids], str]] = {
    "person": (people.person, "pedestrian"),
    "standing": (lambda rng: people.person(rng, "standing"), "pedestrian"),
    "lying": (people.lying, "pedestrian"),
    "cyclist": (people.cyclist, "pedestrian"),
    "car": (vehicles.car, "car"),
    "bicycle": (people.bicycle, "obstacle"),
    "animal": (people.animal, "obstacle"),
    "box": (debris.box, "obstacle"),
    "rock": (debris.rock, "obstacle"),
    "pallet": (debris.pallet, "obstacle"),
    "barrel": (debris.barrel, "obstacle"),
    "log": (debris.log, "obstacle"),
    "buffer_stop": (vehicles.buffer_stop, "obstacle"),
    "unseen": (debris.unseen, "unclassified"),
    "fallen_tree": (debris.fallen_tree, "unclassified"),
    "cable": (debris.cable, "unclassified"),
}
_OBSTACLES = ("bicycle", "animal", "animal", "box", "rock", "pallet", "barrel", "log")
_GAUGE_MARGIN_M = 2.1


@dataclass(frozen=True)
class Actor:
    """A body centred over (s, d), with `yaw` counted from the alignment and `speed_mps` along it.

    `size` is its box and `middle_m` the height of the box's centre. One that is on a `line` rides its rails.
    """

    label: str
    body: Solids
    size: np.ndarray
    middle_m: float
    s: float = 0.0
    d: float = 0.0
    yaw: float = 0.0
    speed_mps: float = 0.0
    lift_m: float = 0.0
    line: Line | None = None
    crossing_mps: float = 0.0


def _actor(label: str, body: Solids, size: tuple[float, float, float] | None = None) -> Actor:
    low, high = body.bounds()
    low[2] = max(low[2], 0)
    stretch = np.ones(3) if size is None else size / (high - low)
    middle = (low + high) / 2 * stretch
    return Actor(label, body.moved(np.diag(stretch), -middle * (1, 1, 0)), (high - low) * stretch, middle[2])


def _make(rng: np.random.Generator, kind: str, size: tuple[float, float, float] | None = None) -> Actor:
    if kind not in _KINDS:
        raise InputError(f"object kind {kind!r}: expected one of {', '.join(_KINDS)}")
    build, label = _KINDS[kind]
    return _actor(label, build(rng), size)


def _placed(rng: np.random.Generator, placed: Placed) -> Actor:
    yaw = rng.uniform(-np.pi, np.pi) if placed.yaw is None else placed.yaw
    actor = _make(rng, placed.kind, placed.size)
    return replace(
        actor,
        s=placed.along_m,
        d=placed.lateral_m,
        yaw=yaw,
        lift_m=placed.lift_m,
        crossing_mps=placed.crossing_mps,
    )


def draw_actors(rng: np.random.Generator, layout: Layout) -> list[Actor]:
    """The spec's placed objects come first, in order."""
    spec = layout.spec
    wanted = [
        *_rolling_stock(rng, layout),
        *_traffic(rng, layout),
        *_crowd(rng, layout),
        *_scattered(rng, layout),
    ]
    actors = [_placed(rng, placed) for placed in spec.placed]
    taken = [_footprint(actor) for actor in actors]
    for actor in wanted:
        s, d, half_length, half_width = footprint = _footprint(actor)
        others = np.array(taken).reshape(-1, 4)
        overlaps = (abs(others[:, :2] - (s, d)) < (others[:, 2:] + (half_length, half_width)) * 0.85).all(1)
        in_gauge = abs(d) - half_width < _GAUGE_MARGIN_M - (0.3 if actor.line else 0)
        on_train = in_gauge and s - half_length < 3
        if layout.alignment.s[0] < s < layout.alignment.s[-1] and not (
            overlaps.any() or on_train or (in_gauge and spec.empty_gauge)
        ):
            actors.append(actor)
            taken.append(footprint)
    return actors


def _footprint(actor: Actor) -> tuple[float, float, float, float]:
    cos, sin = abs(np.cos(actor.yaw)), abs(np.sin(actor.yaw))
    length, width = actor.size[:2] / 2
    return actor.s, actor.d, length * cos + width * sin, length * sin + width * cos


def _ahead(rng: np.random.Generator, layout: Layout, count: float) -> np.ndarray:
    """Chainages out to 250 m past the run; half lie in the first quarter, as they do in real data."""
    reach = min(layout.spec.run_m + 250, layout.alignment.s[-1])
    return reach * rng.random(rng.poisson(count * layout.spec.actors)) ** (2 if layout.spec.run_m < 40 else 1)


def _anywhere(rng: np.random.Generator, layout: Layout, s: float, past_edge_m: float) -> float:
    one, other = (float(side.offset(np.array(s), past_edge_m)) for side in layout.sides)
    return one + (other - one) * rng.random()


def _crowd(rng: np.random.Generator, layout: Layout) -> list[Actor]:
    crowd = []
    for s in _ahead(rng, layout, pick(rng, [3, 10, 20])):
        place, at = rng.random(), layout.alignment.at
        platforms = [platform for platform in layout.platforms if platform.begins < s < platform.ends]
        if platforms and place < 0.7:
            platform, share = platforms[rng.integers(len(platforms))], rng.uniform(0.15, 0.9)
            d = float(at(s, platform.near) * (1 - share) + at(s, platform.far) * share)
        elif place > 0.87:
            d = rng.uniform(-1.5, 1.5)
        else:
            d = _anywhere(rng, layout, s, pick(rng, [1, 6, 22]))
        yaw, speed = rng.uniform(-np.pi, np.pi), pick(rng, [0, rng.uniform(-1.5, 1.5)])
        for _ in range(pick(rng, [1, 2, 3, 5], p=[0.7, 0.17, 0.09, 0.04])):
            kind = pick(
                rng,
                ["person", "lying", "cyclist"],
                p=[0.7, 0.3, 0] if abs(d) < 2 else [0.88, 0.05, 0.07],
            )
            moving = speed * (kind != "lying")
            crowd.append(replace(_make(rng, kind), s=s, d=d, yaw=yaw + rng.normal(0, 0.5), speed_mps=moving))
            bearing, apart = rng.uniform(0, 2 * np.pi), rng.uniform(0.55, 1.3)
            s, d = s + apart * np.cos(bearing), d + apart * np.sin(bearing)
    return crowd


def _traffic(rng: np.random.Generator, layout: Layout) -> list[Actor]:
    places = [
        (s, _anywhere(rng, layout, s, pick(rng, [2, 15])), rng.normal(0, pick(rng, [0.1, 2])), 0.0)
        for s in _ahead(rng, layout, 3.5)
    ]
    for side in layout.sides:
        lanes = [rng.uniform(side.road[0] + 1, side.road[1] - 1) for _ in range(2)] if side.road else []
        for beyond in lanes + [rng.uniform(-1.2, 2)] * layout.spec.street:
            speed, across = pick(rng, [0, rng.uniform(-12, 12)]), rng.random() < 0.2
            for s in _ahead(rng, layout, 2):
                for _ in range(1 if speed else rng.integers(1, 5)):
                    yaw = across * (not speed) * np.pi / 2 + rng.normal(0, 0.05)
                    places.append((s, float(side.offset(np.array(s), beyond)), yaw, speed))
                    s += rng.uniform(2.4, 3) if across else rng.uniform(5, 7.5)
    if np.isfinite(layout.crossing[0]) and rng.random() < 0.6 * layout.spec.actors:
        places.append((sum(layout.crossing) / 2, rng.uniform(-8, 8), np.pi / 2, 0.0))
    return [
        replace(
            _make(rng, "car"),
            s=s,
            d=d,
            yaw=yaw + np.pi * (speed < 0 if speed else rng.integers(2)),
            speed_mps=speed,
        )
        for s, d, yaw, speed in places
    ]


def _scattered(rng: np.random.Generator, layout: Layout) -> list[Actor]:
    actors = []
    for s in _ahead(rng, layout, 5):
        d = rng.uniform(-1.6, 1.6) if rng.random() < 0.2 else _anywhere(rng, layout, s, 1.5)
        actors.append(replace(_make(rng, rng.choice(_OBSTACLES)), s=s, d=d, yaw=rng.uniform(-np.pi, np.pi)))
    for s in _ahead(rng, layout, 4 * layout.spec.street):
        d, yaw = _anywhere(rng, layout, s, 8), rng.uniform(-np.pi, np.pi)
        actors += [
            replace(_make(rng, "bicycle"), s=s + 1.2 * i, d=d, yaw=yaw) for i in range(rng.integers(1, 4))
        ]
    return actors


def _rolling_stock(rng: np.random.Generator, layout: Layout) -> list[Actor]:
    stock, at = [], layout.alignment.at
    busy = decide(rng, layout.spec.trains, 0.25)
    chosen = rng.integers(min(1, len(layout.lines) - 1), len(layout.lines)) if layout.lines else -1
    for index, line in enumerate(layout.lines):
        if line.stub:
            s = layout.alignment.s[line.laid][-1] - 2
            stock.append(replace(_make(rng, "buffer_stop"), s=s, d=float(at(s, line.offset)), line=line))
        if busy and (index == chosen or rng.random() < 0.12):
            s = rng.uniform(20 if line.ego else -40, layout.spec.run_m + 130)
            length, kind = rng.uniform(12, 26), pick(rng, ["coach", "coach", "tank", "open"])
            speed = pick(rng, [0, -rng.uniform(5, 30)]) * (line.laid.all() and not line.ego)
            for middle in s + length * (0.5 + np.arange(rng.integers(1, 8))):
                ends = middle + np.array([-0.5, 0, 0.5]) * length
                fouls = not line.ego and abs(at(ends, line.offset)).min() < 3.45
                if at(ends, line.laid).min() == 1 and not fouls:
                    wagon = _actor("train", vehicles.wagon(rng, length, kind))
                    stock.append(
                        replace(wagon, s=middle, d=float(at(middle, line.offset)), speed_mps=speed, line=line)
                    )
    return stock
