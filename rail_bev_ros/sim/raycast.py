"""Finds the first solid on each ray, exactly, in vectorised torch.

Rays are sorted by viewpoint, azimuth column and elevation. A solid's angular bounds from a viewpoint
then pick out a few runs of rays, and only those pairs are intersected.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from rail_bev_ros.sim.solids import NO_OWNER, Shape, Solids, Surface

_COLUMNS = 1024
_LEVELS = 1 << 16
_MISS = torch.iinfo(torch.int64).max
_CUBE = [[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]
_CORNERS = [_CUBE, _CUBE, _CUBE, [[1, 0, 0], [0, 1, 0]] + [[0, 0, 0]] * 6]
_OPACITY, _DENSITY = Surface._fields.index("opacity"), Surface._fields.index("density")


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


class Stage:
    """Solids made ready on a device."""

    def __init__(self, solids: Solids, device: torch.device | str = "cpu") -> None:
        shape = torch.as_tensor(solids.shape, device=device).long()
        self.shape, order = shape.sort(stable=True)
        self.centre, axes, self.surface, self.owner = (
            torch.as_tensor(values, device=device)[order]
            for values in (solids.centre, solids.axes, solids.surface, solids.owner)
        )
        adjugate = torch.linalg.cross(axes.mT.roll(-1, 1), axes.mT.roll(-2, 1))
        self.inverse = adjugate / (adjugate[:, 0] * axes[..., 0]).sum(-1)[:, None, None]
        self.half_size = axes.norm(dim=1)
        unit_corners = torch.tensor(_CORNERS, dtype=torch.float32, device=device)[self.shape]
        # Coordinate first and solid last, so that reductions over the corners run on whole rows.
        self.corners = (self.centre[:, None] + unit_corners @ axes.mT).permute(2, 1, 0).contiguous()

    def cast(
        self,
        viewpoints: Tensor,
        view: Tensor,
        directions: Tensor,
        generator: torch.Generator,
        divergence_rad: float = 0.0,
        offsets: Tensor | None = None,
    ) -> Hits:
        """Cast unit `directions` (R, 3), each from `viewpoints[view]` (V, 3) plus its small offset (R, 3).

        A diverging beam makes far things look thicker, and passes thin ones by chance.
        """
        column = _column(directions[:, 1].atan2(directions[:, 0])) % _COLUMNS
        level = _level(directions[:, 2] / directions[:, :2].norm(dim=1).clamp(min=1e-9))
        keys, order = ((view * _COLUMNS + column) * _LEVELS + level).sort(stable=True)
        slack = 0.0 if offsets is None else offsets.norm(dim=1).max().item()
        solid, seen_from, distance, ray, target = self._pairs(viewpoints, keys, divergence_rad, slack)

        shape = self.shape[solid]
        inverse, opacity, _ = self.thickened(solid, distance * divergence_rad)
        origin = (inverse * (viewpoints[seen_from] - self.centre[solid])[:, None]).sum(-1)
        table = torch.cat(
            [inverse.flatten(1), origin, opacity[:, None], self.surface[solid, _DENSITY, None]], 1
        )
        rays = (directions if offsets is None else torch.cat([directions, offsets], 1))[order]

        nearest = torch.full_like(keys, _MISS)
        starts = torch.searchsorted(shape, torch.arange(len(Shape) + 1, device=keys.device))
        edges = torch.searchsorted(target, starts).tolist()
        batch = 1 << 23 if keys.is_cuda else 1 << 16
        for kind in Shape:
            for first in range(edges[kind], edges[kind + 1], batch):
                part = slice(first, min(first + batch, edges[kind + 1]))
                rows = table.index_select(0, target[part]).T.contiguous()
                reach = _intersect(kind, rows, rays.index_select(0, ray[part]).T.contiguous(), generator)
                # A positive float orders as its bits do, so one minimum finds both the range and the solid.
                nearest.scatter_reduce_(
                    0, ray[part], reach.view(torch.int32).long() << 32 | target[part], "amin"
                )

        nearest = torch.empty_like(nearest).scatter_(0, order, nearest)
        reach = (nearest >> 32).int().view(torch.float32)
        hit = reach.isfinite().nonzero()[:, 0]
        won = nearest[hit] & 0xFFFFFFFF
        travelled = directions[hit] * reach[hit, None] + (0 if offsets is None else offsets[hit])
        return self.hits(
            hit, reach[hit], solid[won], origin[won] + (inverse[won] * travelled[:, None]).sum(-1)
        )

    def thickened(self, solid: Tensor, beam_m: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Solids (N,) as beams of radius `beam_m` meet them: inverse axes, opacity, and growth (N, 1)."""
        half, margin = self.half_size[solid], (beam_m * (self.shape[solid] != Shape.TRIANGLE))[:, None]
        shrink = half / (half + margin)
        opacity = self.surface[solid, _OPACITY] * shrink.median(1).values
        return self.inverse[solid] * shrink[..., None], opacity, margin

    def hits(self, ray: Tensor, range_m: Tensor, solid: Tensor, at: Tensor) -> Hits:
        """Describe the rays that stop at the points `at` (H, 3) of each solid's unit shape."""
        owner, shape = self.owner[solid], self.shape[solid]
        # A rail is many boxes end to end, and its joints must not flash back at the sensor.
        at[:, 2] *= (owner >= NO_OWNER) | (shape != Shape.BOX)
        normal = (self.inverse[solid] * _unit_normal(shape, at)[..., None]).sum(1)
        return Hits(ray, range_m, torch.nn.functional.normalize(normal, dim=1), self.surface[solid], owner)

    def _pairs(self, viewpoints: Tensor, keys: Tensor, divergence_rad: float, slack: float) -> list[Tensor]:
        """Targets (a solid, its viewpoint, their distance) in solid order, and pairs (sorted ray, target)."""
        views = len(viewpoints)
        first, width, low, high, distance = (
            torch.stack(values, 1).flatten()
            for values in zip(*(self._bounds(at, divergence_rad, slack) for at in viewpoints), strict=True)
        )
        seen_from = torch.arange(len(first), device=keys.device) % views
        used = torch.zeros(views * _COLUMNS, dtype=torch.long, device=keys.device)
        used = used.index_fill_(0, keys // _LEVELS, 1)
        used_twice = used.view(views, -1).repeat(1, 2).flatten()
        before = torch.cat([used[:1] * 0, used_twice.cumsum(0)])
        left = seen_from * 2 * _COLUMNS + first
        count = before[left + width] - before[left]
        kept = count.nonzero()[:, 0]

        target, rank = _expand(before[left[kept]], count[kept])
        doubled = used_twice.nonzero()[:, 0]
        base = ((doubled // (2 * _COLUMNS) * _COLUMNS + doubled % _COLUMNS) * _LEVELS)[rank]
        start = torch.searchsorted(keys, base + low[kept][target])
        run, ray = _expand(start, torch.searchsorted(keys, base + high[kept][target], right=True) - start)
        return [kept // views, seen_from[kept], distance[kept], ray, target[run]]

    def _bounds(self, viewpoint: Tensor, divergence_rad: float, slack: float) -> tuple[Tensor, ...]:
        """Each solid's first column, column count, lowest and highest level, and distance."""
        x, y, z = self.corners - viewpoint[:, None, None]
        bearing = y.mean(0).atan2(x.mean(0))
        cos, sin = bearing.cos(), bearing.sin()
        along, across = x * cos + y * sin, y * cos - x * sin
        near, far = along.amin(0), (along * along + across * across).amax(0).sqrt()
        distance = (self.centre - viewpoint).norm(dim=1)
        margin = distance * divergence_rad * 1.8 + slack
        near, far = near - margin, far + margin
        around = ~(near > 0.02)
        near = near.clamp(min=1e-4)
        tangent, pad = across / along, (margin / near).clamp(max=1).asin()
        first = _column(bearing + tangent.amin(0).atan() - pad)
        width = _column(bearing + tangent.amax(0).atan() + pad) - first + 1
        bottom, top = z.amin(0) - margin, z.amax(0) + margin
        low, high = torch.minimum(bottom / near, bottom / far), torch.maximum(top / near, top / far)
        width = width.clamp(0, _COLUMNS).masked_fill(around, _COLUMNS)
        return first % _COLUMNS, width, _level(low), _level(high), distance


def _column(azimuth: Tensor) -> Tensor:
    return (azimuth * (_COLUMNS / math.tau)).floor().long()


def _level(slope: Tensor) -> Tensor:
    """Elevation as an integer, finest at the horizon where the far ground crowds together."""
    return ((slope / (slope.abs() + 0.25) + 1) * (_LEVELS / 2 - 1)).long()


def _expand(start: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    """Every member of the ranges: which range it is in, and its value."""
    which = torch.repeat_interleave(count)
    return which, torch.arange(len(which), device=which.device) + (start + count - count.cumsum(0))[which]


def _intersect(kind: Shape, rows: Tensor, rays: Tensor, generator: torch.Generator) -> Tensor:
    """The range (P,) at which each ray stops in its solid, or infinity."""
    inverse = rows[:9].view(3, 3, -1)
    origin, heading = rows[9:12], (inverse * rays[:3]).sum(1) + 1e-12  # Never parallel to a face.
    if len(rays) > 3:
        origin = origin + (inverse * rays[3:]).sum(1)
    chance = torch.rand(rows.shape[1], generator=generator, device=rows.device) / rows[12]
    if kind == Shape.TRIANGLE:
        reach = -origin[2] / heading[2]
        u, v = origin[:2] + heading[:2] * reach
        inside = (torch.minimum(u, v) > -1e-4) & (u + v < 1 + 1e-4)
    else:
        enter, leave = _span(kind, origin, heading)
        reach = enter - chance.clamp(1e-9, 1).log() / rows[13]
        inside = reach <= leave
    return reach.where(inside & (reach > 0) & (chance < 1), math.inf)


def _span(kind: Shape, origin: Tensor, heading: Tensor) -> tuple[Tensor, Tensor]:
    """Where rays (3, P) enter and leave a unit shape; NaN or reversed where they miss."""
    curved = {Shape.BOX: 0, Shape.CYLINDER: 2, Shape.BALL: 3}[kind]
    enters, leaves = [], []
    if curved < 3:
        middle, half = -origin[curved:] / heading[curved:], 1 / heading[curved:].abs()
        enters.append((middle - half).amax(0))
        leaves.append((middle + half).amin(0))
    if curved:
        origin, heading = origin[:curved], heading[:curved]
        speed = heading.square().sum(0)
        middle = -(origin * heading).sum(0) / speed
        # From the closest approach, not the discriminant, which float32 loses for a wire 200 m away.
        half = ((1 - (origin + heading * middle).square().sum(0)) / speed).sqrt()
        enters.append(middle - half)
        leaves.append(middle + half)
    return torch.maximum(enters[0], enters[-1]), torch.minimum(leaves[0], leaves[-1])


def _unit_normal(shape: Tensor, at: Tensor) -> Tensor:
    """The unit shape's normal (H, 3) at local points."""
    axis = torch.arange(3, device=at.device)
    face = (at.abs() == at.abs().amax(1, keepdim=True)).float()
    on_cap = at[:, 2:].abs() > at[:, :2].norm(dim=1, keepdim=True)
    tube = at * ((axis == 2) == on_cap)
    shape = shape[:, None]
    normal = torch.where(shape == Shape.BOX, face, torch.where(shape == Shape.BALL, at, tube))
    return torch.where(shape == Shape.TRIANGLE, (axis == 2).float(), normal)
