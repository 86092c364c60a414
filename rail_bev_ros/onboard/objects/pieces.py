"""Makes one object of a thing across the track, which the beams and the network both cut into pieces."""

from collections.abc import Mapping, Sequence

import numpy as np

from rail_bev_ros.geometry.frames import pose_from_xyz_rpy
from rail_bev_ros.onboard.objects.sightings import Sighting, Zone
from rail_bev_ros.onboard.results import UNCLASSIFIED

_SHAPELESS = ("obstacle", UNCLASSIFIED)
_SAME_PLACE_M = 1.0


def join_pieces(objects: Sequence[Sighting], inside: Mapping[Sighting, list[Sighting]]) -> list[Sighting]:
    """Shapeless things that block at one place become one, which also holds the clusters `inside` them."""
    pieces = [each for each in objects if each.label in _SHAPELESS and each.zone <= Zone.IN_DOUBT]
    joined: set[Sighting] = set()
    for whole in pieces:
        if whole.zone == Zone.IN_GAUGE and whole not in joined:
            others = [p for p in pieces if p is not whole and p not in joined and _abreast(whole, p)]
            _grow(whole, others + [cluster for p in (whole, *others) for cluster in inside.get(p, ())])
            joined.update(others)
    return [each for each in objects if each not in joined]


def _abreast(one: Sighting, other: Sighting) -> bool:
    return one.on_branch == other.on_branch and abs(one.from_m - other.from_m) < _SAME_PLACE_M


def _grow(whole: Sighting, parts: Sequence[Sighting]) -> None:
    """To a box along the track around itself and the parts."""
    if not parts:
        return
    every, to_train = [whole, *parts], _turn(whole.heading)
    middles = np.subtract([each.center for each in every], whole.center) @ to_train
    halves = np.array([abs(_turn(each.yaw - whole.heading)) @ each.size for each in every]) / 2
    low, high = (middles - halves).min(axis=0), (middles + halves).max(axis=0)
    shift = (low + high) / 2
    whole.center, whole.size = tuple((whole.center + to_train @ shift).tolist()), tuple((high - low).tolist())
    whole.along_m, whole.lateral_m = np.add((whole.along_m or 0, whole.lateral_m or 0), shift[:2]).tolist()
    whole.yaw = whole.heading
    whole.from_m = min(each.from_m for each in every if each.zone <= Zone.IN_DOUBT)


def _turn(angle: float) -> np.ndarray:
    return pose_from_xyz_rpy([0, 0, 0, 0, 0, angle])[:3, :3]
