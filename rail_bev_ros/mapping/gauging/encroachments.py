"""What reaches into a track's clearance profile, widened by a margin."""

import numpy as np
from scipy.spatial import cKDTree

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.profiles import Profile
from rail_bev_ros.mapping.extraction.grouping import clusters, voxels
from rail_bev_ros.mapping.extraction.track_pieces import Piece
from rail_bev_ros.mapping.features import Encroachment

FLOOR_M = 0.15  # above rail top: below it lie ballast shoulders, check rails and crossings
VOXEL_M = 0.2
MIN_POINTS = 3  # fewer are dust, rain or a stray return
JOIN_M = 0.8
# The columns that follow a row's three track coordinates.
DEPTH, CLASS, POINTS = 3, 4, 5


def intruding(piece: Piece, profile: Profile, margin_m: float) -> np.ndarray:
    """One row (V, 6) for each voxel that intrudes: its deepest point, depth, class and number of points."""
    raised = piece.coordinates[:, 2] > max(FLOOR_M, profile.corners[0, 1])
    points, classes = piece.coordinates[raised], piece.classes[raised]
    depth = profile.depth(points[:, 1], points[:, 2].clip(min=profile.corners[0, 1])) + margin_m
    # The overhead line belongs in the margin above the roof.
    overhead = np.isin(classes, (RailClass.WIRE, RailClass.POLE)) & (points[:, 2] > profile.height_m)
    passing = classes == RailClass.PASSING
    inside = (depth > 0) & ~overhead & ~passing
    rows = np.column_stack([points[inside], depth[inside], classes[inside], np.zeros(inside.sum())])
    rows = rows[np.argsort(-rows[:, DEPTH], kind="stable")]
    first, voxel = voxels(rows[:, :3], VOXEL_M)
    rows = rows[first]
    rows[:, POINTS] = np.bincount(voxel)
    if not passing.any() or not len(rows):
        return rows
    # The network gives parts of a train other labels; those lie among more points that it got right.
    vehicles = points[passing][voxels(points[passing], VOXEL_M)[0]]
    theirs, ours = (
        cKDTree(group).query_ball_point(rows[:, :3], JOIN_M, return_length=True)
        for group in (vehicles, rows[:, :3])
    )
    return rows[2 * theirs < ours]


def group_encroachments(rows: np.ndarray, corridor: Corridor, track: int) -> list[Encroachment]:
    """One encroachment for each connected group of `intruding` rows."""
    groups = [rows[group] for group in clusters(rows[:, :3], JOIN_M)]
    groups = [group for group in groups if group[:, POINTS].sum() >= MIN_POINTS]
    deepest = np.array([group[group[:, DEPTH].argmax()] for group in groups]).reshape(-1, 6)
    found = []
    for group, row, place in zip(groups, deepest, corridor.position(deepest[:, :3]), strict=True):
        value = np.bincount(group[:, CLASS].astype(int), group[:, POINTS]).argmax()
        label = next((kind.name.lower() for kind in RailClass if kind == value), "none")
        along, lateral, height, depth = row[: DEPTH + 1].tolist()
        found.append(Encroachment(place, depth, label, track, along, lateral, height, np.ptp(group[:, 0])))
    return sorted(found, key=lambda each: each.chainage_m)
