"""A calibrated camera."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from rail_bev_ros.geometry.frames import transform


@dataclass(frozen=True, eq=False)
class Camera:
    """`intrinsics` is K (3, 3); `pose` (4, 4) is the optical frame in the train frame.

    `distortion` is in OpenCV's order, and empty for a rectified image.
    """

    width: int
    height: int
    intrinsics: np.ndarray
    pose: np.ndarray
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(0))
    fisheye: bool = False

    @property
    def projection(self) -> np.ndarray:
        """The (3, 4) matrix from the train frame to the pixels of a lens with no distortion."""
        return self.intrinsics @ np.linalg.inv(self.pose)[:3]

    def project(self, xyz: np.ndarray) -> np.ndarray:
        """Pixels (N, 2) of train-frame points (N, 3); NaN for those behind the camera."""
        optical = transform(np.linalg.inv(self.pose), np.asarray(xyz, np.float64))
        pixels = np.full((len(optical), 2), np.nan)
        ahead = optical[:, 2] > 1e-3
        if ahead.any():
            pixels[ahead] = self.pixels_of_rays(optical[ahead, :2] / optical[ahead, 2:])
        return pixels

    def pixels_of_rays(self, rays: np.ndarray) -> np.ndarray:
        """Pixels (N, 2) of the optical-frame directions (x/z, y/z), through the lens."""
        if self.fisheye:
            return cv2.fisheye.distortPoints(rays[None], self.intrinsics, self.distortion)[0]
        points = np.column_stack([rays, np.ones(len(rays))])
        return cv2.projectPoints(points, np.zeros(3), np.zeros(3), self.intrinsics, self.distortion)[0][:, 0]
