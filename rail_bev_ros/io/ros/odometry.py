"""The train's speed and yaw rate from odometry messages. The node and the bag reader both decide it here.

A twist may be in the world frame, in another unit, or left at zero. Poses may jump, or never change. So each
is checked against the other, and where neither can be believed there is no answer.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.ros.messages import Odometry

STEPS = 4  # Between poses: enough for the others to outvote one jump.
SHORTEST_STEP_S = 0.08  # Over less, a centimetre of noise in the poses is too much speed.
HISTORY_S = 2.5  # Holds two steps of 1 Hz odometry.
# Two measures of one motion may differ by the noise, by a share of it, and by what changed between them.
NOISE_MPS, NOISE_RPS, SHARE = 0.3, 0.02, 0.05
ACCELERATION_MPS2, ACCELERATION_RPS2 = 3.0, 0.3  # A tram's track brakes, and its entry to a tight curve.
SIDEWAYS_SHARE = 0.1  # Of the speed: a heading that is 6 degrees out, which costs 0.5% of it.
DOUBT_SHARE = 0.01  # Of the speed: two readings of a twist that differ by less are the same.
SWING_M = 15.0  # The farthest that a vehicle's end lies from the middle that it turns about.
FASTEST_MPS = 125.0


class _Stamped(Protocol):
    @property
    def stamp(self) -> float: ...


class _Velocity(NamedTuple):
    """In the child frame: `linear` (3,) in m/s and `angular` (3,) in rad/s, as they were at `stamp`."""

    stamp: float
    linear: np.ndarray
    angular: np.ndarray

    def slack_mps(self, other: "_Velocity") -> float:
        speed = min(np.linalg.norm(self.linear), np.linalg.norm(other.linear))
        return NOISE_MPS + SHARE * float(speed) + ACCELERATION_MPS2 * abs(self.stamp - other.stamp)

    def moves_like(self, other: "_Velocity") -> bool:
        return bool(np.linalg.norm(self.linear - other.linear) <= self.slack_mps(other))

    def turns_like(self, other: "_Velocity") -> bool:
        slack = NOISE_RPS + ACCELERATION_RPS2 * abs(self.stamp - other.stamp)
        return bool(np.linalg.norm(self.angular - other.angular) <= slack)


class _Place(NamedTuple):
    stamp: float
    pose: np.ndarray


def history_of[Item: _Stamped](heard: Sequence[Item]) -> list[Item]:
    """The few messages that `train_rates` needs for the last one heard, so that no more are decoded.

    They are the ends of its steps, and the last three, which show a pose that is held between updates.
    """
    return _spaced(heard, closely=3)


def _spaced[Item: _Stamped](heard: Sequence[Item], closely: int = 1) -> list[Item]:
    """The last messages, `closely` of them as they came, and before those the ends of steps."""
    kept, steps, end_s = [heard[-1]], 0, heard[-1].stamp
    for item in reversed(heard):
        # A later stamp is from before time jumped back.
        if not 0 <= heard[-1].stamp - item.stamp <= HISTORY_S or steps == STEPS:
            break
        if end_s - item.stamp >= SHORTEST_STEP_S:
            steps, end_s = steps + 1, item.stamp
            kept.append(item)
        elif len(kept) < closely and item.stamp < kept[-1].stamp:
            kept.append(item)
    return kept[::-1]


def train_rates(history: Sequence[Odometry], mount: np.ndarray) -> tuple[float, float]:
    """The train's speed (m/s, negative in reverse) and yaw rate (rad/s) at the last message of `history`.

    `mount` (4, 4) is that message's child frame in the train frame. Raises InputError if they are not known.
    """
    latest = history[-1]
    frames = (latest.frame_id, latest.child_frame_id)
    poses = [
        _Place(each.stamp, each.pose)
        for each in history_of(history)
        if each.pose is not None and (each.frame_id, each.child_frame_id) == frames
    ]
    twist = _Velocity(latest.stamp, latest.linear, latest.angular)
    # A pose that repeats exactly is held or left unfilled: it measures nothing.
    repeats = [np.array_equal(before.pose, after.pose) for before, after in pairwise(poses)]
    steps = [_step(*ends) for ends in pairwise(_spaced(poses))] if poses and not any(repeats) else []
    if latest.pose is None or (repeats and all(repeats)):
        velocity = twist
    elif confirmed := _confirmed(steps):
        velocity = _mended(twist, confirmed)
    else:
        _check_alone(twist, steps, latest.pose, mount)
        velocity = twist
    if (rates := _along_track(velocity, mount)) is None:
        raise InputError(
            "it has the train move sideways; check its twist's frame and its child frame's mount"
        )
    if abs(rates[0]) > FASTEST_MPS:
        raise InputError(f"its speed of {rates[0]:.0f} m/s is more than a train's")
    return rates


def _step(start: _Place, end: _Place) -> _Velocity:
    step, elapsed = np.linalg.inv(start.pose) @ end.pose, end.stamp - start.stamp
    turn = Rotation.from_matrix(step[:3, :3]).as_rotvec()
    chord = Rotation.from_rotvec(-turn / 2).apply(step[:3, 3])  # As seen half way along the arc.
    return _Velocity(start.stamp + elapsed / 2, chord / elapsed, turn / elapsed)


def _confirmed(steps: Sequence[_Velocity]) -> _Velocity | None:
    """The newest step that most of the steps, and at least one other, agree with."""
    for step in reversed(steps):
        if sum(step.moves_like(other) and step.turns_like(other) for other in steps) > max(len(steps) / 2, 1):
            return step
    return None


def _mended(twist: _Velocity, poses: _Velocity) -> _Velocity:
    """The twist is newer and smoother, so each part of it stays if it is filled in and the poses agree."""
    linear = twist.linear if twist.linear.any() and twist.moves_like(poses) else poses.linear
    angular = twist.angular if twist.angular.any() and twist.turns_like(poses) else poses.angular
    return _Velocity(twist.stamp, linear, angular)


def _check_alone(twist: _Velocity, steps: Sequence[_Velocity], pose: np.ndarray, mount: np.ndarray) -> None:
    """Refuse a twist that is in doubt, while the poses are too few or too unsteady to stand in for it."""
    if not twist.linear.any():
        raise InputError("its twist is zero, and its poses give no steady speed yet")
    if steps:
        slack, seen = max(map(twist.slack_mps, steps)), np.array([step.linear for step in steps])
        if (twist.linear < seen.min(0) - slack).any() or (twist.linear > seen.max(0) + slack).any():
            raise InputError("its twist and its poses disagree")
        if any(map(twist.moves_like, steps)):
            return
    from_world = twist._replace(linear=pose[:3, :3].T @ twist.linear)
    as_given, other = _along_track(twist, mount), _along_track(from_world, mount)
    if as_given and other and abs(as_given[0] - other[0]) > DOUBT_SHARE * abs(as_given[0]):
        raise InputError("its poses do not yet show whether its twist is in the world frame")


def _along_track(velocity: _Velocity, mount: np.ndarray) -> tuple[float, float] | None:
    """The speed and yaw rate of the train frame; None for a motion that rails do not allow."""
    angular = mount[:3, :3] @ velocity.angular
    linear = mount[:3, :3] @ velocity.linear - np.cross(angular, mount[:3, 3])
    allowed = NOISE_MPS + SIDEWAYS_SHARE * abs(linear[0]) + SWING_M * abs(angular[2])
    return (float(linear[0]), float(angular[2])) if np.hypot(*linear[1:]) <= allowed else None
