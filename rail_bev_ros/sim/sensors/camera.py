"""Renders the camera's picture of a scene."""

import math

import numpy as np
import torch
from torch import Tensor

from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.sim.raycast.caster import RayCaster
from rail_bev_ros.sim.raycast.solids import Solids


def render_image(
    solids: Solids,
    camera: Camera,
    pose: np.ndarray,
    seed: int,
    generator: torch.Generator,
    visibility_m: float = math.inf,
) -> np.ndarray:
    """The (H, W, 3) BGR image through an undistorted lens, from the train's `pose`. The seed sets the
    weather.
    """
    rng = np.random.default_rng(seed)

    def tensor(values: object) -> Tensor:
        return torch.tensor(np.array(values), dtype=torch.float32)

    eye = pose @ camera.pose
    v, u = torch.meshgrid(*(torch.arange(n) for n in (camera.height, camera.width)), indexing="ij")
    pixels = torch.stack([u, v, torch.ones_like(u)], -1).flatten(0, 1).float()
    directions = torch.nn.functional.normalize(
        pixels @ tensor(eye[:3, :3] @ np.linalg.inv(camera.intrinsics)).T, dim=1
    )
    viewpoint = tensor(eye[None, :3, 3])
    hits = RayCaster(solids, eye[None, :3, 3]).cast(viewpoint, directions, generator)

    overcast = rng.random()
    horizon = tensor([0.8, 0.84, 0.88]) * rng.uniform(0.8, 1.1)
    zenith = torch.lerp(tensor([0.3, 0.5, 0.9]), horizon * 0.9, overcast)
    image = torch.lerp(horizon, zenith, (directions[:, 2:] * 4).clamp(0, 1))
    sun = np.array([*rng.normal(size=2), rng.uniform(0.5, 2)])
    towards = directions[hits.ray]
    normal = hits.normal * -(hits.normal * towards).sum(1, keepdim=True).sign()
    light = (
        0.6
        + 0.15 * normal[:, 2]
        + (0.8 - 0.55 * overcast) * (normal @ tensor(sun / np.linalg.norm(sun))).clamp(min=0)
    )
    at = viewpoint + towards * hits.range_m[:, None]
    grain = 0.08 + (hits.of("roughness_m") * 20).clamp(max=0.3) + 0.35 * (hits.of("density") < 100)
    texture = (
        1 + grain * _speckle(at * 14) * (25 / hits.range_m).clamp(max=1) + 0.3 * grain * _speckle(at * 1.3)
    )
    colour = torch.stack([hits.of(name) for name in ("red", "green", "blue")], 1) * (light * texture)[:, None]
    haze = 1 - (-3 * hits.range_m / min(visibility_m, rng.uniform(1500, 8000))).exp()
    image[hits.ray] = torch.lerp(colour, horizon, haze[:, None])
    image = image + 0.008 * torch.randn(image.shape, generator=generator)
    return (image.clamp(0, 1) * 255).byte().flip(1).view(camera.height, camera.width, 3).numpy()


def _speckle(at: Tensor) -> Tensor:
    """A value from -1 to 1 for each unit cell, so that texture stays put as the train moves."""
    x, y, z = at.floor().long().T
    return ((x * 73856093 ^ y * 19349663 ^ z * 83492791) % 1021) / 510 - 1
