"""Fires LiDARs at the solids, and turns the hits into returns with noise, dropouts and intensity."""

import math
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.geometry.frames import pose_from_xyz_rpy
from rail_bev_ros.sim.raycast.caster import Hits, RayCaster
from rail_bev_ros.sim.rigs import Lidar, Rig
from rail_bev_ros.sim.world.trackwork import track_owner

SWEEP_S = 0.1
_DROPS_PER_MM_H, _DROP_RANGE_M, _WET_REFLECTIVITY = 3e-4, 5.0, 0.6
_TRAITS = [field.name for field in fields(Lidar) if field.type is float]


@dataclass(frozen=True)
class Returns:
    """`points` (N, 4) in the train frame, with each one's time after the stamp, sensor, class and owner."""

    points: Tensor
    time_s: Tensor
    sensor: Tensor
    rail_class: Tensor
    owner: Tensor


def _pattern(lidar: Lidar, generator: torch.Generator) -> Tensor:
    """For each ray (R, 5): its direction from the sensor, its share of the sweep, and its range bias."""
    phase = torch.rand(3, generator=generator)
    if lidar.rings_deg is not None:
        rings = torch.tensor(lidar.rings_deg, dtype=torch.float32)[:, None]
        columns = lidar.rays // len(rings)
        stagger, bias = torch.randn(2, len(rings), 1, generator=generator)
        share = (torch.arange(columns) + stagger % 1) / columns
        azimuth, elevation, bias = (
            (share - 0.5) * lidar.fov_deg,
            rings.expand_as(share),
            bias.expand_as(share),
        )
    else:
        # Two prisms turning against each other, with six beams side by side.
        share = torch.linspace(0, 1, lidar.rays // 6).expand(6, -1)
        first, second = (math.tau * (share * turns + phase[i]) for i, turns in enumerate((23.7, -15.1)))
        beam = torch.linspace(-0.05, 0.05, 6)[:, None]
        azimuth = (first.cos() + second.cos()) * lidar.fov_deg / 4
        elevation = ((first.sin() + second.sin()) * 0.225 + beam) * lidar.vertical_deg
        bias = torch.zeros_like(share)
    azimuth, elevation = azimuth.deg2rad(), elevation.deg2rad()
    level = elevation.cos()
    columns_of_ray = [
        azimuth.cos() * level,
        azimuth.sin() * level,
        elevation.sin(),
        share,
        bias * lidar.ring_bias_m,
    ]
    return torch.stack(columns_of_ray, -1).flatten(0, 1)


def rough_range(hits: Hits, at: Tensor, facing: Tensor, generator: torch.Generator) -> Tensor:
    """Ranges (H,) with the relief of stones and grass: lumps over the world points `at`, and scatter."""
    x, y = at[:, 0], at[:, 1]
    lumps = (x * 4.1 + 2 * (y * 3.3).sin()).sin() * (y * 7.3 + 2 * (x * 2.1).sin()).sin()
    scatter = torch.randn(len(at), generator=generator)
    return hits.range_m - hits.of("roughness_m") * (lumps + 0.8 * scatter) / facing.clamp(min=0.03)


def _mirrored(hits: Hits, facing: Tensor, generator: torch.Generator) -> Tensor:
    """Which rays glance off a rail. The ego track's are polished by use; others are as often rusty."""
    rusty = torch.rand(8, generator=generator) < 0.5
    polished = (hits.owner == track_owner(0)) | ~rusty[hits.owner.long() % 8]
    glancing = facing < torch.where(hits.normal[:, 2].abs() > 0.8, 0.6, 0.04)
    return (hits.of("rail_class") == RailClass.RAIL) & polished & glancing


def scan(
    caster: RayCaster,
    rig: Rig,
    pose: np.ndarray,
    generator: torch.Generator,
    visibility_m: float = math.inf,
    rain_mm_h: float = 0.0,
) -> Returns:
    """One sweep of every LiDAR from the train's `pose`, free of motion skew. Fog ends sight at
    `visibility_m`. Rain darkens every surface, and its drops stop rays near the sensor.
    """

    def tensor(values: object) -> Tensor:
        return torch.tensor(np.array(values), dtype=torch.float32)

    patterns = [_pattern(lidar, generator) for lidar in rig.lidars]
    true = tensor([pose @ lidar.pose for lidar in rig.lidars])
    believed = tensor([lidar.pose @ pose_from_xyz_rpy(lidar.misalignment) for lidar in rig.lidars])
    sensor = torch.cat([torch.full((len(rays),), i) for i, rays in enumerate(patterns)])
    directions, reported = (
        torch.cat([rays[:, :3] @ mount[:3, :3].T for rays, mount in zip(patterns, mounts, strict=True)])
        for mounts in (true, believed)
    )
    rays = torch.cat(patterns)
    if rig.cab:
        # A ray that heads back through the train's cross-section ends on its body, which drivers filter out.
        start = believed[sensor, :3, 3]
        crossing = start + reported * ((-0.4 - start[:, :1]) / reported[:, :1])
        blocked = (
            (reported[:, 0] < 0)
            & (crossing[:, 1].abs() < 1.4)
            & (crossing[:, 2] > 0)
            & (crossing[:, 2] < 3.2)
        )
        free = (~blocked).nonzero()[:, 0]
        sensor, directions, reported, rays = sensor[free], directions[free], reported[free], rays[free]
    hits = caster.cast(true[sensor, :3, 3], directions, generator)

    sensor, directions, reported, rays = (values[hits.ray] for values in (sensor, directions, reported, rays))
    table = tensor([[getattr(lidar, name) for name in _TRAITS] for lidar in rig.lidars])
    trait = dict(zip(_TRAITS, table.T[:, sensor], strict=True))
    chance = torch.rand(6, len(sensor), generator=generator)
    noise = torch.randn(2, len(sensor), generator=generator)
    facing = (hits.normal * directions).sum(1).abs().clamp(min=1e-3)
    at = true[sensor, :3, 3] + directions * hits.range_m[:, None]
    reach = rough_range(hits, at, facing, generator)

    step = reach.roll(1) - reach
    edge = (step.abs() < 1.2) & ((directions - directions.roll(1, 0)).norm(dim=1) < 0.008)
    reach = reach + step * chance[0] * (edge & (chance[1] < trait["mixing"]))
    reach = reach + rays[:, 4] + noise[0] * trait["noise_m"]

    echo = (
        hits.of("reflectivity")
        * (0.3 * noise[1] + 0.25 * (at[:, 0] * 0.9).sin() * (at[:, 1] * 1.7).sin()).exp()
    )
    echo = echo * _WET_REFLECTIVITY if rain_mm_h else echo
    gloss, extinction = hits.of("gloss"), 3 / visibility_m
    margin = (
        (echo / 0.1).log()
        + gloss * trait["grazing"] * facing.log()
        + 2 * (trait["reach_m"] / hits.range_m).log()
    )
    seen = chance[2] < (3 * (margin - 2 * extinction * reach)).sigmoid() * (1 - trait["dropout"])
    seen &= ~_mirrored(hits, facing, generator) | (chance[5] > trait["glare"])
    intensity = (
        echo * facing ** (gloss * 0.5) * (10 / hits.range_m.clamp(min=10)) ** trait["intensity_falloff"]
    )

    # Dust and fog answer early and faintly; a wet surface answers late, from under the ground.
    fog = chance[3] > 1 - min(extinction, 0.1)
    drop_m = 1 - _DROP_RANGE_M * (1 - chance[4]).log()
    drop = ((chance[3] - 0.5).abs() < _DROPS_PER_MM_H * rain_mm_h / 2) & (drop_m < reach)
    outlier = (chance[3] < trait["outliers"]) | fog | drop
    early = torch.where(drop, drop_m, torch.minimum(reach * chance[4], 1 + 25 * chance[4] ** 3))
    reach = torch.where(
        outlier, torch.where(fog | drop | (chance[0] < 0.5), early, reach * (1 + 0.6 * chance[4])), reach
    )
    intensity = intensity.where(~outlier, 0.02 * chance[1]) * trait["intensity_scale"]
    intensity = torch.where(trait["intensity_scale"] > 50, intensity.round().clamp(max=255), intensity)

    kept = ((seen | outlier) & (reach > 0.6) & (reach < trait["limit_m"])).nonzero()[:, 0]
    points = torch.cat([believed[sensor, :3, 3] + reported * reach[:, None], intensity[:, None]], 1)
    rail_class, owner = hits.of("rail_class").to(torch.uint8) * ~outlier, hits.owner.masked_fill(outlier, -1)
    return Returns(
        *(values[kept] for values in (points, rays[:, 3] * SWEEP_S, sensor.byte(), rail_class, owner))
    )
