"""Follows objects from frame to frame: a Kalman filter of each one's place and velocity over the ground."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from rail_bev_ros.motion.odometer import Step
from rail_bev_ros.onboard.confidence import DOUBT_SIGMAS, FALSE_ALARM_RATE
from rail_bev_ros.onboard.objects.sightings import Sighting, Zone
from rail_bev_ros.onboard.results import UNCLASSIFIED

_GATE = -2 * math.log(FALSE_ALARM_RATE)  # Squared Mahalanobis distance.
_OTHER_LABEL = 4.0  # Added to the cost of a pair.
_ACCELERATION_MPS2 = 1.0
_SWAY_RAD = 0.002  # Of the train's heading in each frame, which moves far things sideways.
# What a new object's speed may be: along x, across, and along x where the train's own is unknown.
_SPEED_MPS, _CROSSING_MPS, _RELATIVE_MPS = 8.0, 2.0, 15.0
_SETTLED, _ON_COURSE = 2, 4  # Sightings. Two or three of different things can line up by chance.
_SLOWEST_MPS = 0.2
# `place`, `velocity` and their variances and covariance are each along x and y of the train frame.
_FOLLOWED = np.dtype(
    [("id", int), ("label", "U12"), ("unseen_s", float), ("sightings", int), ("in_gauge_frames", int)]
    + [(name, float, 2) for name in ("place", "velocity", "place_var", "cross_var", "velocity_var")]
)


class Tracker:
    def __init__(self, memory_s: float) -> None:
        self._memory_s = memory_s
        self._followed, self._next_id = np.zeros(0, _FOLLOWED), 1
        self._speed_mps, self._speed_known = 0.0, False

    def advance(self, step: Step) -> None:
        """Move every object into the new train frame. A jump in time, either way, forgets them all."""
        followed, elapsed = self._followed, step.elapsed_s
        followed = followed[(followed["unseen_s"] + elapsed <= self._memory_s) & step.follows]
        if step.speed_mps is not None:
            # Velocities that were measured against a guess of the train's speed now learn the true one.
            followed["velocity"][followed["sightings"] > 1, 0] += (step.speed_mps - self._speed_mps) * (
                not self._speed_known
            )
            self._speed_mps = step.speed_mps
        self._followed, self._speed_known = followed, step.speed_mps is not None
        if not len(followed):
            return
        cos, sin, kick = math.cos(step.turn_rad), math.sin(step.turn_rad), (_ACCELERATION_MPS2 * elapsed) ** 2
        turn, run = np.array([[cos, -sin], [sin, cos]]), self._speed_mps * elapsed
        moved = followed["place"] + elapsed * followed["velocity"] - (run, run * step.turn_rad / 2)
        followed["place"], followed["velocity"] = moved @ turn, followed["velocity"] @ turn
        followed["place_var"] += elapsed * (
            2 * followed["cross_var"] + elapsed * (followed["velocity_var"] + kick / 4)
        )
        followed["place_var"][:, 1] += (_SWAY_RAD * followed["place"][:, 0]) ** 2 * min(10 * elapsed, 1)
        followed["cross_var"] += elapsed * (followed["velocity_var"] + kick / 2)
        followed["velocity_var"] += kick
        followed["unseen_s"] += elapsed

    def expects(self, sightings: Sequence[Sighting]) -> list[Sighting]:
        """Those that continue an object that has been seen before."""
        settled = self._followed[self._followed["sightings"] >= _SETTLED]
        return [sightings[row] for row in _associate(settled, sightings)[0]]

    def update(self, sightings: Sequence[Sighting]) -> None:
        """Give each sighting its id and its motion."""
        if not sightings:
            return
        rows, partners = _associate(self._followed, sightings)
        place, noise = _measured(sightings)
        state = np.zeros(len(sightings), _FOLLOWED)
        state["place"], state["place_var"] = place, noise
        state["velocity_var"] = np.square([_SPEED_MPS if self._speed_known else _RELATIVE_MPS, _CROSSING_MPS])
        state[rows] = _corrected(self._followed[partners], place[rows], noise[rows])
        new = state["id"] == 0
        state["id"][new], self._next_id = self._next_id + np.arange(new.sum()), self._next_id + int(new.sum())
        state["label"], state["unseen_s"] = [each.label for each in sightings], 0.0
        state["sightings"] += 1
        state["in_gauge_frames"] += 1
        state["in_gauge_frames"] *= [each.zone == Zone.IN_GAUGE for each in sightings]
        self._followed = np.concatenate([np.delete(self._followed, partners), state])
        self._describe(sightings, state)

    def _describe(self, sightings: Sequence[Sighting], state: np.ndarray) -> None:
        ground, sigma = state["velocity"], np.sqrt(state["velocity_var"])
        seen_twice = state["sightings"] > 1
        relative = (ground - (self._speed_mps, 0)) * (seen_twice | self._speed_known)[:, None]
        closing = -(relative * state["place"]).sum(axis=1) / np.hypot(*state["place"].T).clip(1e-3)
        closing *= closing > np.maximum(sigma[:, 0] * seen_twice, _SLOWEST_MPS)
        heading, lateral = np.array([(each.heading, each.lateral_m or 0.0) for each in sightings]).T
        inward = (ground[:, 0] * np.sin(heading) - ground[:, 1] * np.cos(heading)) * np.sign(lateral)
        across_sigma = np.hypot(sigma[:, 0] * np.sin(heading), sigma[:, 1] * np.cos(heading))
        inward *= (inward > DOUBT_SIGMAS * across_sigma) & np.isin(state["label"], ("pedestrian", "car"))
        inward *= state["sightings"] >= _ON_COURSE
        columns = state["id"], state["in_gauge_frames"], relative, closing, inward
        for each, *values in zip(sightings, *(column.tolist() for column in columns), strict=True):
            each.id, each.in_gauge_frames, each.velocity, each.closing_mps, each.inward_mps = values


def _measured(sightings: Sequence[Sighting]) -> tuple[np.ndarray, np.ndarray]:
    """Each centre (B, 2) and its variances (B, 2). It wanders more on a large or distant object."""
    table = np.array([(*each.center[:2], max(each.size[:2])) for each in sightings]).reshape(-1, 3)
    noise = (0.08 + 0.06 * table[:, 2:] + 0.0008 * abs(table[:, :1])) ** 2
    return table[:, :2], np.tile(noise, 2)


def _associate(followed: np.ndarray, sightings: Sequence[Sighting]) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the sightings that continue an object, and those objects' rows."""
    place, noise = _measured(sightings)
    # Few pairs are near each other sideways, so a crowd costs little more than its size.
    apart = np.subtract.outer(place[:, 1], followed["place"][:, 1]) ** 2
    rows, partners = np.nonzero(apart < _GATE * np.add.outer(noise[:, 1], followed["place_var"][:, 1]))
    spread = followed["place_var"][partners] + noise[rows]
    distance = ((place[rows] - followed["place"][partners]) ** 2 / spread).sum(axis=1)
    rows, partners, spread, distance = (
        values[distance < _GATE] for values in (rows, partners, spread, distance)
    )
    labels, known = np.array([each.label for each in sightings], str)[rows], followed["label"][partners]
    differ = (labels != known) & (labels != UNCLASSIFIED) & (known != UNCLASSIFIED)
    cost = np.zeros(apart.shape)
    cost[rows, partners] = distance + np.log(spread.prod(axis=1)) + _OTHER_LABEL * differ - 4 * _GATE
    rows, partners = linear_sum_assignment(cost)
    return rows[paired := cost[rows, partners] < 0], partners[paired]


def _corrected(followed: np.ndarray, place: np.ndarray, noise: np.ndarray) -> np.ndarray:
    error, total = place - followed["place"], followed["place_var"] + noise
    followed["place"] += error * followed["place_var"] / total
    followed["velocity"] += error * followed["cross_var"] / total
    followed["velocity_var"] -= followed["cross_var"] ** 2 / total
    followed["cross_var"] *= noise / total
    followed["place_var"] *= noise / total
    return followed
