"""Masts: upright columns among the points labelled pole, which also hold cantilevers and portal beams."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import cKDTree

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.mapping.extraction.grouping import clusters, voxels
from rail_bev_ros.mapping.features import MappedTrack, Mast
from rail_bev_ros.mapping.tiling.survey import Survey

COLUMN_RADIUS_M = 0.4
LAYER_M = 0.5
MIN_LAYERS = 6  # the two tubes of a cantilever fill no more than four
MIN_HEIGHT_M = 4.5
ARM_M = 4.5
HEAD_SPAN_M = 60.0
SPARSE_VOXELS = 25
DISTANCE_M = (1.7, 20.0)  # from the nearest track: nothing stands nearer, and what is further is not its mast


def find_masts(survey: Survey, poles: np.ndarray, tracks: list[MappedTrack]) -> list[Mast]:
    if not tracks:
        return []
    centres = np.concatenate([track.centre for track in tracks])
    forward = np.concatenate([np.gradient(track.centre[:, :2], axis=0) for track in tracks])
    forward /= np.linalg.norm(forward, axis=1, keepdims=True)
    numbers = np.repeat(np.arange(len(tracks)), [len(track.left) for track in tracks])
    along = np.concatenate([track.chainage_m for track in tracks])
    wire_height = np.concatenate([track.wire_height_m for track in tracks])
    tree = cKDTree(centres[:, :2])
    posts, towards, wired, armed = [], [], [], []
    for column in _columns(poles):
        # Cantilevers join the upper part, and would pull the axis towards the track.
        lower = column[column[:, 2] <= np.median(column[:, 2]), :2]
        axis = np.quantile(lower, [0.05, 0.95], axis=0).mean(axis=0)
        distance, nearest = tree.query(axis)
        ahead = float(np.clip((axis - centres[nearest, :2]) @ forward[nearest], -0.5, 0.5))
        distance = np.sqrt(max(distance**2 - ahead**2, 0.0))
        if not DISTANCE_M[0] < distance < DISTANCE_M[1]:
            continue
        origin = np.append(axis, centres[nearest, 2])
        xyz, classes = survey.near(origin[None], ARM_M, origin)
        if span := _foot_and_top(xyz, classes, column - origin):
            place = int(numbers[nearest]), along[nearest] + ahead, distance
            posts.append(Mast(np.append(axis, origin[2] + span[0]), span[1] - span[0], *place))
            towards.append(centres[nearest, :2] - axis + ahead * forward[nearest])
            wired.append(span[1] > wire_height[nearest] + 1)
            # In a sparse survey a cantilever may have no points, but a mast still stands close by its wire.
            sparse = len(column) < SPARSE_VOXELS and distance < ARM_M and wire_height[nearest] > 0
            armed.append(sparse or _has_arm(xyz, classes, towards[-1]))
    facing = _facing(np.reshape([post.top for post in posts], (-1, 3)), np.reshape(towards, (-1, 2)))
    masts = [post for i, post in enumerate(posts) if armed[i] or (wired[i] and facing[i])]
    return sorted(masts, key=lambda mast: (mast.track, mast.chainage_m))


def _facing(tops: np.ndarray, towards: np.ndarray) -> np.ndarray:
    """Whether each post has a twin straight across the tracks: a head span's thin wires are often unseen."""
    places = tops[:, :2]
    a, b = cKDTree(places).query_pairs(HEAD_SPAN_M, output_type="ndarray").T
    across, inward = places[b] - places[a], towards / np.linalg.norm(towards, axis=1, keepdims=True)
    aside = across[:, 0] * inward[a, 1] - across[:, 1] * inward[a, 0]
    opposite = (
        (np.abs(aside) < 1.0)
        & (np.abs(tops[a, 2] - tops[b, 2]) < 0.6)
        & ((across * inward[a]).sum(axis=1) > 0)
        & ((across * inward[b]).sum(axis=1) < 0)
    )
    return np.isin(np.arange(len(places)), [a[opposite], b[opposite]])


def _columns(poles: np.ndarray) -> Iterator[np.ndarray]:
    """The points (N, 3) of each place where pole points fill many layers one above the other."""
    places = poles[voxels(poles[:, :2], 0.2)[0], :2]
    tree = cKDTree(poles[:, :2])
    pairs = cKDTree(places).sparse_distance_matrix(tree, COLUMN_RADIUS_M, output_type="ndarray")
    filled = voxels(np.column_stack([pairs["i"], poles[pairs["j"], 2] / LAYER_M]), 1.0)[0]
    upright = places[np.bincount(pairs["i"][filled], minlength=len(places)) >= MIN_LAYERS]
    for group in clusters(upright, 1.0):
        yield poles[np.unique(np.concatenate(tree.query_ball_point(upright[group], COLUMN_RADIUS_M / 2)))]


def _has_arm(xyz: np.ndarray, classes: np.ndarray, towards: np.ndarray) -> bool:
    """Whether a cantilever, beam or span wire reaches towards the track, as none does from a lamp post."""
    reach = min(float(np.hypot(*towards)) - 0.5, ARM_M)
    x, y = towards / np.hypot(*towards)
    overhead = xyz[(xyz[:, 2] > MIN_HEIGHT_M) & (classes != RailClass.VEGETATION)]
    out, aside = overhead[:, :2] @ [x, y], overhead[:, :2] @ [-y, x]
    steps = np.unique(out[(out > 0.8) & (out < reach) & (np.abs(aside) < 0.6 + 0.2 * out)] // 0.25)
    return 0.25 * len(steps) >= 0.5 * (reach - 0.8)


def _foot_and_top(xyz: np.ndarray, classes: np.ndarray, column: np.ndarray) -> tuple[float, float] | None:
    """Ground level and top of a column on the z axis; None if it is short, hangs or is mostly no pole."""
    distance, height = np.hypot(xyz[:, 0], xyz[:, 1]), xyz[:, 2].astype(np.float64)
    bottom, top = column[:, 2].min(), column[:, 2].max()
    radius = np.hypot(column[:, 0], column[:, 1]).max()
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
    # A drop tube under a portal is upright too, but nothing fills the space beneath it.
    lower = np.unique((height[distance < radius + 0.05] - foot) // LAYER_M)
    standing = ((lower >= 1) & (lower < MIN_HEIGHT_M / LAYER_M)).sum() >= 3
    return (float(foot), float(top)) if top - foot >= MIN_HEIGHT_M and standing else None
