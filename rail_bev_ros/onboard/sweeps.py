"""From the LiDARs' sweeps to one frame: mounted, cleaned, masked and de-skewed in one pass."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit, types

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.frames import transform
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.motion.point_times import MAX_SWEEP_S, point_delays
from rail_bev_ros.onboard.health.lidar import FreezeWatch
from rail_bev_ros.onboard.origins import LOWEST_SENSOR_M, find_origin
from rail_bev_ros.onboard.settings import OnboardSettings

MAX_RANGE_M = 2000.0
MIN_RANGE_M = 0.2  # Drivers put the rays that did not return at the sensor, or within millimetres of it.
_LONGEST_LAG_S = 0.3  # Of a further LiDAR: the free space that it shows must expire within half a second.


@dataclass(frozen=True, eq=False)
class Sweep:
    """One LiDAR's cloud as it came: `xyz` (N, 3) in the sensor's frame, NaNs and zeros included.

    `mount` (4, 4) is the sensor in the train frame; None for a cloud that is already in the train frame.
    `times` (N,) are seconds, absolute or from `stamp`. `name` tells the LiDARs apart in warnings.
    """

    stamp: float
    mount: np.ndarray | None
    xyz: np.ndarray
    intensity: np.ndarray | None = None
    times: np.ndarray | None = None
    name: str = "LiDAR"


@dataclass(frozen=True)
class Motion:
    """The train's forward speed and its rate of turn to the left."""

    speed_mps: float
    yaw_rate_rps: float = 0.0


@dataclass(frozen=True, eq=False)
class MergedFrame(Frame):
    """A frame with what went wrong on the way to it, and each origin's name."""

    warnings: tuple[str, ...] = ()
    names: tuple[str, ...] = ()


class SweepMerger:
    """Makes frames from sweeps. It remembers each LiDAR's last sweep, to leave out a frozen one."""

    def __init__(self, settings: OnboardSettings) -> None:
        self._lidar = settings.lidar
        self._body = np.array(settings.train.body_boxes, np.float32).reshape(-1, 6)
        self._watches: dict[tuple[str, int], FreezeWatch] = defaultdict(
            lambda: FreezeWatch(settings.lidar.frozen_repeats)
        )

    def merge(
        self,
        sweeps: Sequence[Sweep],
        motion: Motion | None = None,
        image: np.ndarray | None = None,
        camera: Camera | None = None,
        warnings: Sequence[str] = (),
    ) -> MergedFrame:
        """The frame at the first sweep's stamp. `warnings`, such as a lost LiDAR, go into its result."""
        if any(sweep.xyz.ndim != 2 or sweep.xyz.shape[1] < 3 for sweep in sweeps):
            raise InputError("a sweep's xyz must have one row of x, y and z for each point")
        total = sum(len(sweep.xyz) for sweep in sweeps)
        if total > self._lidar.max_points:
            raise InputError(f"{total:,} points in a frame: lidar.max_points is {self._lidar.max_points:,}")
        faults, stamp, count = list(warnings), sweeps[0].stamp, 0
        if motion and not np.isfinite([motion.speed_mps, motion.yaw_rate_rps]).all():
            faults.append("odometry is not finite: left out")
            motion = None
        moving = motion or Motion(0.0)
        points, sensor = np.empty((total, 4), np.float32), np.empty(total, np.uint8)
        origins = np.full((len(sweeps), 3), np.nan)
        for index, sweep in enumerate(sweeps):
            watch = self._watches[sweep.name, index]
            if watch.frozen(sweep.xyz, moving.speed_mps):
                faults.append(f"{sweep.name} is frozen: it repeats the same cloud")
                continue
            mount = np.eye(4) if sweep.mount is None else sweep.mount
            origin = mount[:3, 3] if mount[2, 3] > LOWEST_SENSOR_M else _found_origin(sweep.xyz, mount)
            # A LiDAR on another clock must not be moved by the difference between the clocks.
            lag = sweep.stamp - stamp if abs(sweep.stamp - stamp) < MAX_SWEEP_S else 0.0
            if abs(sweep.stamp - stamp) > _LONGEST_LAG_S:
                faults.append(f"{sweep.name} is {sweep.stamp - stamp:+.2f} s off, so it shows nothing free")
            elif len(sweeps) == 1 or not watch.repeated:
                origins[index] = origin
            delays = None
            if moving.speed_mps and self._lidar.deskew:
                delays = point_delays(sweep.times, sweep.stamp)
                if delays is None and sweep.times is not None:
                    faults.append(f"{sweep.name}'s point times span more than a sweep: not de-skewed")
            numbers = (
                lag,
                moving.speed_mps,
                moving.yaw_rate_rps,
                self._lidar.intensity_max or np.inf,
                *origin,
            )
            with np.errstate(over="ignore"):
                kept = _mount_points(
                    np.asarray(sweep.xyz, np.float32),
                    _column(sweep.intensity, len(sweep.xyz)),
                    _column(delays, len(sweep.xyz)),
                    np.ascontiguousarray(mount, np.float32),
                    self._body,
                    np.array(numbers, np.float32),
                    points[count:],
                )
            if not kept:
                faults.append(f"{sweep.name} has no valid points among its {len(sweep.xyz):,}")
            sensor[count : count + kept] = index
            count += int(kept)
        return MergedFrame(
            stamp,
            points[:count],
            image,
            camera,
            origins,
            sensor[:count],
            motion.speed_mps if motion else None,
            moving.yaw_rate_rps,
            tuple(faults),
            tuple(sweep.name for sweep in sweeps),
        )


