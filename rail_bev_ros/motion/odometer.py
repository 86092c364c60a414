"""The train's motion from frame to frame: from odometry, or else from the LiDAR."""

import math
from dataclasses import dataclass

import numpy as np

from rail_bev_ros.geometry.frames import pose_from_xyz_rpy
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.motion.registration import CANNOT_REGISTER, Keypoints, register, search_along_track

LONGEST_STEP_S = 1.0  # Frames that are farther apart have nothing to do with each other.
FASTEST_MPS = 80.0
_ACCELERATION_MPS2 = 1.5
_STEP_ERROR_M = 0.03  # Of one registration.
_AGREE_WITHIN_M = 0.5  # The search and the registration.
_GATE = 5.0**2
_MOST_POINTS = 1500


@dataclass(frozen=True)
class Step:
    """The motion since the last frame. `speed_mps` is signed, and None where nothing shows it.

    `elapsed_s` is infinite for a frame that follows no other. `coasted_m` is the distance at the last known
    speed.
    """

    elapsed_s: float
    speed_mps: float | None
    turn_rad: float = 0.0
    coasted_m: float = 0.0

    @property
    def follows(self) -> bool:
        return math.isfinite(self.elapsed_s)

    @property
    def run_m(self) -> float | None:
        """The distance run, if it is known."""
        return self.coasted_m if self.follows and self.elapsed_s > 0 and self.speed_mps is not None else None


class Odometer:
    """Where the scene cannot show motion, as in a smooth tunnel, the speed is unknown and never 0."""

    def __init__(self) -> None:
        self._stamp = -math.inf
        self._before: Keypoints | None = None
        self._speed_mps, self._variance = 0.0, math.inf

    @property
    def speed_mps(self) -> float:
        """The last that was known; 0 if none was."""
        return self._speed_mps

    def update(self, frame: Frame) -> Step:
        elapsed_s, self._stamp = float(frame.stamp) - self._stamp, float(frame.stamp)
        elapsed_s = elapsed_s if 0 <= elapsed_s <= LONGEST_STEP_S else math.inf
        self._variance += (_ACCELERATION_MPS2 * elapsed_s) ** 2
        if frame.speed_mps is not None and math.isfinite(frame.speed_mps + frame.yaw_rate_rps):
            self._before, self._speed_mps, self._variance = None, float(frame.speed_mps), 0.0
            turn_rad: float | None = frame.yaw_rate_rps * min(elapsed_s, LONGEST_STEP_S)
        else:
            turn_rad = self._register(frame.points, elapsed_s)
        if math.isinf(elapsed_s) and turn_rad is None:
            self._speed_mps = 0.0
        coasted_m = self._speed_mps * elapsed_s if math.isfinite(elapsed_s) else 0.0
        return Step(elapsed_s, None if turn_rad is None else self._speed_mps, turn_rad or 0.0, coasted_m)

    def _register(self, points: np.ndarray, elapsed_s: float) -> float | None:
        """Take the speed from this scan and the last. Returns the angle turned, if they show it."""
        before, self._before = self._before, Keypoints.of(points, _MOST_POINTS)
        if CANNOT_REGISTER or before is None or not 0 < elapsed_s < math.inf:
            return None
        run_m = search_along_track(before, self._before, FASTEST_MPS * elapsed_s)
        if run_m is None:
            return None
        pose = register(before, self._before, pose_from_xyz_rpy([run_m, 0, 0, 0, 0, 0]))
        speed_mps, noise = (
            math.copysign(math.hypot(*pose[:2, 3]), pose[0, 3]) / elapsed_s,
            (_STEP_ERROR_M / elapsed_s) ** 2,
        )
        if abs(pose[0, 3] - run_m) > _AGREE_WITHIN_M:
            return None
        if (speed_mps - self._speed_mps) ** 2 > _GATE * (self._variance + noise):
            self._variance *= (
                4  # No train changes speed so fast. If it goes on, the old speed was the wrong one.
            )
            return None
        gain = 1 / (1 + noise / self._variance)
        self._speed_mps, self._variance = self._speed_mps + gain * (speed_mps - self._speed_mps), gain * noise
        return math.atan2(pose[1, 0], pose[0, 0])
