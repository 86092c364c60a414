"""Thinning labelled points (N, 4) in the ways that surveyors do. Voxel grids are shifted at random."""

import numpy as np

from rail_bev_ros.dla.settings import UNLABELLED
from rail_bev_ros.geometry.classes import RailClass


def _sorted_voxels(
    points: np.ndarray, size_m: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """An order (N,) that puts each voxel's points together, and where (V + 1,) in it the voxels start."""
    keys = np.zeros(len(points), np.int64)
    for axis in range(3):
        keys = keys << 21 | np.floor(points[:, axis] / size_m + rng.random()).astype(np.int64) & (2**21 - 1)
    order = np.argsort(keys)
    return order, np.r_[0, np.flatnonzero(np.diff(keys[order])) + 1, len(keys)]


def voxel_picks(
    points: np.ndarray, labels: np.ndarray, size_m: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A random point of each voxel."""
    order, starts = _sorted_voxels(points, size_m, rng)
    chosen = order[rng.integers(starts[:-1], starts[1:])]
    return points[chosen], labels[chosen]


def voxel_means(
    points: np.ndarray, labels: np.ndarray, size_m: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's centroid, as PCL and Open3D thin, with its commonest label."""
    order, starts = _sorted_voxels(points, size_m, rng)
    sizes = np.diff(starts)
    means = np.add.reduceat(points[order].astype(np.float64), starts[:-1]) / sizes[:, None]
    kinds = np.flatnonzero(np.bincount(labels, minlength=UNLABELLED)).astype(np.uint8)
    votes = np.add.reduceat(labels[order, None] == kinds, starts[:-1], dtype=np.int32)
    return means.astype(np.float32), kinds[votes.argmax(1)]


def thin_ground(
    points: np.ndarray, labels: np.ndarray, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Keep a share of whatever lies near the ground, and everything above it."""
    x, y = ((points[:, :2] - points[:, :2].min(0)) / 1.5).astype(np.int64).T
    cell, ground = x * (y.max() + 1) + y, labels == RailClass.GROUND - 1
    count = np.bincount(cell, ground)[cell]
    height = points[:, 2] - np.bincount(cell, points[:, 2] * ground)[cell] / np.maximum(count, 1)
    kept = (count == 0) | (height > rng.uniform(0.4, 1)) | (rng.random(len(points)) < share)
    return points[kept], labels[kept]
