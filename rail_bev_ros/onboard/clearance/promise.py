"""The part of the profile that `clear` speaks for, and how deep a place lies in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rail_bev_ros.geometry.profiles import Profile
from rail_bev_ros.onboard.confidence import DOUBT_SIGMAS, EDGE_SIGMAS, SURE_SIGMAS
from rail_bev_ros.onboard.settings import ClearanceSettings
from rail_bev_ros.onboard.track.routes import Route

_WEEDS_BELOW_M = 0.05  # Weeds grow to within this of the promised height.
_CANT_LEVER = (
    0.2  # An error in cant moves the profile sideways: this many height deviations for each metre up.
)


@dataclass(frozen=True, eq=False)
class Promise:
    """Whatever is `height_m` above rail top and reaches `margin_m` into the profile; `low_height_m` if solid.

    The profile's floor rises towards its lower corners, where levers and signs stand, and the height with it.
    """

    profile: Profile
    height_m: float
    low_height_m: float
    margin_m: float

    @classmethod
    def of(cls, limits: ClearanceSettings) -> "Promise":
        low_height_m = min(limits.low_height_m, limits.min_height_m)
        return cls(limits.outline, limits.min_height_m, low_height_m, limits.edge_margin_m)

    @cached_property
    def floor_half_width_m(self) -> float:
        """To each side, at the promised height."""
        return float(self.half_width_m(np.array(self.height_m - 1e-3))) - self.margin_m

    def half_width_m(self, height: np.ndarray) -> np.ndarray:
        return np.interp(height, self.profile.corners[:, 1], self.profile.corners[:, 0])

    def rise_m(self, aside: np.ndarray) -> np.ndarray:
        """How much higher than in the middle the profile's floor is, so far from the centre line."""
        corners = self.profile.corners
        heights = np.linspace(corners[0, 1], max(self.height_m - 1e-3, corners[0, 1]), 16)
        widths, first = np.unique(np.maximum.accumulate(self.half_width_m(heights)), return_index=True)
        return np.interp(aside, widths, heights[first] - corners[0, 1])

    def judge(
        self, coordinates: np.ndarray, hidden_m: np.ndarray, route: Route
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which returns (N, 3) may break the promise, given the track's error; and which surely do.

        The thing under each may be `hidden_m` (N,) higher, between this beam and the next.
        """
        along, lateral, height = coordinates.T
        metre = along.astype(int)
        up = route.sigma[metre, 1]
        across = route.sigma[metre, 0] + _CANT_LEVER * up * np.maximum(height - 1, 0)
        aside = abs(lateral) - route.overthrow[metre]
        side = self.half_width_m(np.maximum(height, self.height_m + 1e-3)) - aside
        roof, rise = self.profile.height_m - height, self.rise_m(aside)
        floor = height - rise - self.height_m
        floor_sigma = np.hypot(up, (self.rise_m(aside + across) - self.rise_m(aside - across)) / 2)
        may = (
            (side + EDGE_SIGMAS * across > self.margin_m)
            & (roof + DOUBT_SIGMAS * up > self.margin_m)
            & (floor + np.hypot(DOUBT_SIGMAS * floor_sigma, hidden_m) > 0)
        )
        sure = (
            (side > np.maximum(SURE_SIGMAS * across, self.margin_m))
            & (roof > np.maximum(SURE_SIGMAS * up, self.margin_m))
            & (floor > np.maximum(SURE_SIGMAS * floor_sigma - _WEEDS_BELOW_M, 0))
        )
        return may, sure
