"""A first, rough mount from one scan: level it on the ground, then look for two ridges a gauge apart."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numba import njit
from scipy.ndimage import maximum_filter1d, uniform_filter
from scipy.spatial.transform import Rotation

from rail_bev_ros.geometry.frames import make_pose, transform

REACH_M = 40.0
MAX_TILT_RAD = np.radians(40)
_HALF_WIDTH_M, _BIN_M, _CHUNK_M = 8.0, 0.05, 2.5
_BINS, _CHUNKS = round(2 * _HALF_WIDTH_M / _BIN_M), round(2 * REACH_M / _CHUNK_M) + 1
_YAWS = np.radians(np.arange(-90, 90, 0.25))
_FEWEST_CHUNKS = 3


def rough_mounts(xyz: np.ndarray, guess: np.ndarray, spacing_m: float) -> Iterator[np.ndarray]:
    """Poses (4, 4) that put a pair of ridges in a scan (N, 3) under the train, the likeliest first.

    The guess settles what a scan cannot: x, which way is forward, and which of several tracks is ours.
    """
    # If no ground lies below the sensor, it may be mounted upside down.
    for up, height in chain(_ground_planes(xyz, guess[2, :3]), _ground_planes(xyz, -guess[2, :3])):
        ahead = guess[0, :3] - up * (guess[0, :3] @ up)
        ahead /= np.linalg.norm(ahead)
        level = make_pose((0, 0, height), Rotation.from_matrix([ahead, np.cross(up, ahead), up]))
        low = transform(level, xyz)
        low = np.ascontiguousarray(low[np.abs(low[:, 2]) < 1.2])
        ridges, tops = _ridges(low[:: len(low) // 60_000 + 1], _YAWS)
        wide, apart = maximum_filter1d(ridges, 3), round(spacing_m / _BIN_M)
        # The weaker rail decides, so that a kerb or a cable trough alone scores nothing.
        pairs = np.minimum(wide[:, :-apart], wide[:, apart:]) + 0.1 * (ridges[:, :-apart] + ridges[:, apart:])
        lateral = (np.arange(pairs.shape[1]) + (apart + 1) / 2) * _BIN_M - _HALF_WIDTH_M
        away = np.abs(lateral + guess[1, 3])
        # Plants make ridges at every heading, so a pair counts by how far it stands out from its own place.
        lead = (pairs - uniform_filter(pairs, (41, 21))).max(axis=1)
        pairs[np.abs(_YAWS - _YAWS[lead.argmax()]) > np.radians(10)] = 0
        best = max(pairs.max(), 1e-9)
        for _ in range(3):
            strong = pairs.max(axis=0) >= np.maximum(np.where(away < 1.2, 0.3, 0.5) * best, _FEWEST_CHUNKS)
            if not strong.any():
                break
            ours = np.abs(lateral - lateral[np.where(strong, away, np.inf).argmin()]) < 1.0
            yaw, right = np.unravel_index((pairs * ours).argmax(), pairs.shape)
            rails = [rail + ridges[yaw, rail : rail + 2].argmax() for rail in (right, right + apart)]
            top = tops[yaw, rails].sum() / max(ridges[yaw, rails].sum(), 1)
            turn = Rotation.from_euler("z", -_YAWS[yaw])
            yield make_pose((guess[0, 3], -float(lateral[right]), -top), turn) @ level
            pairs[:, np.abs(lateral - lateral[right]) < 0.3] = 0


def _ground_planes(xyz: np.ndarray, guessed_up: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """The largest planes that could be ground: each one's upward normal, and the sensor's height over it."""
    near = xyz[np.linalg.norm(xyz, axis=1) < 30]
    cells = np.floor(near / 0.4).astype(np.int64) @ (1, 1 << 20, 1 << 40)
    rest = near[np.unique(cells, return_index=True)[1]]
    rng = np.random.default_rng(0)
    for _ in range(3):
        if len(rest) < 50:
            return
        a, b, c = rest[rng.integers(len(rest), size=(3, 1500))]
        normals = np.cross(b - a, c - a)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
        heights = -(normals * a).sum(axis=1)
        normals, heights = normals * np.sign(heights)[:, None], np.abs(heights)
        possible = (normals @ guessed_up > np.cos(MAX_TILT_RAD)) & (heights > 0.3) & (heights < 7)
        if not possible.any():
            continue
        normals, heights = normals[possible], heights[possible]
        # Near ground counts for more: fields and banks are wider than the track, but farther away.
        weights = 1 / (25 + (rest**2).sum(axis=1))
        best = (weights @ (np.abs(rest @ normals.T + heights) < 0.08)).argmax()
        on = np.abs(rest @ normals[best] + heights[best]) < 0.12
        middle = rest[on].mean(axis=0)
        up = np.linalg.svd(rest[on] - middle, full_matrices=False)[2][-1]
        up *= np.sign(up @ normals[best])
        yield up, float(-middle @ up)
        rest = rest[~on]


@njit(cache=True)
def _ridges(xyz: np.ndarray, yaws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By heading and lateral bin: in how many stretches it stands a rail's height over both of its flanks,
    and the sum of its heights there. Stretches are long, since a ring meets a rail well before the bed.
    """
    ridges, tops = np.zeros((len(yaws), _BINS)), np.zeros((len(yaws), _BINS))
    highest = np.empty((_CHUNKS, _BINS))
    for h in range(len(yaws)):
        cos, sin = np.cos(yaws[h]), np.sin(yaws[h])
        highest[:] = -np.inf
        for n in range(len(xyz)):
            along, lateral = xyz[n, 0] * cos + xyz[n, 1] * sin, xyz[n, 1] * cos - xyz[n, 0] * sin
            if abs(lateral) < _HALF_WIDTH_M - _BIN_M and abs(along) < REACH_M:
                chunk, at = int((along + REACH_M) / _CHUNK_M), int((lateral + _HALF_WIDTH_M) / _BIN_M)
                highest[chunk, at] = max(highest[chunk, at], xyz[n, 2])
        for row in highest:
            for at in range(10, _BINS - 10):
                if row[at] > -np.inf and 0.05 < row[at] - max(_flank(row, at, -1), _flank(row, at, 1)) < 0.3:
                    ridges[h, at] += 1
                    tops[h, at] += row[at]
    return ridges, tops


@njit(cache=True)
def _flank(row: np.ndarray, at: int, side: int) -> float:
    """The mean height beside a bin, reaching past the shadow of a rail that is seen from one side."""
    total, count = 0.0, 0
    for step in range(3, 11):
        if row[at + side * step] > -np.inf:
            total, count = total + row[at + side * step], count + 1
    return total / count if count else np.inf
