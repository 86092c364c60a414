"""A thinned, coloured cloud to look at."""

from dataclasses import dataclass

import numpy as np

from rail_bev_ros.geometry.classes import CLASS_COLOURS
from rail_bev_ros.mapping.tiling.survey import Survey

PREVIEW_POINTS = 500_000


@dataclass(frozen=True, eq=False)
class Preview:
    """`xyz` (N, 3) is float32 metres about `origin` (3,), and `labels` (N,) the points' classes."""

    origin: np.ndarray
    xyz: np.ndarray
    labels: np.ndarray

    @property
    def colours(self) -> np.ndarray:
        """(N, 3) uint8 RGB."""
        return CLASS_COLOURS[self.labels]


def preview_of(survey: Survey) -> Preview:
    # An odd stride does not lock onto one laser of a spinning sensor.
    tiles = list(survey.tiles(stride=-(-survey.count // PREVIEW_POINTS) | 1))
    xyz = [np.empty((0, 3), np.float32), *(xyz + centre.astype(np.float32) for centre, xyz, _ in tiles)]
    labels = [np.empty(0, np.uint8), *(classes for _, _, classes in tiles)]
    return Preview(survey.origin, np.concatenate(xyz), np.concatenate(labels))
