"""Notices a camera that has been turned, from how its image's edges line up with the LiDAR's depth edges."""

import math

import cv2
import numpy as np
from numba import njit

from rail_bev_ros.geometry.cameras import Camera

CHECK_EVERY = 10
AGREEING_CHECKS = 3
_COLUMNS = 96
_FAR_CELLS = 5  # With a right calibration, real and simulated frames peak within 3 cells.
_MOST_RIVAL = 0.8  # Of the best agreement, whose own size varies threefold between scenes.


class AlignmentWatch:
    """Checks one frame in ten, and every frame while the checks contradict its verdict.

    One scene can mislead, so it takes several checks in a row that find the same offset.
    """

    def __init__(self) -> None:
        self._fault, self._wait, self._streak, self._last = "", 0, 0, np.zeros(2)

    def fault(self, points: np.ndarray, image: np.ndarray, camera: Camera) -> str:
        self._wait -= 1
        if self._wait > 0 or camera.fisheye:
            return self._fault
        shift = misalignment(points, image, camera)
        if shift is None or shift.any() == bool(self._fault):
            self._wait, self._streak = CHECK_EVERY, 0
            return self._fault
        self._streak = self._streak + 1 if np.abs(shift - self._last).max() <= 2 else 1
        self._last = shift
        if self._streak >= AGREEING_CHECKS:
            degrees = math.degrees(
                math.atan(math.hypot(*shift) * camera.width / _COLUMNS / camera.intrinsics[0, 0])
            )
            wrong = f"its calibration is wrong: the image is about {degrees:.0f} degrees off the points"
            self._fault, self._streak = wrong if shift.any() else "", 0
        return self._fault


def misalignment(points: np.ndarray, image: np.ndarray, camera: Camera) -> np.ndarray | None:
    """The shift (2,) in cells at which the edges clearly agree best: zeros if in place, None if unclear."""
    rows = min(max(round(_COLUMNS * camera.height / camera.width), 12), 2 * _COLUMNS)
    scale = np.array([[_COLUMNS / camera.width], [rows / camera.height], [1]])
    nearness = _nearness(points, (scale * camera.projection).astype(np.float32), rows)
    nearness = np.where(nearness > 0, nearness, cv2.dilate(nearness, np.ones((3, 1))))  # Between the rings.
    depth_edges = _contrast(np.minimum(np.abs(cv2.Sobel(np.log(nearness + 1 / 150), -1, 1, 0)), 1.5))
    coarse = cv2.resize(image, (2 * _COLUMNS, 2 * rows), interpolation=cv2.INTER_NEAREST)
    coarse = cv2.resize(coarse, (_COLUMNS, rows), interpolation=cv2.INTER_AREA).astype(np.float32)
    image_edges = _contrast(
        np.sqrt(np.abs(cv2.Sobel(np.log(coarse + 10), -1, 1, 0)) @ np.ones(3, np.float32))
    )

    down, across = rows // 4, _COLUMNS // 3
    padded = cv2.copyMakeBorder(image_edges, down, down, across, across, cv2.BORDER_CONSTANT)
    agreement = cv2.matchTemplate(padded, depth_edges, cv2.TM_CCORR)
    _, best, _, (column, row) = cv2.minMaxLoc(agreement)
    shift = np.array([column - across, row - down])
    rivals = agreement[:, np.abs(np.arange(agreement.shape[1]) - column) > 3]
    if rivals.max() >= _MOST_RIVAL * best:
        return None
    if np.abs(shift).max() < _FAR_CELLS:
        return np.zeros(2)
    return shift if agreement[down - 2 : down + 3, across - 2 : across + 3].max() < 0.5 * best else None


def _contrast(edges: np.ndarray) -> np.ndarray:
    """Edges less their surroundings, at unit length, so that foliage does not match foliage anywhere."""
    edges = edges - cv2.blur(edges, (9, 9))
    return edges / np.float32(np.linalg.norm(edges) + 1e-6)


@njit(cache=True, fastmath={"contract"}, error_model="numpy")
def _nearness(points: np.ndarray, projection: np.ndarray, rows: int) -> np.ndarray:
    """The inverse depth of the nearest point in each cell (rows, _COLUMNS) of the image; 0 where none is."""
    nearness, p = np.zeros((rows, _COLUMNS), np.float32), projection
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        depth = p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3]
        u = p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3]
        if depth > 2 and 0 <= u < (_COLUMNS - 0.01) * depth:
            v = (p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3]) / depth
            if 0 <= v < rows:
                nearness[int(v), int(u / depth)] = max(nearness[int(v), int(u / depth)], 1 / depth)
    return nearness
