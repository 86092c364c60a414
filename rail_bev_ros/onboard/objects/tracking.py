"""Following objects from frame to frame: a constant-velocity Kalman filter for each, in the train frame."""

import numpy as np
from numba import njit

from rail_bev_ros.onboard.objects.zones import KINDS, LABEL, LENGTH, WIDTH, X

# The columns of a followed object. Each axis has a position, a velocity and their three covariances.
_ID, _KIND, _UNSEEN_S, _SIGHTINGS, _AXES = range(5)
_POSITION, _VELOCITY, _PP, _PV, _VV = range(5)
_COLUMNS = _AXES + 10
_GATE = 14.0  # Squared Mahalanobis distance: 99.9% of true pairs.
_ACCELERATION_MPS2 = 3.0
_ANY_KIND = len(KINDS) - 1


class Tracker:
    def __init__(self, memory_s: float) -> None:
        self._memory_s = memory_s
        self._followed, self._stamp, self._next_id = np.zeros((0, _COLUMNS)), -np.inf, 1

    def advance(self, stamp: float) -> None:
        """Move every object on to `stamp`. A jump in time, either way, forgets them all."""
        elapsed, self._stamp = stamp - self._stamp, stamp
        self._followed = _predict(self._followed, elapsed if elapsed >= 0 else np.inf, self._memory_s)

    def expects(self, table: np.ndarray) -> np.ndarray:
        """Which objects (B,) continue one that has been seen at least twice."""
        settled = self._followed[self._followed[:, _SIGHTINGS] > 1]
        return _associate(settled, table) >= 0

    def update(self, table: np.ndarray, speed_mps: float | None) -> np.ndarray:
        """For each object (B, 4): its id, its velocity in x and y, and its closing speed if sure."""
        speed = np.nan if speed_mps is None else float(speed_mps)
        matches = _associate(self._followed, table)
        self._followed, motion, self._next_id = _correct(self._followed, table, matches, speed, self._next_id)
        return motion


@njit(cache=True)
def _predict(followed: np.ndarray, elapsed: float, memory_s: float) -> np.ndarray:
    kept = 0
    for row in followed:
        row[_UNSEEN_S] += elapsed
        if not row[_UNSEEN_S] <= memory_s:
            continue
        for at in (_AXES, _AXES + 5):
            kick = (_ACCELERATION_MPS2 * elapsed) ** 2
            row[at + _POSITION] += elapsed * row[at + _VELOCITY]
            row[at + _PP] += elapsed * (2 * row[at + _PV] + elapsed * (row[at + _VV] + kick / 4))
            row[at + _PV] += elapsed * (row[at + _VV] + kick / 2)
            row[at + _VV] += kick
        for k in range(_COLUMNS):
            followed[kept, k] = row[k]
        kept += 1
    return followed[:kept]


@njit(cache=True)
def _noise(row: np.ndarray) -> float:
    """The variance of a box's centre, which wanders more on a large or distant object."""
    return (0.08 + 0.04 * max(row[LENGTH], row[WIDTH]) + 0.0008 * abs(row[X])) ** 2


@njit(cache=True, error_model="numpy")
def _associate(followed: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The row of `followed` for each object (B,), or -1. Likeliest pairs first."""
    choices = 4  # Each object keeps only its best few partners, so that a crowd costs no more than its size.
    costs, partners = np.full((len(table), choices), np.inf), np.full((len(table), choices), -1)
    for b in range(len(table)):
        noise = _noise(table[b])
        for f in range(len(followed)):
            dy, vy = table[b, X + 1] - followed[f, _AXES + 5], followed[f, _AXES + 5 + _PP] + noise
            dx, vx = table[b, X] - followed[f, _AXES], followed[f, _AXES + _PP] + noise
            if dx * dx * vy + dy * dy * vx > _GATE * vx * vy:
                continue
            cost = dx * dx / vx + dy * dy / vy + np.log(vx * vy)
            if (
                table[b, LABEL] != followed[f, _KIND]
                and max(table[b, LABEL], followed[f, _KIND]) != _ANY_KIND
            ):
                cost += 4
            worst = costs[b].argmax()
            if cost < costs[b, worst]:
                costs[b, worst], partners[b, worst] = cost, f
    matches, taken = np.full(len(table), -1), np.zeros(len(followed), np.bool_)
    for pair in np.argsort(costs.ravel(), kind="mergesort"):
        b, f = pair // choices, partners[pair // choices, pair % choices]
        if f >= 0 and matches[b] < 0 and not taken[f]:
            matches[b], taken[f] = f, True
    return matches


@njit(cache=True, error_model="numpy")
def _correct(
    followed: np.ndarray, table: np.ndarray, matches: np.ndarray, speed: float, next_id: int
) -> tuple[np.ndarray, np.ndarray, int]:
    # Most things stand still, so a new one probably moves as the train's speed, or the others, suggest.
    drift, spread = -speed, 8.0
    if np.isnan(speed):
        total, settled = 0.0, 0
        for row in followed:
            if row[_SIGHTINGS] > 2:
                total, settled = total + row[_AXES + _VELOCITY], settled + 1
        drift, spread = total / max(settled, 1), 15.0
    count = len(followed)
    grown, motion = np.zeros((count + len(table), _COLUMNS)), np.zeros((len(table), 4))
    for f in range(count):
        for k in range(_COLUMNS):
            grown[f, k] = followed[f, k]
    for b, seen in enumerate(table):
        noise, row = _noise(seen), grown[count if matches[b] < 0 else matches[b]]
        for axis in range(2):
            state = row[_AXES + 5 * axis :]
            if matches[b] < 0:
                state[_POSITION], state[_PP] = seen[X + axis], noise
                # On a curve the whole scene swings sideways, the faster the farther it is.
                state[_VELOCITY] = 0.0 if axis else drift
                state[_VV] = (2 + 0.04 * abs(seen[X]) if axis else spread) ** 2
                continue
            error, total = seen[X + axis] - state[_POSITION], state[_PP] + noise
            state[_POSITION] += error * state[_PP] / total
            state[_VELOCITY] += error * state[_PV] / total
            state[_VV] -= state[_PV] ** 2 / total
            state[_PV] *= noise / total
            state[_PP] *= noise / total
        if matches[b] < 0:
            row[_ID], next_id, count = next_id, next_id + 1, count + 1
        row[_KIND], row[_UNSEEN_S], row[_SIGHTINGS] = seen[LABEL], 0.0, row[_SIGHTINGS] + 1
        motion[b, 0] = row[_ID]
        if row[_SIGHTINGS] > 1 or not np.isnan(speed):
            vx, vy = row[_AXES + _VELOCITY], row[_AXES + 5 + _VELOCITY]
            unsure = np.sqrt(row[_AXES + _VV]) if row[_SIGHTINGS] > 1 else 0.0
            closing = -(vx * seen[X] + vy * seen[X + 1]) / max(np.hypot(seen[X], seen[X + 1]), 1e-3)
            motion[b, 1], motion[b, 2], motion[b, 3] = vx, vy, closing if closing > max(unsure, 0.2) else 0.0
    return grown[:count], motion, next_id
