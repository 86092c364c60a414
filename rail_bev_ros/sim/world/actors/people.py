"""Bodies of people, bicycles and animals. Each faces +x and stands on z = 0."""

import numpy as np
from scipy.spatial.transform import Rotation

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.sim.chance import pick
from rail_bev_ros.sim.raycast.solids import Builder, Shape, Solids, paint, xyz

_SIDES = np.array([1.0, -1.0])
_SIDEWAYS = (0.0, 1.0, 0.0)


def _limb(start: np.ndarray, length: float, forward: np.ndarray, outward: np.ndarray | float) -> np.ndarray:
    """The far ends (2, 3) of a left and a right limb, swung from hanging straight down."""
    reach = np.cos(outward)
    return start + length * xyz(np.sin(forward) * reach, np.sin(outward) * _SIDES, -np.cos(forward) * reach)


def person(rng: np.random.Generator, posture: str | None = None) -> Solids:
    """Someone `standing`, `walking`, `bending`, `crouching` or `riding`, in any build and clothing."""
    posture = posture or pick(rng, ["standing", "walking", "bending", "crouching"], p=[0.42, 0.5, 0.04, 0.04])
    girth, out = rng.uniform(0.85, 1.35), Builder()
    top, legs = paint(rng, RailClass.PASSING), paint(rng, RailClass.PASSING)
    skin = paint(rng, RailClass.PASSING, (0.65, 0.47, 0.38))._replace(opacity=rng.uniform(0.75, 1))
    if rng.random() < 0.25:
        top = top._replace(
            reflectivity=rng.uniform(0.6, 2.0), red=1.0, green=rng.uniform(0.35, 0.9), blue=0.05
        )

    stride = rng.uniform(-0.45, 0.45) if posture == "walking" else rng.normal(0, 0.06)
    thigh, knee, lean = (
        stride * _SIDES + 0.04,
        rng.uniform(0, 0.1 + abs(stride) * 1.3, 2),
        rng.normal(0.03, 0.06),
    )
    if posture == "bending":
        lean = rng.uniform(0.4, 1.3)
    elif posture in ("crouching", "riding"):
        thigh = rng.uniform(0.7, 1.6, 2) if posture == "riding" else np.full(2, rng.uniform(1.3, 1.8))
        knee, lean = thigh + rng.uniform(0, 0.7), rng.uniform(0.1, 0.6)
    splay = rng.uniform(-0.02, 0.14)
    hips = xyz(0.0, 0.09 * girth * _SIDES, 0.0)
    knees = _limb(hips, 0.44, thigh, splay)
    ankles = _limb(knees, 0.43, thigh - knee, splay / 2)
    spine = np.array([np.sin(lean), rng.normal(0, 0.03), np.cos(lean)])
    shoulders = spine * 0.5 + xyz(0.0, 0.19 * girth**0.7 * _SIDES, 0.0)
    swing = -0.8 * stride * _SIDES + rng.normal(0, 0.15, 2) + (0.8 if posture == "riding" else 0)
    raised = rng.uniform(0.03, 0.25, 2) + rng.uniform(0, 2.4, 2) * (rng.random(2) < 0.05)
    elbows = _limb(shoulders, 0.3, swing, raised)
    hands = _limb(elbows, 0.33, swing + rng.choice([0.2, 0.5, 1.6], 2) * rng.uniform(0.5, 1.4), raised - 0.1)

    thick = np.repeat([0.17, 0.12], 2) * girth * rng.uniform(0.9, 1.2)
    out.rod(np.vstack([hips, knees]), np.vstack([knees, ankles]), thick, legs)
    out.rod(
        np.vstack([shoulders, elbows]), np.vstack([elbows, hands]), np.repeat([0.105, 0.08], 2) * girth, top
    )
    out.upright(Shape.BALL, ankles + (0.05, 0, -0.06), (0.28, 0.11, 0.13), legs)
    hem = pick(rng, [0.08, rng.uniform(0.1, 0.55)], p=[0.7, 0.3])
    depth, width = 0.23 * girth * rng.uniform(0.9, 1.25), 0.34 * girth
    out.beam(Shape.CYLINDER, -spine * hem, spine * 0.46, depth, width, top, up=_SIDEWAYS)
    out.beam(Shape.BALL, spine * 0.3, spine * 0.59, depth * 1.05, width * 1.3, top, up=_SIDEWAYS)
    out.rod(spine * 0.5, spine * 0.65, 0.11, skin)
    out.upright(
        Shape.BALL,
        spine * 0.7 + (0.02, 0, -0.12),
        np.array([0.21, 0.17, 0.25]) * rng.uniform(0.92, 1.2),
        skin,
    )
    if rng.random() < 0.25:
        pack = rng.uniform((0.15, 0.26, 0.35), (0.3, 0.38, 0.55))
        out.upright(Shape.CYLINDER, spine * 0.08 - (depth / 2 + pack[0] / 3, 0, 0), pack, legs)
    if rng.random() < 0.22:
        bag = rng.uniform((0.2, 0.08, 0.2), (0.45, 0.22, 0.42))
        out.upright(Shape.BOX, hands[rng.integers(2)] - (0, 0, bag[2]), bag, paint(rng, RailClass.PASSING))
    if rng.random() < 0.02:
        out.upright(Shape.BALL, spine * 0.9, (0.95, 0.95, 0.25), legs)

    scale = (rng.normal(1.73, 0.09) if rng.random() < 0.93 else rng.uniform(1.1, 1.55)) / 1.75
    lift = 0.95 if posture == "riding" else (0.06 - ankles[:, 2].min()) * scale
    return out.solids().moved(np.eye(3) * scale, np.array([0, 0, lift]))


