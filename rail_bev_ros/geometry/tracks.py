"""A track as a pair of rails."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

STANDARD_GAUGE_M = 1.435
RAIL_HEAD_WIDTH_M = 0.072


@dataclass(frozen=True, eq=False)
class Track:
    """`left` and `right` (N, 3) follow the middle of each rail head, vertex for vertex, away from the train.

    `sigma_m` (N, 2) is the standard deviation of the centre line sideways and in height; None where exact.
    """

    left: np.ndarray
    right: np.ndarray
    ego: bool = False
    score: float = 1.0
    sigma_m: np.ndarray | None = None

    @classmethod
    def from_centre(
        cls,
        centre: np.ndarray,
        roll: np.ndarray | float = 0.0,
        gauge_m: float = STANDARD_GAUGE_M,
        *,
        ego: bool = False,
        score: float = 1.0,
        sigma_m: np.ndarray | None = None,
    ) -> "Track":
        """Lay rails beside a centre line (N, 3). A positive `roll` (radians) raises the left rail."""
        heading = np.gradient(centre[:, :2], axis=0)
        level = np.cos(roll) / np.hypot(heading[:, 0], heading[:, 1])
        rise = np.broadcast_to(np.sin(roll), len(centre))
        leftward = np.column_stack([-heading[:, 1] * level, heading[:, 0] * level, rise])
        half = leftward * (gauge_m + RAIL_HEAD_WIDTH_M) / 2
        return cls(centre + half, centre - half, ego, score, sigma_m)

    @cached_property
    def centre(self) -> np.ndarray:
        return (self.left + self.right) / 2
