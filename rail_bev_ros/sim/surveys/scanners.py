"""The scanners that survey a line. Each returns points (N, 4), xyz and intensity, and their classes (N,)."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from rail_bev_ros.geometry.frames import pose_from_xyz_rpy, transform
from rail_bev_ros.sim.chance import pick
from rail_bev_ros.sim.raycast.caster import RayCaster
from rail_bev_ros.sim.raycast.solids import Solids, xyz
from rail_bev_ros.sim.rigs import Lidar, Rig, osdar23_rig, random_rig
from rail_bev_ros.sim.scene import Scene
from rail_bev_ros.sim.sensors.lidar import rough_range, scan

Returns = tuple[np.ndarray, np.ndarray]
SWATH_M = 60.0
_BED_HALF_WIDTH_M = 1.5  # over which density is counted
_RANGE_M = 70.0
_RAYS_AT_ONCE = 300_000


@dataclass(frozen=True)
class Pass:
    """One trip along chainages 0 to `length_m`. `density` is points per square metre of the track bed."""

    scene: Scene
    solids: Solids
    length_m: float
    density: float
    noise_m: float
    rng: np.random.Generator

    def generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(int(self.rng.integers(2**62)))

    def path(self, lateral_m: float, height_m: float) -> np.ndarray:
        return self.scene.layout.alignment.world(np.arange(0, self.length_m + 1, 2.0), lateral_m, height_m)


def profile_scanner(trip: Pass) -> Returns:
    """One or two mirrors that spin across the track on a trolley or a train."""
    rng, alignment = trip.rng, trip.scene.layout.alignment
    height, heads = rng.uniform(1.3, 4.3), int(pick(rng, [1, 2]))
    pitch, yaw = (
        rng.uniform(0, 0.8) * (rng.random() < 0.7),
        rng.uniform(0.3, 0.8) * (heads == 2 or rng.random() < 0.3),
    )
    caster = RayCaster(trip.solids, trip.path(0, height), rng.uniform(1.5e-4, 1.2e-3))
    spacing = np.exp(rng.uniform(-0.2, 1.2)) / math.sqrt(trip.density / heads)
    # A cloud thinned at random, as shared ones often are, has lost its lines.
    scattered = rng.random() < (0.6 if trip.density < 200 else 0.15)
    parts = []
    for sign in (1, -1)[:heads]:
        plane = Rotation.from_euler("yz", [pitch, sign * yaw]).as_matrix()
        probe = _circle(np.linspace(0, math.tau, 3600)) @ plane.T
        on_bed = (
            abs(probe[:, 1]) * (height - trip.scene.layout.bed_m) < -probe[:, 2] * _BED_HALF_WIDTH_M
        ).mean()
        per_turn = trip.density / heads * spacing * 2 * _BED_HALF_WIDTH_M / on_bed
        total = int(trip.length_m / spacing * per_turn)
        for first in range(0, total, _RAYS_AT_ONCE):
            turns = np.arange(first, min(first + _RAYS_AT_ONCE, total)) / per_turn
            angle = math.tau * (rng.random(len(turns)) if scattered else turns % 1)
            s, local = turns * spacing, _circle(angle) @ plane.T
            heading = alignment.yaw(s)
            cos, sin = np.cos(heading), np.sin(heading)
            x, y, z = local.T
            directions = xyz(x * cos - y * sin, x * sin + y * cos, z)
            parts.append(_fire(trip, caster, alignment.world(s, 0, height), directions, _RANGE_M))
    return _joined(parts)


def airborne(trip: Pass) -> Returns:
    """Overlapping strips from a drone or a helicopter, as lines across the flight."""
    rng, alignment = trip.rng, trip.scene.layout.alignment
    altitude, strips = rng.uniform(45, 300), int(rng.integers(1, 4))
    caster = RayCaster(trip.solids, trip.path(0, altitude), rng.uniform(0.01, 0.08) / altitude)
    parts = []
    for _ in range(strips):
        step, aspect = math.sqrt(strips / trip.density), np.exp(rng.uniform(-0.6, 0.6))
        s, d = np.meshgrid(
            np.arange(0, trip.length_m, step * aspect),
            np.arange(0, SWATH_M, step / aspect) - SWATH_M / 2,
            indexing="ij",
        )
        s, d = (v.ravel() + rng.normal(0, step * rng.uniform(0.03, 0.5), v.size) for v in (s, d))
        lead, aside = rng.normal(0, 0.15 * altitude, 2)
        targets = alignment.world(s + d * rng.normal(0, 0.05), d, 0)
        origins = alignment.world(s, aside, altitude) + np.array([lead, 0, 0])
        directions = (targets - origins) / np.linalg.norm(targets - origins, axis=1, keepdims=True)
        parts.append(_fire(trip, caster, origins, directions, 4 * altitude))
    return _joined(parts)


def accumulated(trip: Pass) -> Returns:
    """Sweeps of a spinning LiDAR, level or tilted, joined by poses that are slightly wrong."""
    rng = trip.rng
    height, pitch = rng.uniform(1.5, 4), pick(rng, [0.03, rng.uniform(0.2, 1.2)])
    stops = np.arange(0, trip.length_m, rng.uniform(1.5, 4))
    rings = np.linspace(*[(-15, 15, 16), (-30, 10, 32), (-24, 2, 64), (-22, 22, 64)][rng.integers(4)])
    # About one ray in twelve lands on the bed.
    rays = 12 * trip.density * 2 * _BED_HALF_WIDTH_M * trip.length_m / len(stops)
    mount = pose_from_xyz_rpy([0, 0, height, 0, pitch, 0])
    lidar = Lidar(mount, max(int(rays), 900 * len(rings)), 360, rings, limit_m=_RANGE_M, noise_m=trip.noise_m)
    rig = replace(random_rig(rng), lidars=[replace(lidar, mixing=rng.random() * 0.3)], cab=False)
    caster, parts = RayCaster(trip.solids, trip.path(0, height), rig.divergence_rad), []
    for s in stops:
        pose = trip.scene.layout.alignment.pose(s)
        points, classes = _sweep(trip, caster, rig, pose)
        error = pose_from_xyz_rpy(rng.normal(0, trip.noise_m * np.array([0.7, 0.7, 0.4, 0.03, 0.03, 0.03])))
        points[:, :3] = transform(pose @ error, points[:, :3])
        parts.append((points, classes))
    return _joined(parts)


def single_frame(trip: Pass) -> Returns:
    """One sweep from a train, or a car or tripod in the street or beside the line, with the rig's noise."""
    rng, layout = trip.rng, trip.scene.layout
    s = np.array(rng.uniform(0, trip.length_m))
    pose, mounting = layout.alignment.pose(float(s)), rng.random()
    if layout.spec.street or mounting < 0.35:
        rig = _car_rig(rng)
        side = layout.sides[rng.integers(2)]
        beyond = rng.uniform(*side.road) if side.road and side.road[0] < 6 else rng.uniform(-1.5, 1)
        d = rng.normal(0, 0.5) if layout.spec.street else side.offset(s, beyond)
        pose[:3, 3] = layout.stand(s, d)
    else:
        rig = osdar23_rig(rng) if mounting < 0.65 else random_rig(rng)
    points, classes = _sweep(trip, RayCaster(trip.solids, pose[None, :3, 3], rig.divergence_rad), rig, pose)
    points[:, :3] = transform(pose, points[:, :3])
    return points, classes


