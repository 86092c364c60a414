"""Masts: upright columns among the points labelled pole, which also hold cantilevers and portal beams."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import cKDTree

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.mapping.evidence import clusters, voxels
from rail_bev_ros.mapping.features import MappedTrack, Mast
from rail_bev_ros.mapping.survey import Survey

COLUMN_RADIUS_M = 0.4
LAYER_M = 0.5
MIN_LAYERS = 6  # the two tubes of a cantilever fill no more than four
MIN_HEIGHT_M = 4.5
DISTANCE_M = (1.7, 20.0)  # from the nearest track: nothing stands nearer, and what is further is not its mast


def find_masts(survey: Survey, poles: np.ndarray, tracks: list[MappedTrack]) -> list[Mast]:
    if not tracks:
        return []
    centres = np.concatenate([track.centre for track in tracks])
    forward = np.concatenate([np.gradient(track.centre[:, :2], axis=0) for track in tracks])
    forward /= np.linalg.norm(forward, axis=1, keepdims=True)
    numbers = np.repeat(np.arange(len(tracks)), [len(track.left) for track in tracks])
    along = np.concatenate([track.chainage_m for track in tracks])
    tree, masts = cKDTree(centres[:, :2]), []
    for column in _columns(poles):
        # Cantilevers join the upper part, and would pull the axis towards the track.
        lower = column[column[:, 2] <= np.median(column[:, 2]), :2]
        axis = np.quantile(lower, [0.05, 0.95], axis=0).mean(axis=0)
        distance, nearest = tree.query(axis)
        ahead = float(np.clip((axis - centres[nearest, :2]) @ forward[nearest], -0.5, 0.5))
        distance = np.sqrt(max(distance**2 - ahead**2, 0.0))
        if DISTANCE_M[0] < distance < DISTANCE_M[1] and (span := _foot_and_top(survey, axis, column)):
            foot = np.append(axis, span[0])
            masts.append(
                Mast(foot, span[1] - span[0], int(numbers[nearest]), along[nearest] + ahead, distance)
            )
    return sorted(masts, key=lambda mast: (mast.track, mast.chainage_m))


def _columns(poles: np.ndarray) -> Iterator[np.ndarray]:
    """The points (N, 3) of each place where pole points fill many layers one above the other."""
    places = poles[voxels(poles[:, :2], 0.2)[0], :2]
    tree = cKDTree(poles[:, :2])
    pairs = cKDTree(places).sparse_distance_matrix(tree, COLUMN_RADIUS_M, output_type="ndarray")
    filled = voxels(np.column_stack([pairs["i"], poles[pairs["j"], 2] / LAYER_M]), 1.0)[0]
    upright = places[np.bincount(pairs["i"][filled], minlength=len(places)) >= MIN_LAYERS]
    for group in clusters(upright, 1.0):
        yield poles[np.unique(np.concatenate(tree.query_ball_point(upright[group], COLUMN_RADIUS_M / 2)))]


def _foot_and_top(survey: Survey, axis: np.ndarray, column: np.ndarray) -> tuple[float, float] | None:
    """Ground level and top, or None for a column that is short, hangs in the air or is mostly something else."""
    centre = np.append(axis, column[:, 2].min()).round()
    xyz, classes = survey.near(np.append(axis, 0.0)[None], 3.0, centre)
    distance, height = np.hypot(*(xyz[:, :2] + (centre[:2] - axis)).T), xyz[:, 2] + centre[2]
    bottom, top = column[:, 2].min(), column[:, 2].max()
    radius = np.hypot(*(column[:, :2] - axis).T).max()
    shaft = (distance < radius + 0.05) & (height >= bottom - LAYER_M) & (height < top + LAYER_M)
    pole = shaft & (classes == RailClass.POLE)
    # Vegetation may wrap a mast's foot, so the vote is by layer, not by point.
    layers = ((height[shaft] - bottom) // LAYER_M + 1).astype(int)
    ours = np.bincount(layers, pole[shaft], minlength=1) > 0.4 * np.bincount(layers, minlength=1)
    if ours.sum() < MIN_LAYERS - 1:
        return None
    ground = np.flatnonzero((classes == RailClass.GROUND) & (distance < 3.0) & (height < bottom + 1.0))
    foot = np.median(height[ground[np.argsort(distance[ground])[:100]]]) if len(ground) >= 3 else bottom
    top = height[pole].max()
    return (float(foot), float(top)) if top - foot >= MIN_HEIGHT_M and bottom - foot < 4.0 else None
