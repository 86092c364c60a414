"""Where the LiDAR was, for a cloud that comes already in the train frame.

Neighbours in a scan's order lie on almost the same ray. Where one hits something near and the next something
far, the line through both passes the sensor, and many such lines meet there.
"""

import numpy as np
from numba import njit, types

_LEAST_JUMP_M = 1.5
_FARTHEST_M = (
    40.0  # Of the nearer point: from farther out, the angle between two rays moves the line too far.
)
_MOST_LINES, _FEWEST_LINES = 400, 30
_MEETS_WITHIN_M = 0.15
_LEAST_SHARE = 0.3  # Of the lines. Those of a thinned or shuffled cloud meet nowhere.
_START = (0.0, 0.0, 2.0)
LOWEST_SENSOR_M = 0.25  # An origin below this is the train frame's own, and no sensor's.


def find_origin(xyz: np.ndarray) -> np.ndarray | None:
    """The sensor's place (3,), from points (N, 3 or more) in their stored order, if they show it."""
    lines = _jumps(np.asarray(xyz, np.float32))
    if len(lines) < _FEWEST_LINES:
        return None
    origin, misses = _meeting_point(lines[:: len(lines) // _MOST_LINES + 1].copy(), np.array(_START))
    return (
        origin if np.mean(misses < _MEETS_WITHIN_M) > _LEAST_SHARE and origin[2] > LOWEST_SENSOR_M else None
    )


@njit([(types.Array(types.float32, 2, "A", readonly=True, aligned=False),)], cache=True)
def _jumps(xyz: np.ndarray) -> np.ndarray:
    """A point and a unit direction (L, 6) for each long step between consecutive points."""
    lines, count = np.empty((len(xyz), 6)), 0
    for n in range(1, len(xyz)):
        x, y, z = xyz[n, 0], xyz[n, 1], xyz[n, 2]
        dx, dy, dz = x - xyz[n - 1, 0], y - xyz[n - 1, 1], z - xyz[n - 1, 2]
        squared = dx * dx + dy * dy + dz * dz
        if _LEAST_JUMP_M**2 < squared < np.inf:
            nearer = min(x * x + y * y, (x - dx) ** 2 + (y - dy) ** 2)
            if 0 < nearer < min(_FARTHEST_M**2, 16 * squared):
                length = np.sqrt(squared)
                lines[count], count = (x, y, z, dx / length, dy / length, dz / length), count + 1
    return lines[:count]


@njit("(float64[:, ::1], float64[::1])", cache=True)
def _meeting_point(lines: np.ndarray, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The point nearest to most lines, by reweighted least squares, and how far each line misses it."""
    misses = np.empty(len(lines))
    for step in range(16):
        scale = max(4 * 0.7**step, _MEETS_WITHIN_M / 3)
        normal, pull = 1e-9 * np.eye(3), np.zeros(3)
        for n, (x, y, z, a, b, c) in enumerate(lines):
            along = (x - point[0]) * a + (y - point[1]) * b + (z - point[2]) * c
            miss = (x - point[0] - along * a, y - point[1] - along * b, z - point[2] - along * c)
            misses[n] = np.sqrt(miss[0] ** 2 + miss[1] ** 2 + miss[2] ** 2)
            weight = 1 / (1 + (misses[n] / scale) ** 2) ** 2
            for i in range(3):
                pull[i] += weight * miss[i]
                for j in range(3):
                    normal[i, j] += weight * ((i == j) - lines[n, 3 + i] * lines[n, 3 + j])
        point = point + np.linalg.solve(normal, pull)
    return point, misses