def _car_rig(rng: np.random.Generator) -> Rig:
    rig = random_rig(rng)
    while rig.lidars[0].fov_deg < 360:
        rig = random_rig(rng)
    mount = pose_from_xyz_rpy([0, 0, rng.uniform(1.4, 2.3), *rng.normal(0, 0.012, 3)])
    lidar = replace(rig.lidars[0], pose=mount)
    if rng.random() < 0.08:
        lidar = replace(
            lidar, rays=500_000, rings_deg=np.linspace(-50, 60, 400), noise_m=0.003, ring_bias_m=0
        )
    return replace(rig, lidars=[lidar], cab=False)


def _sweep(trip: Pass, caster: RayCaster, rig: Rig, pose: np.ndarray) -> Returns:
    returns = scan(caster, rig, pose, trip.generator())
    return returns.points.numpy(), returns.rail_class.numpy()


def _circle(angle: np.ndarray) -> np.ndarray:
    angle = angle.astype(np.float32)
    return xyz(np.float32(0), np.sin(angle), np.cos(angle))


def _fire(
    trip: Pass, caster: RayCaster, origins: np.ndarray, directions: np.ndarray, limit_m: float
) -> Returns:
    generator = trip.generator()
    start, heading = torch.from_numpy(origins).float(), torch.from_numpy(directions).float()
    hits = caster.cast(start, heading, generator)
    start, heading = start[hits.ray], heading[hits.ray]
    facing = (hits.normal * heading).sum(1).abs().clamp(min=1e-3)
    reach = rough_range(hits, start + heading * hits.range_m[:, None], facing, generator)
    noise = torch.randn(2, len(reach), generator=generator)
    points = start + heading * (reach + trip.noise_m * noise[0])[:, None]
    intensity = 100 * hits.of("reflectivity") * (0.25 * noise[1]).exp() * facing ** (hits.of("gloss") * 0.5)
    kept = (hits.range_m < limit_m) & (hits.range_m > 0.5)
    return torch.column_stack([points, intensity])[kept].numpy(), hits.of("rail_class")[kept].byte().numpy()


def _joined(parts: list[Returns]) -> Returns:
    return np.concatenate([points for points, _ in parts]), np.concatenate([classes for _, classes in parts])


SCANNERS = {
    "profile": profile_scanner,
    "accumulated": accumulated,
    "frame": single_frame,
    "airborne": airborne,
}
