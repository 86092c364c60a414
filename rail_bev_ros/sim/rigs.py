"""Sets of sensors on a train."""

from dataclasses import dataclass, replace

import numpy as np

from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY, pose_from_xyz_rpy
from rail_bev_ros.sim.chance import pick


@dataclass(frozen=True)
class Lidar:
    """A LiDAR at `pose` in the train frame, which fires `rays` times a frame across `fov_deg` of azimuth.

    With `rings_deg` it sweeps those elevations; without, it draws a rosette `vertical_deg` high. `reach_m` is
    where half the returns from a 10% target are lost, and `grazing` how much worse flat ground is.
    `misalignment` is the error of its calibration. `mixing` is the chance that a ray on an edge lands between
    the two surfaces, and `outliers` the share of returns from dust or reflections. `glare` is the share of
    grazing rays that a polished rail head mirrors away.
    """

    pose: np.ndarray
    rays: int
    fov_deg: float
    rings_deg: np.ndarray | None = None
    vertical_deg: float = 0.0
    reach_m: float = 120.0
    limit_m: float = 500.0
    grazing: float = 1.0
    noise_m: float = 0.02
    ring_bias_m: float = 0.0
    dropout: float = 0.02
    mixing: float = 0.0
    outliers: float = 0.0
    glare: float = 0.7
    intensity_scale: float = 100.0
    intensity_falloff: float = 0.0
    misalignment: tuple[float, ...] = (0.0,) * 6


