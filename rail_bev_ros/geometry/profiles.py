"""Clearance profiles: the cross-section that must be free for a train to pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from rail_bev_ros.errors import InputError


@dataclass(frozen=True, eq=False)
class Profile:
    """`corners` (K, 2) are half-widths and heights above rail top in metres, from the bottom up."""

    name: str
    corners: np.ndarray

    @cached_property
    def half_width_m(self) -> float:
        return float(self.corners[:, 0].max())

    @cached_property
    def height_m(self) -> float:
        return float(self.corners[-1, 1])

    @property
    def polygon(self) -> np.ndarray:
        """The whole outline (2K, 2) as lateral offset and height: up the left side and down the right."""
        return np.vstack([self.corners, self.corners[::-1] * [-1, 1]])

    def depth(self, lateral: np.ndarray, height: np.ndarray) -> np.ndarray:
        """How far points (N,) reach in from the side or the roof, whichever is less. Negative outside."""
        lateral, height = np.asarray(lateral, np.float64), np.asarray(height, np.float64)
        return _depths(self.corners, lateral.ravel(), height.ravel()).reshape(lateral.shape)


@njit(cache=True)
def half_width_at(corners: np.ndarray, height: float) -> float:
    """The half-width at a height, held constant below the floor and above the roof."""
    if height <= corners[0, 1]:
        return corners[0, 0]
    for k in range(1, len(corners)):
        if height < corners[k, 1]:
            share = (height - corners[k - 1, 1]) / (corners[k, 1] - corners[k - 1, 1])
            return corners[k - 1, 0] + share * (corners[k, 0] - corners[k - 1, 0])
    return corners[-1, 0]


@njit(cache=True)
def _depths(corners: np.ndarray, lateral: np.ndarray, height: np.ndarray) -> np.ndarray:
    depths = np.empty(len(lateral))
    for i in range(len(lateral)):
        depths[i] = min(half_width_at(corners, height[i]) - abs(lateral[i]), corners[-1, 1] - height[i])
        if height[i] < corners[0, 1]:
            depths[i] = min(depths[i], height[i] - corners[0, 1])
    return depths


_LOWER_MM = [(1175, 100), (1250, 130), (1520, 400), (1620, 400), (1620, 1170), (1645, 1170)]
G2 = Profile("G2", np.array([*_LOWER_MM, (1645, 3530), (1470, 3835), (785, 4680)]) / 1000)
GC = Profile("GC", np.array([*_LOWER_MM, (1645, 3550), (1540, 4700)]) / 1000)
PROFILES = {profile.name: profile for profile in (G2, GC)}


def choose_profile(name: str = "G2", custom: Sequence[float] = ()) -> Profile:
    """A standard profile, or with the name `custom` one made of half-width and height pairs in metres."""
    if name.lower() != "custom":
        if name.upper() not in PROFILES:
            raise InputError(f"profile {name!r}: expected {', '.join(PROFILES)} or custom")
        if len(custom):
            raise InputError(f"profile {name!r}: a custom profile is given too; set the profile to custom")
        return PROFILES[name.upper()]
    if len(custom) < 4 or len(custom) % 2:
        raise InputError("custom profile: expected two or more pairs of half-width and height")
    corners = np.array(custom, np.float64).reshape(-1, 2)
    if not ((corners >= 0) & (corners <= [3, 8])).all() or corners[:, 0].max() < 0.6:
        raise InputError("custom profile: expected metres, 0.6 to 3 in half-width and up to 8 in height")
    if (np.diff(corners[:, 1]) < 0).any() or corners[-1, 1] <= corners[0, 1]:
        raise InputError("custom profile: the heights must rise from the first pair to the last")
    return Profile("custom", corners)
