"""Finds the first solid on each ray, and what the ray sees there."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from rail_bev_ros.sim.raycast.bvh import build_tree, trace
from rail_bev_ros.sim.raycast.solids import NO_OWNER, Shape, Solids, Surface

_CUBE = [[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]
_CORNERS = [_CUBE, _CUBE, _CUBE, [[1, 0, 0], [0, 1, 0]] + [[0, 0, 0]] * 6]
_OPACITY, _DENSITY = Surface._fields.index("opacity"), Surface._fields.index("density")
_RAYS_PER_SEED = 16_384


@dataclass(frozen=True)
class Hits:
    """For each ray that hit, in ray order: its index, range, the unit `normal` (H, 3),
    the solid's `surface` (H, fields of Surface) and its `owner`.
    """

    ray: Tensor
    range_m: Tensor
    normal: Tensor
    surface: Tensor
    owner: Tensor

    def of(self, field: str) -> Tensor:
        return self.surface[:, Surface._fields.index(field)]


class RayCaster:
    """Solids as a beam of one divergence meets them, from anywhere along `path` (V, 3).

    A diverging beam makes far things look thicker, and passes thin ones by chance.
    """

    def __init__(self, solids: Solids, path: np.ndarray, divergence_rad: float = 0.0) -> None:
        centre, axes, self.surface, self.owner = map(
            torch.from_numpy, (solids.centre, solids.axes, solids.surface, solids.owner)
        )
        self.shape = torch.from_numpy(solids.shape).long()
        distance = torch.from_numpy(cKDTree(path).query(solids.centre)[0]).float()
        beam_m = (distance * divergence_rad * (self.shape != Shape.TRIANGLE))[:, None]
        half = axes.norm(dim=1)
        shrink = half / (half + beam_m)
        adjugate = torch.linalg.cross(axes.mT.roll(-1, 1), axes.mT.roll(-2, 1))
        determinant = (adjugate[:, 0] * axes[..., 0]).sum(-1, keepdim=True)
        self.inverse = adjugate * (shrink / determinant)[..., None]

        corners = centre[:, None] + torch.tensor(_CORNERS, dtype=torch.float32)[self.shape] @ axes.mT
        pad = 1.8 * beam_m + 1e-3
        bounds = torch.cat([corners.amin(1) - pad, corners.amax(1) + pad], 1)
        self.boxes, self.links, self.order = build_tree(bounds.numpy())
        opacity = self.surface[:, _OPACITY] * shrink.median(1).values
        traits = torch.stack([opacity, self.surface[:, _DENSITY], self.shape.float()], 1)
        self.table = torch.cat([self.inverse.flatten(1), centre, traits], 1).numpy()[self.order]

    def cast(self, origins: Tensor, directions: Tensor, generator: torch.Generator) -> Hits:
        """Cast unit `directions` (R, 3) from `origins` (R, 3) or (1, 3), alike on any number of threads."""
        rays = torch.cat([origins.expand_as(directions), directions], 1).split(_RAYS_PER_SEED)
        seeds = torch.randint(2**31, (len(rays),), generator=generator).tolist()

        def traced(part: Tensor, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            return trace(self.boxes, self.links, self.table, part.numpy(), seed)

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            reach, row, local = map(np.concatenate, zip(*pool.map(traced, rays, seeds), strict=True))
        hit = np.flatnonzero(row >= 0)
        return self._hits(*map(torch.from_numpy, (hit, reach[hit], self.order[row[hit]], local[hit])))

    def _hits(self, ray: Tensor, range_m: Tensor, solid: Tensor, at: Tensor) -> Hits:
        """Describe the rays that stop at the points `at` (H, 3) of each solid's unit shape."""
        owner, shape, inverse, surface = (
            values.index_select(0, solid) for values in (self.owner, self.shape, self.inverse, self.surface)
        )
        # A rail is many boxes end to end, and its joints must not flash back at the sensor.
        at[:, 2] *= (owner >= NO_OWNER) | (shape != Shape.BOX)
        normal = (inverse * _unit_normal(shape, at)[..., None]).sum(1)
        return Hits(ray, range_m, torch.nn.functional.normalize(normal, dim=1), surface, owner)


def _unit_normal(shape: Tensor, at: Tensor) -> Tensor:
    """The unit shape's normal (H, 3) at local points."""
    axis = torch.arange(3)
    face = (at.abs() == at.abs().amax(1, keepdim=True)).float()
    on_cap = at[:, 2:].abs() > at[:, :2].norm(dim=1, keepdim=True)
    tube = at * ((axis == 2) == on_cap)
    shape = shape[:, None]
    normal = torch.where(shape == Shape.BOX, face, torch.where(shape == Shape.BALL, at, tube))
    return torch.where(shape == Shape.TRIANGLE, (axis == 2).float(), normal)
