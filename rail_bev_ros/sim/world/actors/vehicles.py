"""Bodies of road vehicles, rolling stock and buffer stops. Each faces +x and stands on z = 0."""

import numpy as np

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.sim.chance import pick
from rail_bev_ros.sim.raycast.solids import Builder, Shape, Solids, Surface, paint, xyz

_DARK = Surface(RailClass.PASSING, 0.06, 0.06, 0.06, 0.06)


def _wheels(out: Builder, x: np.ndarray, half_width: float, diameter: float, thick: float) -> None:
    hubs = xyz(x[:, None], np.array([-1, 1]) * half_width, diameter / 2)
    out.rod(hubs, hubs * (1, 1 - thick / half_width, 1), diameter, _DARK)


def car(rng: np.random.Generator) -> Solids:
    """A hatchback, saloon, estate, van, lorry or bus, lofted through cross-sections from tail to nose."""
    kind = pick(rng, ["hatch", "saloon", "van", "lorry", "bus"], p=[0.5, 0.24, 0.17, 0.06, 0.03])
    length, width, height = rng.uniform(
        *{
            "hatch": ((3.3, 1.58, 1.38), (4.9, 1.95, 1.8)),
            "saloon": ((4.1, 1.68, 1.33), (5.0, 1.9, 1.52)),
            "van": ((4.3, 1.78, 1.8), (6.5, 2.05, 2.7)),
            "lorry": ((5.5, 2.2, 2.4), (9.5, 2.55, 3.0)),
            "bus": ((8, 2.4, 2.9), (12, 2.55, 3.3)),
        }[kind]
    )
    tail, roof_rear, roof_front, screen = {
        "hatch": (0.04, 0.16, 0.55, 0.74),
        "saloon": (0.14, 0.3, 0.55, 0.72),
        "van": (0.025, 0.04, 0.7, 0.85),
    }.get(kind, (0.022, 0.03, 0.93, 0.96)) + rng.uniform(0, 1, 4) * (0.005, 0.04, 0.02, 0.01)
    belt, floor = min(height * rng.uniform(0.58, 0.68), 1.35), rng.uniform(0.16, 0.3)
    x = np.array(
        [0, 0.004, 0.02, tail, roof_rear, (roof_rear + roof_front) / 2, roof_front, screen, 0.975, 0.996, 1]
    )
    nose = belt * rng.uniform(0.72, 0.9)
    top = np.array(
        [
            floor + 0.2,
            belt * 0.7,
            belt,
            belt + 0.02,
            height * 0.97,
            height,
            height * 0.97,
            belt + 0.02,
            nose,
            nose * 0.75,
            floor + 0.15,
        ]
    )
    half = width / 2 * np.array([0.02, 0.75, 0.92, 0.97, 1, 1, 1, 0.98, 0.86, 0.62, 0.02])
    waist = np.minimum(top - 0.04, belt)
    lean = np.where(top > belt + 0.1, rng.uniform(0.7, 0.85) if height < 1.85 else 0.93, 0.88)
    y = half[:, None] * np.column_stack([np.full(11, 0.93), np.ones(11), np.full(11, 0.97), lean, lean / 2])
    z = np.column_stack([np.full(11, floor), (floor + waist) / 2, waist, top - 0.02, top])
    hull = xyz((x[:, None] - 0.5) * length, np.hstack([y, -y[:, ::-1]]), np.hstack([z, z[:, ::-1]]))

    body = paint(rng, RailClass.PASSING)._replace(gloss=rng.uniform(0.4, 1.0))
    surfaces = np.tile(np.array(body), (10, 9, 1))
    glass = _DARK._replace(opacity=rng.uniform(0.1, 0.8), reflectivity=0.1, blue=0.12)
    surfaces[6, 2:7] = glass
    if kind in ("hatch", "saloon", "bus"):
        surfaces[3, 3:6], surfaces[4:6, [2, 6]] = glass, glass
    out = Builder()
    out.sheet(hull, surfaces)
    out.upright(Shape.BOX, (0, 0, floor), (length * 0.85, width * 0.85, belt * 0.75 - floor), _DARK)
    out.upright(
        Shape.BALL,
        xyz(np.array([[0], [-0.9]]), np.array([-0.36, 0.36]), belt * 0.5),
        (0.25, 0.48, 0.75),
        _DARK,
    )
    plates = xyz(np.array([-0.497, 0.497]) * length, 0, 0.42)
    out.upright(Shape.BOX, plates, (0.05, 0.5, 0.11), body._replace(reflectivity=3.0))
    _wheels(out, np.array([-0.3, 0.31]) * length, width / 2, 0.63 if height < 2.3 else 0.9, 0.21)
    if kind == "lorry":
        load = (length - 2, width + 0.04, rng.uniform(1.6, 3))
        out.upright(Shape.BOX, (-1, 0, 1), load, paint(rng, RailClass.PASSING))
    return out.solids()


def wagon(rng: np.random.Generator, length: float, kind: str) -> Solids:
    """A `coach`, `tank` or `open` wagon; z = 0 is rail top."""
    out, body = Builder(), paint(rng, RailClass.PASSING)._replace(gloss=0.8)
    width, half = rng.uniform(2.7, 3.0), length / 2 - 0.5
    out.upright(Shape.BOX, (0, 0, 0.35), (length - 2, 2.3, 0.7), _DARK)
    _wheels(out, np.array([-half + 1.5, -half + 3.7, half - 3.7, half - 1.5]), 0.8, 0.9, 0.13)
    buffers = xyz(length / 2, np.array([-0.87, 0.87]), 1.05)
    out.rod(buffers * (-1, 1, 1), buffers, 0.35, _DARK)
    if kind == "tank":
        out.rod((-half, 0, 2.6), (half, 0, 2.6), width, body)
    else:
        eaves = rng.uniform(3.2, 3.6) if kind == "coach" else rng.uniform(1.3, 3.4)
        out.upright(Shape.BOX, (0, 0, 0.95), (2 * half, width, eaves - 0.95), body)
        if kind == "coach":
            out.beam(Shape.CYLINDER, (-half, 0, eaves), (half, 0, eaves), width, 1.1, body)
            out.upright(
                Shape.BOX, (0, 0, 2.1), (2 * half - 3, width + 0.02, 0.8), _DARK._replace(opacity=0.7)
            )
    return out.solids()


def buffer_stop(rng: np.random.Generator) -> Solids:
    """It faces a train that comes from -x."""
    out, steel = Builder(), paint(rng, RailClass.INSTALLATION)
    feet = xyz(0.0, np.array([-0.75, 0.75]), 0.0)
    heads = feet + (0, 0, rng.uniform(1.1, 1.4))
    out.beam(
        Shape.BOX,
        np.vstack([feet, feet + (rng.uniform(1, 2), 0, 0)]),
        np.vstack([heads, heads]),
        0.16,
        0.16,
        steel,
    )
    out.upright(Shape.BOX, (-0.15, 0, 0.85), (0.25, rng.uniform(2, 2.5), 0.4), steel._replace(red=0.9))
    if rng.random() < 0.6:
        out.upright(
            Shape.BOX, (0, pick(rng, [0, -0.7]), 1.3), (0.06, 0.5, 0.55), steel._replace(reflectivity=2.0)
        )
    return out.solids()
