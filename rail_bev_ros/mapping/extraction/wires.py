"""Overhead wires: the contact wire in each track's own coordinates, and the others as lines in space."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter, percentile_filter
from scipy.spatial import cKDTree

from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.mapping.features import MappedTrack, Wire, resampled

CONTACT_HEIGHT_M = (4.0, 7.0)
CONTACT_REACH_M = 0.7  # a pantograph's working half-width
MAX_GAP_M = 20.0
MIN_LENGTH_M = 8.0
ON_WIRE_M = 0.12
STEP_M = 3.0
BESIDE_TRACK_M = 20.0


def find_contact_wires(track: MappedTrack, number: int, points: np.ndarray) -> tuple[MappedTrack, list[Wire]]:
    """Add wire height and stagger to a track, from wire points (N, 3) in its track coordinates."""
    along = track.chainage_m
    points = points[(np.abs(points[:, 1]) < CONTACT_REACH_M) & (points[:, 2] > CONTACT_HEIGHT_M[0])]
    points = points[points[:, 2] < CONTACT_HEIGHT_M[1]]
    if len(points) < 5:
        return track, []
    station = np.interp(points[:, 0], along, np.arange(len(along))).round().astype(int)
    occupied, slot = np.unique(station, return_inverse=True)
    lowest = np.full(len(occupied), np.inf)
    np.minimum.at(lowest, slot, points[:, 2])
    # The contact wire is the lowest, but where points are few some stations see only the wire above it.
    level = median_filter(percentile_filter(lowest, 30, 15, mode="mirror"), 9, mode="mirror")
    on = np.abs(points[:, 2] - level[slot]) < 0.07
    points, (occupied, slot) = points[on], np.unique(station[on], return_inverse=True)
    middles = _medians(points, slot)
    middles = middles[np.abs(middles[:, 1] - median_filter(middles[:, 1], 5, mode="nearest")) < 0.08]
    stagger, height = np.full((2, len(along)), np.nan)
    corridor, wires = Corridor(Track(track.left, track.right)), []
    for run in np.split(middles, np.flatnonzero(np.diff(middles[:, 0]) > MAX_GAP_M) + 1):
        if len(run) >= 5 and np.ptp(run[:, 0]) >= MIN_LENGTH_M:
            span = (along > run[0, 0] - 0.5) & (along < run[-1, 0] + 0.5)
            stagger[span] = np.interp(along[span], run[:, 0], run[:, 1])
            height[span] = np.interp(along[span], run[:, 0], median_filter(run[:, 2], 5, mode="nearest"))
            line = corridor.position(np.column_stack([along[span], stagger[span], height[span]]))
            wires.append(Wire(line, number, np.median(height[span]), np.abs(stagger[span]).max()))
    return replace(track, wire_height_m=height, stagger_m=stagger), wires


def _medians(points: np.ndarray, group: np.ndarray) -> np.ndarray:
    counts = np.bincount(group)
    middle = counts.cumsum() - counts + counts // 2
    return np.column_stack([column[np.lexsort((column, group))][middle] for column in points.T])


def find_other_wires(points: np.ndarray, tracks: list[MappedTrack], contact_wires: list[Wire]) -> list[Wire]:
    """Messenger, feeder and earth wires, from thinned wire points (N, 3)."""
    if not tracks:
        return []
    centres = np.concatenate([track.centre for track in tracks])
    distance, nearest = cKDTree(centres[:, :2]).query(points[:, :2])
    points = points[(distance < BESIDE_TRACK_M) & (points[:, 2] > centres[nearest, 2] + CONTACT_HEIGHT_M[0])]
    tree = cKDTree(points)
    free = np.ones(len(points), bool)
    for wire in contact_wires:
        for near in tree.query_ball_point(resampled(wire.line, 0.2), 2 * ON_WIRE_M):
            free[near] = False
    wires = []
    for seed in np.flatnonzero(free).tolist():
        if free[seed] and (direction := _direction(points, tree, free, seed)) is not None:
            back, front = (_follow(points, tree, free, points[seed], way * direction) for way in (-1, 1))
            line = np.array([*back[::-1], points[seed], *front])
            if len(line) > 3 and np.linalg.norm(line[-1] - line[0]) >= MIN_LENGTH_M and _is_taut(line):
                wires.append(Wire(line))
    return wires


def _is_taut(line: np.ndarray) -> bool:
    """A wire runs straight between supports; a line through twigs or stray labels wanders."""
    steps = np.diff(line, axis=0)
    steps /= np.linalg.norm(steps, axis=1, keepdims=True)
    return bool(np.median(np.linalg.norm(np.diff(steps, axis=0), axis=1)) < 0.04)


def _direction(points: np.ndarray, tree: cKDTree, free: np.ndarray, seed: int) -> np.ndarray | None:
    """The near-level direction in which the most free points line up with the seed."""
    near = np.array(tree.query_ball_point(points[seed], 2 * STEP_M, return_sorted=True))
    offsets = points[near[free[near]]] - points[seed]
    length = np.linalg.norm(offsets, axis=1)
    candidate = (length > 1.5) & (np.abs(offsets[:, 2]) < 0.3 * length)
    directions = (offsets[candidate] / length[candidate, None])[:: candidate.sum() // 64 + 1]
    votes = (length**2 - (directions @ offsets.T) ** 2 < ON_WIRE_M**2).sum(axis=1)
    return directions[votes.argmax()] if votes.max(initial=0) >= 5 else None


def _follow(
    points: np.ndarray, tree: cKDTree, free: np.ndarray, place: np.ndarray, direction: np.ndarray
) -> list[np.ndarray]:
    line: list[np.ndarray] = []
    while True:
        near = np.array(tree.query_ball_point(place + 1.5 * STEP_M * direction, 1.5 * STEP_M), int)
        near = near[free[near]]
        along = (points[near] - place) @ direction
        miss = np.linalg.norm(points[near] - place - along[:, None] * direction, axis=1)
        # A wire runs straight on within a span, and turns only at a support.
        for turn in (0.02, 0.2):
            if (on := (miss < ON_WIRE_M + turn * along) & (along > 1.0)).sum() >= 2:
                break
        else:
            free[near[miss < ON_WIRE_M]] = False
            return line
        step = np.flatnonzero(on & (along < max(STEP_M, along[on].min() + 0.5)))
        target = step[np.argmin(miss[step] / along[step] ** 2)]
        heading = points[near[target]] - place
        length = np.linalg.norm(heading)
        along = (points[near] - place) @ heading / length
        miss = np.linalg.norm(points[near] - place - along[:, None] * heading / length, axis=1)
        free[near[(miss < 1.5 * ON_WIRE_M) & (along < length + 0.01)]] = False
        place, direction = points[near[target]], heading / length + (direction if turn < 0.1 else 0)
        direction = direction / np.linalg.norm(direction)
        line.append(place)