def lying(rng: np.random.Generator) -> Solids:
    body = person(rng, pick(rng, ["standing", "walking"]))
    spin = pick(rng, [0, 1, 2, 3]) * np.pi / 2 + rng.normal(0, 0.2)
    body = body.moved(Rotation.from_euler("zy", [spin, np.pi / 2]).as_matrix(), np.zeros(3))
    # It rests on the trunk, and whatever limb points down sinks into the ground.
    return body.moved(np.eye(3), np.array([0, 0, 0.13 + 0.07 * abs(np.sin(spin))]))


def bicycle(rng: np.random.Generator) -> Solids:
    out, frame = Builder(), paint(rng, RailClass.PASSING)
    angle = np.linspace(0, 2 * np.pi, 11)
    rims = xyz(np.array([[-0.35], [0.72]]) + 0.33 * np.cos(angle), 0.0, 0.35 + 0.33 * np.sin(angle))
    out.rod(rims[:, :-1], rims[:, 1:], 0.055, frame)
    rear, crank, seat, stem, front = np.array(
        [[-0.35, 0, 0.35], [0.1, 0, 0.3], [-0.08, 0, 0.92], [0.52, 0, 1], [0.72, 0, 0.35]]
    )
    starts = np.array([rear, rear, crank, crank, seat, stem, stem - (0, 0.3, 0)])
    out.rod(starts, np.array([crank, seat, seat, stem, stem, front, stem + (0, 0.3, 0)]), 0.045, frame)
    out.upright(Shape.BALL, seat, (0.28, 0.16, 0.07), frame)
    if rng.random() < 0.4:
        out.upright(Shape.BOX, (-0.42, 0, 0.5), rng.uniform(0.2, 0.45, 3), frame)
    return out.solids()


def cyclist(rng: np.random.Generator) -> Solids:
    return Solids.join([bicycle(rng), person(rng, "riding")])


def animal(rng: np.random.Generator) -> Solids:
    """A four-legged animal, from a dog to a cow."""
    out, coat = Builder(), paint(rng, RailClass.PASSING, (0.4, 0.3, 0.2))
    legs, barrel = rng.uniform(0.4, 0.62), rng.uniform(0.42, 0.6)
    out.upright(Shape.BALL, (0, 0, legs - 0.08), (1.35, barrel * 0.9, barrel), coat)
    hips = xyz(np.array([0.42, 0.42, -0.42, -0.42]), np.tile(_SIDES, 2) * 0.12, legs + 0.1)
    out.rod(hips, hips * (1, 1, 0) + xyz(rng.normal(0, 0.1, 4), 0, 0), rng.uniform(0.07, 0.13), coat)
    head = np.array([0.85, 0, legs + rng.uniform(-0.3, 0.6)])
    out.rod((0.45, 0, legs + barrel / 2), head, 0.2, coat)
    out.upright(Shape.BALL, head + (0.08, 0, -0.1), (0.4, 0.2, 0.22), coat)
    return out.solids().moved(np.eye(3) * rng.uniform(0.55, 1.45), np.zeros(3))
