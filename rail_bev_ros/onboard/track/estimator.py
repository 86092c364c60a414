"""One estimate of the ego track, carried along with the train: a Kalman filter over its stations."""

import math
from dataclasses import dataclass

import numpy as np

from rail_bev_ros.geometry.frames import transform
from rail_bev_ros.geometry.tracks import RAIL_HEAD_WIDTH_M, Track
from rail_bev_ros.motion.odometer import Step
from rail_bev_ros.onboard.confidence import DOUBT_SIGMAS, EDGE_SIGMAS, SURE_SIGMAS
from rail_bev_ros.onboard.track.bed import SLEEPER_HALF_LENGTH_M, depth_below_bed, lowest_returns

STATION_M = 1.6
MAX_LENGTH_M = 400.0
MAX_SIGMA_M = 0.6  # A track known less well than this is not located.
_LEAST_SIGMA_M = 0.005
_CORRELATION_M = 30.0  # The network errs alike over this distance.
_MEMORY_S = 0.3  # Its errors are new after this time, so older knowledge fades at the same rate.
# From one frame to the next the body sways on its springs.
_SWAY_M, _SWAY_RAD = 0.01, 0.001
_LONGEST_COAST_S = 0.5


@dataclass(frozen=True, eq=False)
class Estimate:
    """One quantity at the first stations: its `mean` (S,) and `covariance` (S, S)."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def measured(cls, mean: np.ndarray, sigma: np.ndarray) -> "Estimate":
        apart_m = STATION_M * abs(np.subtract.outer(*[np.arange(len(mean))] * 2))
        sigma = np.maximum(sigma, _LEAST_SIGMA_M)
        return cls(mean, np.outer(sigma, sigma) * np.exp(-apart_m / _CORRELATION_M))

    @property
    def sigma(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal())

    def first(self, count: int) -> "Estimate":
        return Estimate(self.mean[:count], self.covariance[:count, :count])

    def with_sigma(self, sigma: np.ndarray) -> "Estimate":
        scale = sigma / self.sigma
        return Estimate(self.mean, self.covariance * np.outer(scale, scale))

    def updated(self, stations: np.ndarray, other: "Estimate") -> "Estimate":
        """After the Kalman update by `other`, which measures the given stations."""
        cross = self.covariance[stations]
        gain = np.linalg.solve(cross[:, stations] + other.covariance, cross).T
        return Estimate(self.mean + gain @ (other.mean - self.mean[stations]), self.covariance - gain @ cross)


class TrackEstimator:
    """The state is the centre line's y and z at stations along x. The cant follows the newest measurement."""

    def __init__(self, gauge_m: float) -> None:
        self._gauge_m = gauge_m
        self._state: tuple[Estimate, Estimate] | None = None
        self._roll, self._score, self._unmeasured_s, self._end_m = np.zeros(0), 1.0, 0.0, 0.0

    def update(self, step: Step, found: Track | None, points: np.ndarray) -> Track | None:
        """The ego track, given the one that the network `found` in these points (N, 4)."""
        state = self._carried(step)
        measured = found and self._measure(found)
        self._unmeasured_s = 0.0 if measured else self._unmeasured_s + step.elapsed_s
        if measured:
            state = _fused(state, measured) if state else measured
        self._state = state if self._unmeasured_s < _LONGEST_COAST_S else None
        if self._state is None:
            return None
        lateral, height = self._state
        x = _stations(len(lateral.mean))
        roll = np.interp(x, _stations(len(self._roll)), self._roll)
        height = _lowered_onto_bed(
            height, lowest_returns(points, STATION_M, lateral.mean, height.mean, roll, SLEEPER_HALF_LENGTH_M)
        )
        centre, sigma = np.column_stack([x, lateral.mean, height.mean]), np.c_[lateral.sigma, height.sigma]
        if measured and len(measured[0].mean) == len(
            x
        ):  # It ends with the measurement, between two stations.
            centre[-1] += (centre[-1] - centre[-2]) * (self._end_m - x[-1]) / STATION_M
        return Track.from_centre(centre, roll, self._gauge_m, ego=True, score=self._score, sigma_m=sigma)

    def _measure(self, track: Track) -> tuple[Estimate, Estimate] | None:
        """A track at the stations, as far as it leads away from the train and is located."""
        sigma = np.zeros((len(track.left), 2)) if track.sigma_m is None else track.sigma_m
        steps = np.diff(track.centre, axis=0)
        onward = np.logical_and.accumulate(np.r_[True, steps[:, 0] > 0.3 * np.linalg.norm(steps, axis=1)])
        # A vague stretch within the track, as at a frog, widens the doubts there but does not end it.
        end = np.flatnonzero(onward & (sigma.max(axis=1) <= MAX_SIGMA_M)).max(initial=0) + 1
        roll = np.arcsin((track.left - track.right)[:, 2] / (self._gauge_m + RAIL_HEAD_WIDTH_M))
        known = np.column_stack([track.centre, sigma, roll])[:end]
        self._end_m = min(known[-1, 0], MAX_LENGTH_M)
        x = _stations(math.ceil(self._end_m / STATION_M - 0.01) + 1)
        if len(x) < 2 or end < 2:
            return None
        y, z, sigma_y, sigma_z, self._roll = (_extended(x, known[:, 0], values) for values in known.T[1:])
        self._score = track.score
        return Estimate.measured(y, sigma_y), Estimate.measured(z, sigma_z)

    def _carried(self, step: Step) -> tuple[Estimate, Estimate] | None:
        """The state in the new train frame. The train keeps to its track, so the distance run says it all."""
        if self._state is None or step.run_m is None or step.elapsed_s > _LONGEST_COAST_S:
            return None
        lateral, height = self._state
        before = np.column_stack([_stations(len(lateral.mean)), lateral.mean, height.mean])
        moved = transform(np.linalg.inv(_along(before, step.run_m)), before)
        located = np.flatnonzero(np.maximum(lateral.sigma, height.sigma) <= MAX_SIGMA_M).max(initial=0)
        x = _stations(int(moved[located, 0] / STATION_M) + 1)
        if len(x) < 2 or (np.diff(moved[:, 0]) <= 0).any():
            return None
        nearest = np.rint(np.interp(x, moved[:, 0], np.arange(len(moved)))).astype(int)
        # Rounding to the nearest station repeats some, so each also gets a little error of its own.
        sway = _SWAY_M**2 * (1 + np.eye(len(x)) / 4) + np.outer(x, x) * _SWAY_RAD**2
        fading = np.exp(step.elapsed_s / _MEMORY_S)
        lateral, height = (
            Estimate(_extended(x, moved[:, 0], values), old.covariance[nearest][:, nearest] * fading + sway)
            for old, values in zip(self._state, moved.T[1:], strict=True)
        )
        return lateral, height