@dataclass(frozen=True)
class Rig:
    """With `cab`, the train's own body hides what lies behind the origin."""

    lidars: list[Lidar]
    camera: Camera
    divergence_rad: float = 5e-4
    cab: bool = True

    def facing_forward(self) -> "Rig":
        """Without the rays that point backwards, which cost as much as the rest."""
        lidars = [
            replace(lidar, fov_deg=205, rays=lidar.rays * 205 // 360) if lidar.fov_deg == 360 else lidar
            for lidar in self.lidars
        ]
        return replace(self, lidars=lidars)

    def varied(self, rng: np.random.Generator) -> "Rig":
        """The same kind of rig on another train and another day: moved, worn, and less well calibrated."""
        glare = rng.random() ** 0.25
        lidars = [
            replace(
                lidar,
                glare=glare,
                pose=lidar.pose @ _mount(*rng.normal(0, (0.1, 0.1, 0.25, 0.5, 1, 2))),
                rays=int(lidar.rays * rng.uniform(0.6, 1.1)),
                reach_m=lidar.reach_m * rng.uniform(0.7, 1.4),
                grazing=lidar.grazing * rng.uniform(0.6, 1.3),
                noise_m=rng.uniform(0.01, 0.04),
                mixing=rng.uniform(0, 0.6),
            )
            for lidar in self.lidars
        ]
        return replace(
            self, lidars=_misaligned(rng, lidars, 0.025, 0.12), divergence_rad=rng.uniform(2e-4, 1e-3)
        )


def _mount(x: float, y: float, z: float, roll: float = 0, pitch: float = 0, yaw: float = 0) -> np.ndarray:
    return pose_from_xyz_rpy([x, y, z, *np.radians([roll, pitch, yaw])])


def _camera(width: int, height: int, focal: float, mount: np.ndarray) -> Camera:
    intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    return Camera(width, height, intrinsics, mount @ OPTICAL_IN_BODY)


def _misaligned(rng: np.random.Generator, lidars: list[Lidar], metres: float, degrees: float) -> list[Lidar]:
    spread = np.array([metres, metres, metres / 2, *np.radians([degrees, degrees / 3, degrees])])
    return [replace(lidar, misalignment=tuple(rng.normal(0, spread))) for lidar in lidars]


def osdar23_rig(rng: np.random.Generator, image_scale: float = 0.25) -> Rig:
    """A Pandar64, three Tele-15 and two Honeycombs, and the centre camera at a fraction of its 2464 x 1600.

    The data set publishes no mounts, so these are chosen to give its tables of points by range.
    """
    pandar_rings = np.r_[15, 11, 8, 5, 3, np.linspace(2, -6, 49), np.arange(-7, -15, -1), -19, -25]
    pandar = Lidar(
        _mount(0.1, 0, 1.7, pitch=0.5), 140_000, 360, pandar_rings, reach_m=110, limit_m=200, grazing=1.4
    )
    teles = [
        Lidar(
            _mount(0.1, y, 1.95, yaw=yaw),
            36_000,
            14.5,
            vertical_deg=16.2,
            reach_m=195,
            grazing=2.1,
            outliers=2e-5,
        )
        for y, yaw in ((-0.3, -9), (0, 0), (0.3, 9))
    ]
    honeycombs = [
        Lidar(
            _mount(0.2, y, 1.7, yaw=yaw),
            38_000,
            230,
            np.linspace(-68, 19, 72),
            reach_m=30,
            limit_m=50,
            intensity_scale=3,
        )
        for y, yaw in ((1.1, 50), (-1.1, -50))
    ]
    width, height = round(2464 * image_scale), round(1600 * image_scale)
    camera = _camera(width, height, 4609.5 * image_scale, _mount(0.1, 0, 2.05))
    return Rig(_misaligned(rng, [pandar, *teles, *honeycombs], 0.01, 0.03), camera)


def _random_lidar(rng: np.random.Generator, pose: np.ndarray, narrow: bool) -> Lidar:
    if narrow:
        fov, vertical, reach = [
            (14.5, 16.2, 260),
            (38, 38, 190),
            (82, 25, 120),
            (70, 77, 130),
            (120, 25, 160),
        ][rng.integers(5)]
        lidar = Lidar(pose, int(rng.uniform(20e3, 90e3)), fov, vertical_deg=vertical, reach_m=reach)
        if fov > 80 and rng.random() < 0.6:
            lidar = replace(lidar, rings_deg=np.linspace(-0.55, 0.45, rng.integers(60, 150)) * vertical)
    else:
        fan = rng.uniform(11, 23)
        rings = [
            np.r_[np.linspace(2, -8.3, 32), np.linspace(-8.8, -24.5, 32)],
            np.linspace(-fan, fan, pick(rng, [32, 64, 128])),
            np.linspace(-30, 10, 32) if rng.random() < 0.5 else np.linspace(-15, 15, 16),
            -2 + 20 * np.sinh(np.linspace(-3.1, 2.9, pick(rng, [32, 40, 64, 128]))) / 10,
        ][rng.choice(4, p=[0.42, 0.25, 0.1, 0.23])]
        rays = len(rings) * int(rng.uniform(900, 2200 if len(rings) <= 64 else 1400))
        lidar = Lidar(pose, rays, 360, rings + rng.normal(0, 0.03, len(rings)), reach_m=rng.uniform(55, 190))
    return replace(
        lidar,
        limit_m=lidar.reach_m * rng.uniform(1, 2.5),
        grazing=rng.uniform(0.5, 1.9),
        noise_m=rng.uniform(0.005, 0.03),
        ring_bias_m=rng.uniform(0, 0.025),
        dropout=rng.uniform(0, 0.12),
        mixing=rng.uniform(0, 1) * (rng.random() < 0.6),
        glare=rng.random() ** 0.6,
        outliers=pick(rng, [0, 5e-5, 6e-4]),
        intensity_scale=pick(rng, [3, 100, 100, 100, 200]),
        intensity_falloff=rng.uniform(0, 1.2) * (rng.random() < 0.5),
    )


def overhead_rig(rng: np.random.Generator) -> Rig:
    """A scanner high over the line, whose even cover stands for clouds accumulated along a run."""
    rays, height = int(rng.uniform(50e3, 160e3)), rng.uniform(70, 130)
    rings = np.sort(rng.uniform(-28, 28, 700))
    mount = _mount(rng.uniform(20, 60), rng.normal(0, 4), height, 0, 90, rng.normal(0, 8))
    lidar = Lidar(mount, rays, rng.uniform(14, 24), rings, reach_m=900, noise_m=rng.uniform(0.005, 0.025))
    return replace(random_rig(rng), lidars=[lidar], divergence_rad=2e-4, cab=False)


def random_rig(rng: np.random.Generator) -> Rig:
    """One to three spinning or solid-state LiDARs, mounted anywhere from a trolley's height to a cab roof."""
    height = pick(rng, [rng.uniform(1.35, 1.9), rng.uniform(0.8, 4.2)])
    # A survey car beside the track sees the rails from the side.
    aside = rng.uniform(-4.5, 4.5) if rng.random() < 0.2 else rng.normal(0, 0.3)
    lidars = []
    for index in range(pick(rng, [1, 2, 3], p=[0.72, 0.18, 0.1])):
        narrow = rng.random() < (0.6 if index else 0.27)
        pitch = rng.normal(0, 0.7) + rng.uniform(0, 4 * height) * (height > 2.2)
        x, y, z = rng.normal((0.2, aside, height), (0.2, 0.3 * bool(index), 0.1))
        lidars.append(
            _random_lidar(
                rng, _mount(x, y, z, rng.normal(0, 0.7), pitch, rng.normal(0, 1 + 8 * bool(index))), narrow
            )
        )
    focal = np.exp(rng.uniform(np.log(350), np.log(2600)))
    camera = _camera(448, 256, focal, _mount(0.2, aside, height, 0, rng.normal(1, 1), rng.normal(0, 2)))
    lidars = _misaligned(rng, lidars, *((0.02, 0.1) if len(lidars) > 1 else (0, 0)))
    return Rig(lidars, camera, rng.uniform(2e-4, 1.1e-3), cab=abs(aside) < 1 and rng.random() < 0.5)
