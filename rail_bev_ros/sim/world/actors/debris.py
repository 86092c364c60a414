"""Bodies of things that fall on a track. Each stands on z = 0."""

import numpy as np
from scipy.spatial.transform import Rotation

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.sim.raycast.solids import Builder, Shape, Solids, paint, xyz


def _heap(rng: np.random.Generator, shapes: list[Shape], tint: tuple[float, ...] | None) -> Solids:
    out, surface = Builder(), paint(rng, RailClass.PASSING, tint)._replace(roughness_m=0.01)
    rotations = Rotation.from_quat(rng.normal(size=(len(shapes), 4))).as_matrix()
    for shape, rotation in zip(shapes, rotations, strict=True):
        middle = rng.uniform(-0.2, 0.2, 3) + (0, 0, 0.35)
        out.add(shape, middle, rotation * rng.uniform(0.2, 0.45, 3), surface)
    return out.solids()


def box(rng: np.random.Generator) -> Solids:
    out = Builder()
    out.upright(
        Shape.BOX, (0, 0, 0), rng.uniform((0.45, 0.4, 0.4), (1.5, 1.1, 0.95)), paint(rng, RailClass.PASSING)
    )
    return out.solids()


def rock(rng: np.random.Generator) -> Solids:
    heap = _heap(rng, [Shape.BALL, Shape.BALL, Shape.BOX], (0.45, 0.43, 0.4))
    return heap.moved(np.diag(rng.uniform(0.7, 1.3, 3)), np.array([0, 0, -0.05]))


def pallet(rng: np.random.Generator) -> Solids:
    out, wood = Builder(), paint(rng, RailClass.PASSING, (0.7, 0.56, 0.36))
    layers = np.arange(rng.integers(3, 7))[:, None] * 0.144
    out.upright(Shape.BOX, xyz(0.0, np.array([-0.35, 0, 0.35]), layers), (1.2, 0.1, 0.12), wood)
    out.upright(Shape.BOX, xyz(0.0, 0.0, layers + 0.12), (1.2, 0.8, 0.024), wood)
    return out.solids()


def barrel(rng: np.random.Generator) -> Solids:
    out, (diameter, length) = Builder(), rng.uniform((0.5, 0.75), (0.7, 1.0))
    ends = [(0, 0, 0), (0, 0, length)] if rng.random() < 0.5 else [(x, 0, diameter / 2) for x in (0, length)]
    out.rod(ends[0], ends[1], diameter, paint(rng, RailClass.PASSING))
    return out.solids()


def log(rng: np.random.Generator) -> Solids:
    out, (diameter, length) = Builder(), rng.uniform((0.3, 1.5), (0.6, 4))
    bark = paint(rng, RailClass.PASSING, (0.32, 0.24, 0.17))._replace(roughness_m=0.01)
    out.rod((0, 0, diameter / 2 + 0.1), (length, 0, diameter / 2 + rng.uniform(0.1, 0.3)), diameter, bark)
    return out.solids()


def unseen(rng: np.random.Generator) -> Solids:
    return _heap(rng, [Shape(kind) for kind in rng.integers(0, 3, rng.integers(2, 6))], None)


def fallen_tree(rng: np.random.Generator) -> Solids:
    out, wood = Builder(), paint(rng, RailClass.VEGETATION, (0.3, 0.25, 0.17))
    root, tip = np.array([-4, 0, 0.3]), np.array([4, 0, rng.uniform(0.7, 1.5)])
    out.rod(root, tip, rng.uniform(0.25, 0.5), wood)
    forks = root + (tip - root) * rng.uniform(0.4, 1, (8, 1))
    ends = forks + rng.uniform((0, -1.3, -0.3), (1.3, 1.3, 1.5), (8, 3))
    out.rod(forks, ends, 0.08, wood)
    out.upright(Shape.BALL, ends - (0, 0, 0.5), (1.3, 1.3, 1.0), wood._replace(density=1.5, green=0.4))
    return out.solids()


def cable(rng: np.random.Generator) -> Solids:
    """A wire that hangs from the overhead line to about a metre above the ground."""
    out, share = Builder(), np.linspace(0, 1, 8)
    line = xyz(1.2 * share, 0.0, rng.uniform(0.8, 1.5) + 4.2 * share**2)
    out.rod(line[:-1], line[1:], 0.025, paint(rng, RailClass.WIRE))
    return out.solids()