def near_curvature(track: Track) -> float:
    """In 1/m to the left, over the first stretch ahead."""
    x, y, _ = track.centre[: int(_CORRELATION_M / STATION_M)].T
    return 2 * float(np.polyfit(x, y, 2)[0]) if len(x) > 5 else 0.0


def _stations(count: int) -> np.ndarray:
    return STATION_M * np.arange(count)


def _extended(x: np.ndarray, known_x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate, and run straight on past both ends."""
    first, last = ((values[b] - values[a]) / (known_x[b] - known_x[a]) for a, b in ((0, 1), (-2, -1)))
    return (
        np.interp(x, known_x, values)
        + first * (x - known_x[0]).clip(max=0)
        + last * (x - known_x[-1]).clip(0)
    )


def _along(centre: np.ndarray, run_m: float) -> np.ndarray:
    """The pose (4, 4) of a train that has run on along a centre line, and sits on it as it did before."""
    chord_m = 8 * STATION_M

    def pose(start_m: float) -> np.ndarray:
        x = np.array([start_m, start_m + chord_m])
        first, second = np.column_stack([_extended(x, centre[:, 0], values) for values in centre.T])
        forward = (second - first) / np.linalg.norm(second - first)
        left = np.array([-forward[1], forward[0], 0]) / np.hypot(forward[0], forward[1])
        return np.vstack([np.column_stack([forward, left, np.cross(forward, left), first]), (0, 0, 0, 1)])

    return pose(run_m) @ np.linalg.inv(pose(0))


def _fused(
    prior: tuple[Estimate, Estimate], measured: tuple[Estimate, Estimate]
) -> tuple[Estimate, Estimate]:
    """Where the two disagree, as at a switch, the new one holds, with errors that take in the old one.

    So a track that something has lifted, or that has jumped aside, clears nothing that stood on the old one.
    """
    shared = min(len(prior[0].mean), len(measured[0].mean))
    changes = [new.mean[:shared] - old.mean[:shared] for old, new in zip(prior, measured, strict=True)]
    gates = [
        SURE_SIGMAS * np.hypot(new.sigma[:shared], old.sigma[:shared])
        for old, new in zip(prior, measured, strict=True)
    ]
    if (np.abs(changes) <= gates).all():
        return _fuse(prior[0], measured[0], shared), _fuse(prior[1], measured[1], shared)
    lateral, height = (new.sigma for new in measured)
    lateral[:shared] = np.maximum(lateral[:shared], abs(changes[0]) / EDGE_SIGMAS)
    height[:shared] = np.maximum(height[:shared], changes[1] / DOUBT_SIGMAS)
    return measured[0].with_sigma(lateral), measured[1].with_sigma(height)


def _fuse(old: Estimate, new: Estimate, shared: int) -> Estimate:
    longer, shorter = (old, new) if len(old.mean) > len(new.mean) else (new, old)
    fused = longer.updated(np.arange(shared), shorter)
    # Successive frames repeat the network's errors, so the two are never surer than the better of them.
    sigma = longer.sigma
    sigma[:shared] = np.minimum(sigma[:shared], shorter.sigma)
    return fused.with_sigma(sigma)


def _lowered_onto_bed(height: Estimate, lowest: np.ndarray) -> Estimate:
    """A return shows that the bed is no higher than itself. It may lie on an object, so it never lifts."""
    depth, noise = depth_below_bed(lowest, STATION_M)
    stations = np.flatnonzero((depth > 2 * noise) & (depth < 2 * SURE_SIGMAS * np.hypot(height.sigma, noise)))
    if not len(stations):
        return height
    bed = Estimate(height.mean[stations] - depth[stations], np.diag(noise[stations] ** 2))
    return Estimate(np.minimum(height.updated(stations, bed).mean, height.mean), height.covariance)
