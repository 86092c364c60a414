"""Structural refinement of the network's boxes: Rail-BEV's corridor step and its track-consistency step."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numba import njit

from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.onboard.objects.tracking import Tracker
from rail_bev_ros.onboard.objects.zones import (
    FROM,
    IN_DOUBT,
    IN_GAUGE,
    LENGTH,
    NEAR,
    ROUTE,
    SCORE,
    WIDTH,
    YAW,
    ZONE,
    X,
    Y,
)
from rail_bev_ros.onboard.settings import DetectionSettings

CORRIDOR_M = 8.0  # Platforms and the paths beside a track lie within this of its centre line.
OFF_CORRIDOR_SCORE = 0.6
_PADDING_M = 0.4


def rescore_by_corridor(table: np.ndarray, boxes: Sequence[Box], tracks: Sequence[Track]) -> list[Box]:
    """Lower the scores of boxes far from every track. Nothing is removed, and nothing near one is touched."""
    if tracks:
        _rescore(table, np.concatenate([track.left[:, :2] for track in tracks], dtype=np.float64))
    return [replace(box, score=score) for box, score in zip(boxes, table[:, SCORE].tolist(), strict=True)]


def choose_objects(
    table: np.ndarray, intrusions: np.ndarray, tracker: Tracker, settings: DetectionSettings
) -> np.ndarray:
    """The objects to publish: strong boxes, weak ones that are confirmed, and what no box explains."""
    published = table[:, SCORE] >= settings.min_score
    weakest = settings.min_score / 2 if settings.recovery else np.inf
    guarded = np.flatnonzero((table[:, SCORE] >= weakest) & (table[:, ZONE] <= NEAR))
    if not published[guarded].all():
        published[guarded] |= tracker.expects(table[guarded])
    alone = _name_intrusions(table, published, intrusions, weakest)
    return np.concatenate([table[published], intrusions[alone]])


@njit(cache=True, fastmath=True)
def _rescore(table: np.ndarray, vertices: np.ndarray) -> None:
    located = vertices[:, 0].max()
    for row in table:
        if row[ZONE] > IN_DOUBT and row[X] < located:
            nearest = 1e9
            for v in range(len(vertices)):
                nearest = min(nearest, (vertices[v, 0] - row[X]) ** 2 + (vertices[v, 1] - row[Y]) ** 2)
            away = min(max(np.sqrt(nearest) / CORRIDOR_M - 1, 0.0), 1.0)
            row[SCORE] *= 1 - away * (1 - OFF_CORRIDOR_SCORE)


@njit(cache=True)
def _name_intrusions(
    table: np.ndarray, published: np.ndarray, intrusions: np.ndarray, weakest: float
) -> np.ndarray:
    """Let each intrusion join the best box around it, and return which of them (I,) found none.

    The box takes the intrusion's zone if that is worse. A box that was too weak to be `published` is
    recovered if it scores `weakest`: the points show that something is there, and the box says what.
    """
    alone = np.ones(len(intrusions), np.bool_)
    for n, found in enumerate(intrusions):
        best = -1
        for b, box in enumerate(table):
            if (published[b] or box[SCORE] >= weakest) and _surrounds(box, found):
                best = b if best < 0 or box[SCORE] > table[best, SCORE] else best
        if best < 0 or not (published[best] or found[ZONE] == IN_GAUGE):
            continue
        box, published[best], alone[n] = table[best], True, False
        if found[ZONE] < box[ZONE]:
            box[ZONE], box[FROM], box[ROUTE] = found[ZONE], found[FROM], found[ROUTE]
        else:
            box[FROM] = min(box[FROM], found[FROM])
    return alone


@njit(cache=True)
def _surrounds(box: np.ndarray, found: np.ndarray) -> bool:
    x, y, longest = found[X] - box[X], found[Y] - box[Y], max(box[LENGTH], box[WIDTH])
    if abs(x) > longest + 1 or max(found[LENGTH], found[WIDTH]) > longest + 3 * _PADDING_M:
        return False
    cos, sin = np.cos(box[YAW]), np.sin(box[YAW])
    return (
        abs(x * cos + y * sin) < box[LENGTH] / 2 + _PADDING_M
        and abs(y * cos - x * sin) < box[WIDTH] / 2 + _PADDING_M
    )
