"""The reference line of a scene: curves with transitions, cant and gradients.

A place is (s, d, z): chainage, metres to the left, and height above the line's rail top.
The world frame is level, with the line passing through its origin along x at s = 0.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter1d

from rail_bev_ros.geometry.frames import pose_from_xyz_rpy
from rail_bev_ros.sim.chance import pick
from rail_bev_ros.sim.raycast.solids import xyz
from rail_bev_ros.sim.spec import SceneSpec

STEP_M = 2.5
_MOST_TURN_RAD = 1.1


def wander(rng: np.random.Generator, s: np.ndarray, wavelength_m: float) -> np.ndarray:
    """A smooth random function of chainage, of about unit size."""
    waves = rng.uniform(0.5, 2, 3) * 2 * np.pi / wavelength_m
    return np.sin(s[..., None] * waves + rng.uniform(0, 7, 3)).sum(-1) * 0.8


@dataclass(frozen=True)
class Alignment:
    """The line sampled at chainages `s`; a positive `roll` raises the left rail."""

    s: np.ndarray
    centre: np.ndarray
    heading: np.ndarray
    slope: np.ndarray
    roll: np.ndarray

    def at(self, s: ArrayLike, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(np.asarray(s), self.s, values))

    def yaw(self, s: ArrayLike) -> np.ndarray:
        return self.at(s, self.heading)

    def world(self, s: ArrayLike, d: ArrayLike, z: ArrayLike) -> np.ndarray:
        yaw = self.yaw(s)
        x, y, height = (self.at(s, values) for values in self.centre.T)
        return xyz(x - np.sin(yaw) * d, y + np.cos(yaw) * d, height + z)

    def pose(self, s: float) -> np.ndarray:
        """The train frame in the world when its origin is at chainage `s`."""
        angles = self.at(s, self.roll), -np.arctan(self.at(s, self.slope)), self.yaw(s)
        return pose_from_xyz_rpy(np.array([*self.world(s, 0, 0), *angles]))


def draw_alignment(rng: np.random.Generator, spec: SceneSpec, canted: bool) -> Alignment:
    s = np.arange(-np.ceil(spec.behind_m / STEP_M), (spec.run_m + spec.ahead_m) / STEP_M + 1) * STEP_M
    start = int(np.searchsorted(s, 0))

    def integral(values: np.ndarray) -> np.ndarray:
        total = (np.cumsum(values) - values / 2) * STEP_M
        return total - total[start]

    curvature = _curvature(rng, spec, s)
    # Far enough round, a line leaves the sensors' view; ending the curve there keeps it from crossing itself.
    beyond = abs(integral(curvature * (s > spec.run_m))) > _MOST_TURN_RAD
    curvature = uniform_filter1d(np.where(beyond, 0, curvature), int(rng.integers(6, 32)), mode="nearest")
    design_speed_mps = rng.uniform(8, 28) * canted
    roll = -(curvature * design_speed_mps**2 / 9.81).clip(-0.12, 0.12)
    unevenness = pick(rng, [0.3, 1.0, 3.0], p=[0.45, 0.35, 0.2])
    heading = integral(curvature) + unevenness**2 * 6e-4 * wander(rng, s, 80) * (spec.radius_m is None)
    heading -= heading[start]
    slope = _slope(rng, spec, s) + unevenness * 5e-4 * wander(rng, s, 35) * (spec.gradient is None)
    centre = xyz(integral(np.cos(heading)), integral(np.sin(heading)), integral(slope))
    return Alignment(s, centre, heading, slope, roll)


def _curvature(rng: np.random.Generator, spec: SceneSpec, s: np.ndarray) -> np.ndarray:
    if spec.radius_m is not None:
        begins = rng.uniform(-150, 50)
        return (s > begins) / spec.radius_m
    curvature = np.zeros_like(s)
    begins = rng.uniform(-300, -50) if rng.random() < 0.75 else np.inf
    while begins < s[-1]:
        radius = (
            np.exp(rng.uniform(np.log(180), np.log(2500))) if rng.random() < 0.93 else rng.uniform(90, 180)
        )
        curvature[s > begins] = pick(rng, [-1, 0, 1], p=[0.34, 0.32, 0.34]) / radius
        begins += rng.uniform(90, 450) if rng.random() < 0.8 else rng.uniform(20, 90)
    return curvature


def _slope(rng: np.random.Generator, spec: SceneSpec, s: np.ndarray) -> np.ndarray:
    steepness = pick(rng, [0.001, 0.006, 0.02], p=[0.45, 0.42, 0.13])
    before, after = rng.normal(0, steepness, 2).clip(-0.04, 0.04)
    if spec.gradient is not None:
        before = after = spec.gradient
    if spec.crest_radius_m is not None:
        return (before - s.clip(0) / spec.crest_radius_m).clip(-0.04, 0.04)
    length = abs(after - before) * rng.uniform(2000, 12000) + 20
    return before + (after - before) * ((s - rng.uniform(-100, s[-1])) / length).clip(0, 1)