def _found_origin(xyz: np.ndarray, mount: np.ndarray) -> np.ndarray:
    """For a cloud that is in the train frame already. If it is not found, the mount's own place."""
    with np.errstate(over="ignore"):
        origin = find_origin(xyz[:, :3])
    return mount[:3, 3] if origin is None else transform(mount, origin)


def _column(values: np.ndarray | None, count: int) -> np.ndarray:
    """One float32 for each point, zeros if there are none. A wrong length raises: Numba would not notice."""
    return np.broadcast_to(np.asarray(0 if values is None else values, np.float32), count)


@njit(cache=True, fastmath={"contract"}, forceinline=True)
def _write_points(
    xyz: np.ndarray,
    intensity: np.ndarray,
    delays: np.ndarray,
    mount: np.ndarray,
    body: np.ndarray,
    numbers: np.ndarray,
    out: np.ndarray,
    masked: bool,
    moving: bool,
) -> np.intp:
    xx, xy, xz, x0 = mount[0, 0], mount[0, 1], mount[0, 2], mount[0, 3]
    yx, yy, yz, y0 = mount[1, 0], mount[1, 1], mount[1, 2], mount[1, 3]
    zx, zy, zz, z0 = mount[2, 0], mount[2, 1], mount[2, 2], mount[2, 3]
    lag, speed, yaw_rate, intensity_max = numbers[0], numbers[1], numbers[2], numbers[3]
    sensor_x, sensor_y, sensor_z = numbers[4], numbers[5], numbers[6]
    zero, half, count = np.float32(0), np.float32(0.5), np.uintp(0)
    for i in range(len(xyz)):
        a, b, c, value = xyz[i, 0], xyz[i, 1], xyz[i, 2], intensity[i]
        if not zero < a * a + b * b + c * c < np.float32(MAX_RANGE_M**2):
            continue
        x, y, z = x0 + xx * a + xy * b + xz * c, y0 + yx * a + yy * b + yz * c, z0 + zx * a + zy * b + zz * c
        own = (x - sensor_x) ** 2 + (y - sensor_y) ** 2 + (z - sensor_z) ** 2 < np.float32(MIN_RANGE_M**2)
        for k in range(len(body) if masked else 0):
            if body[k, 0] <= x <= body[k, 3]:
                own |= body[k, 1] <= y <= body[k, 4] and body[k, 2] <= z <= body[k, 5]
        if own:
            continue
        if moving:
            delay = lag + delays[i]
            turn, run = yaw_rate * delay, speed * delay
            x, y = x - turn * y + run, y + turn * (x + half * run)
        out[count, 0], out[count, 1], out[count, 2] = x, y, z
        out[count, 3] = min(value, intensity_max) if abs(value) < np.float32(np.inf) else zero
        count += np.uintp(1)
    return np.intp(count)


# One signature for every layout, so that a new kind of cloud never waits for the compiler.
_ROWS, _COLUMN = (types.Array(types.float32, n, "A", readonly=True, aligned=False) for n in (2, 1))
_MATRIX = types.float32[:, ::1]


@njit(types.intp(_ROWS, _COLUMN, _COLUMN, _MATRIX, _MATRIX, types.float32[::1], _MATRIX), cache=True)
def _mount_points(
    xyz: np.ndarray,
    intensity: np.ndarray,
    delays: np.ndarray,
    mount: np.ndarray,
    body: np.ndarray,
    numbers: np.ndarray,
    out: np.ndarray,
) -> np.intp:
    """Write the valid points to `out` (N, 4), as they lie in the train frame at the frame's stamp.

    `numbers` are the sweep's lag, the speed, the yaw rate, the highest intensity and the sensor's place.
    Each call below compiles to a loop of its own, without the steps that it does not need.
    """
    if len(body):
        return _write_points(xyz, intensity, delays, mount, body, numbers, out, True, numbers[1] != 0)
    if numbers[1]:
        return _write_points(xyz, intensity, delays, mount, body, numbers, out, False, True)
    return _write_points(xyz, intensity, delays, mount, body, numbers, out, False, False)
