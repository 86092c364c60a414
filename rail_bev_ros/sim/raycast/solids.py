"""The shapes that every scene is made of.

A solid is a unit shape under an affine map: a box, ball or z-axis cylinder spanning -1 to 1,
or the triangle (0, 0), (1, 0), (0, 1) in the plane z = 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rail_bev_ros.geometry.classes import RailClass

NO_OWNER = -1
SOLID = 1e6


class Shape(IntEnum):
    BOX = 0
    BALL = 1
    CYLINDER = 2
    TRIANGLE = 3


class Surface(NamedTuple):
    """How a solid answers a ray.

    `opacity` is the chance that a ray notices it at all, and `density` the stops per metre inside it.
    `roughness_m` is relief too fine for solids. `gloss` is how much light a grazing ray loses.
    """

    rail_class: RailClass
    reflectivity: float
    red: float
    green: float
    blue: float
    roughness_m: float = 0.0
    opacity: float = 1.0
    density: float = SOLID
    gloss: float = 0.5


def paint(rng: np.random.Generator, rail_class: RailClass, tint: ArrayLike | None = None) -> Surface:
    """A surface of random brightness, near `tint` (RGB) or of any colour."""
    if tint is None:
        colour = rng.uniform(0.05, 0.8) + rng.normal(0, 0.2 if rng.random() < 0.3 else 0.03, 3)
    else:
        colour = np.asarray(tint) * rng.uniform(0.6, 1.3) + rng.normal(0, 0.012, 3)
    red, green, blue = colour.clip(0.02, 1)
    # Black cloth and black paint return next to nothing.
    black = rail_class == RailClass.PASSING and rng.random() < 0.1
    return Surface(rail_class, (0.03 if black else 0.25) * rng.lognormal(0, 0.55), red, green, blue)


@dataclass(frozen=True)
class Solids:
    """`centre` (N, 3), `axes` (N, 3, 3) with the unit shape's axes as columns, `shape` (N,),
    `surface` (N, fields of Surface) and `owner` (N,), the number of the actor or track it is part of.
    """

    centre: np.ndarray
    axes: np.ndarray
    shape: np.ndarray
    surface: np.ndarray
    owner: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Solids"]) -> "Solids":
        return cls(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))

    def __getitem__(self, chosen: np.ndarray) -> "Solids":
        return Solids(*(values[chosen] for values in vars(self).values()))

    def moved(self, linear: np.ndarray, shift: np.ndarray, owner: int | None = None) -> "Solids":
        """The same solids under a further affine map."""
        centre, axes = self.centre @ linear.T + shift, linear @ self.axes
        owners = self.owner if owner is None else np.full_like(self.owner, owner)
        return Solids(centre.astype(np.float32), axes.astype(np.float32), self.shape, self.surface, owners)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest corner of the axis-aligned box around them all."""
        x, y, z = self.axes.transpose(2, 0, 1)
        shape = self.shape[:, None]
        reach = np.select(
            [shape == Shape.BALL, shape == Shape.CYLINDER],
            [np.sqrt(x * x + y * y + z * z), np.hypot(x, y) + abs(z)],
            abs(x) + abs(y) + abs(z),
        )
        low = np.where(shape == Shape.TRIANGLE, np.minimum(np.minimum(x, y), 0), -reach)
        high = np.where(shape == Shape.TRIANGLE, np.maximum(np.maximum(x, y), 0), reach)
        return (self.centre + low).min(0), (self.centre + high).max(0)


def turn(yaw: ArrayLike) -> np.ndarray:
    """Rotations (..., 3, 3) about z."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    matrix = np.zeros((*cos.shape, 3, 3))
    matrix[..., 0, 0], matrix[..., 0, 1], matrix[..., 1, 0], matrix[..., 1, 1] = cos, -sin, sin, cos
    matrix[..., 2, 2] = 1
    return matrix


def xyz(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> np.ndarray:
    """Broadcast three coordinates into (..., 3)."""
    return np.stack(np.broadcast_arrays(x, y, z), -1)


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # np.cross costs several times as much on the short arrays that most calls pass.
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt((vectors * vectors).sum(-1, keepdims=True)) + 1e-12)


class Builder:
    """Collects solids. Every method broadcasts, so one call can add many."""

    def __init__(self) -> None:
        self.parts: list[Solids] = []

    def add(
        self, shape: Shape, centre: ArrayLike, axes: np.ndarray, surface: ArrayLike, owner: int = NO_OWNER
    ) -> None:
        many = np.broadcast_shapes(np.shape(centre)[:-1], axes.shape[:-2])
        count, fields = int(np.prod(many)), len(Surface._fields)
        centres, frames = np.empty((*many, 3), np.float32), np.empty((*many, 3, 3), np.float32)
        surfaces = np.empty((*many, fields), np.float32)
        centres[:], frames[:], surfaces[:] = centre, axes, surface
        self.parts.append(
            Solids(
                centres.reshape(count, 3),
                frames.reshape(count, 3, 3),
                np.full(count, shape, np.int8),
                surfaces.reshape(count, fields),
                np.full(count, owner, np.int32),
            )
        )

    def upright(
        self, shape: Shape, foot: ArrayLike, size: ArrayLike, surface: ArrayLike, yaw: ArrayLike = 0.0
    ) -> None:
        """Solids of full `size` standing on `foot`."""
        half = np.asarray(size) / 2
        self.add(shape, foot + half * (0, 0, 1), turn(yaw) * half[..., None, :], surface)

    def beam(
        self,
        shape: Shape,
        start: ArrayLike,
        end: ArrayLike,
        width: ArrayLike,
        height: ArrayLike,
        surface: ArrayLike,
        owner: int = NO_OWNER,
        up: ArrayLike = (1e-3, 0.0, 1.0),
    ) -> None:
        """Solids from `start` to `end`, with `height` measured towards `up`."""
        half = (np.asarray(end) - start) / 2
        side = _unit(_cross(np.asarray(up), half))
        top = _unit(_cross(half, side))
        columns = side * np.asarray(width)[..., None] / 2, top * np.asarray(height)[..., None] / 2, half
        self.add(shape, start + half, np.stack(np.broadcast_arrays(*columns), -1), surface, owner)

    def rod(self, start: ArrayLike, end: ArrayLike, diameter: ArrayLike, surface: ArrayLike) -> None:
        self.beam(Shape.CYLINDER, start, end, diameter, diameter, surface)

    def sheet(self, grid: np.ndarray, surface: ArrayLike, owner: int = NO_OWNER) -> None:
        """Triangles over a grid (rows, columns, 3) of vertices; `surface` broadcasts over its cells."""
        for corner, first, second in (
            (grid[:-1, :-1], grid[1:, :-1], grid[:-1, 1:]),
            (grid[1:, 1:], grid[:-1, 1:], grid[1:, :-1]),
        ):
            u, v = first - corner, second - corner
            self.add(Shape.TRIANGLE, corner, np.stack([u, v, _unit(_cross(u, v))], -1), surface, owner)

    def solids(self) -> Solids:
        return Solids.join(self.parts)
