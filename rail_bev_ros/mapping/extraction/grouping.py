"""Grouping points, by voxel or by nearness."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree


def voxels(xyz: np.ndarray, size_m: float | tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The first point (V,) in each occupied voxel, and each point's voxel (N,). Points may be 2D."""
    if not len(xyz):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    cells = np.floor(xyz / size_m).astype(np.int64)
    cells -= cells.min(axis=0)
    keys = np.ravel_multi_index(tuple(cells.T), tuple(cells.max(axis=0) + 1))
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first, inverse


def voxel_means(xyz: np.ndarray, size_m: float | tuple[float, ...]) -> np.ndarray:
    voxel = voxels(xyz, size_m)[1]
    return np.column_stack([np.bincount(voxel, column) / np.bincount(voxel) for column in xyz.T])


def clusters(points: np.ndarray, reach_m: float) -> list[np.ndarray]:
    """The indices of each group of points that steps of at most `reach_m` connect."""
    if not len(points):
        return []
    pairs = cKDTree(points).query_pairs(reach_m, output_type="ndarray")
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(points),) * 2)
    group = connected_components(graph, directed=False)[1]
    return np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])
