"""The protocol of the clearance benchmark: which scenes it uses, and what is put on their tracks."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rail_bev_ros.sim.scene import Scene, build_scene
from rail_bev_ros.sim.spec import Placed, SceneSpec

FIRST_SEED = 3_000_000_000  # Training draws its seeds from 2**32 upwards.
SIZES_M = (0.3, 0.5, 0.7, 1.0, 1.5)
# Seventeen roles against six kinds of line, so that every role meets every kind equally often.
_ROLES = (*["empty"] * 5, *["standing"] * 3, "lying", *["unseen"] * 3, *["sized"] * 4, "other")
_LINES = ("tight", "straight", "gentle", "tight", "straight", "straight")
_FARTHEST_M = {"standing": 150, "lying": 40, "unseen": 60, "sized": 160, "other": 60}


@dataclass(frozen=True)
class Trial:
    """One frame: a `line` that is straight, gentle or tight (under 600 m), with at most one object on it."""

    seed: int
    role: str
    line: str
    spec: SceneSpec

    @property
    def placed(self) -> Placed | None:
        return self.spec.placed[0] if self.spec.placed else None


def draw_trial(seed: int) -> Trial:
    """All that is not drawn here, such as platforms, tunnels, weeds and trains, is left to the simulator."""
    rng = np.random.default_rng([seed, 3])
    role, line = _ROLES[seed % len(_ROLES)], _LINES[seed % len(_LINES)]
    radius = {"straight": math.inf, "gentle": rng.uniform(600, 3000), "tight": rng.uniform(180, 600)}[line]
    spec = SceneSpec(radius_m=float(radius * rng.choice([-1, 1])), empty_gauge=True)
    if role == "empty":
        return Trial(seed, role, line, spec)
    placed = Placed(role, rng.uniform(5, _FARTHEST_M[role]), rng.uniform(-1, 1))
    if role == "unseen":
        placed = replace(placed, size=tuple(rng.uniform(0.7, 1.2, 3).tolist()))
    elif role == "sized":
        side = float(rng.choice(SIZES_M))
        placed = replace(placed, kind="unseen", size=(side, side, side))
    elif role == "other":
        placed = replace(placed, kind=str(rng.choice(["fallen_tree", "cable", "rock", "pallet"])))
    return Trial(seed, role, line, replace(spec, placed=(placed,)))


def build_trial(seed: int) -> tuple[Trial, Scene]:
    trial = draw_trial(seed)
    return trial, build_line(seed, trial.spec)


def build_line(seed: int, spec: SceneSpec) -> Scene:
    """Both branches of a facing switch are the train's line, so both are kept empty of all but the placed."""
    scene = build_scene(seed, spec)
    at = scene.layout.alignment.at
    branches = [line for line in scene.layout.lines if not line.ego and abs(line.offset[line.laid][0]) < 0.5]
    kept = scene.actors[: len(spec.placed)]
    for actor in scene.actors[len(kept) :]:
        reach = 2.1 + (actor.size[1] if actor.line else math.hypot(*actor.size[:2])) / 2
        ends = actor.s + np.array([-0.5, 0, 0.5]) * actor.size[0]
        if not any(
            ((at(ends, b.laid) > 0) & (abs(at(ends, b.offset) - actor.d) < reach)).any() for b in branches
        ):
            kept.append(actor)
    return replace(scene, actors=kept)
