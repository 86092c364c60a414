"""Where each object stands relative to the gauge."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numba import njit

from rail_bev_ros.geometry.boxes import LABELS, Box
from rail_bev_ros.geometry.corridor import FORWARD, LEFT, UP, locate
from rail_bev_ros.geometry.profiles import Profile, half_width_at
from rail_bev_ros.onboard.objects.intrusions import Intrusion
from rail_bev_ros.onboard.results import UNCLASSIFIED, Obstacle
from rail_bev_ros.onboard.settings import ClearanceSettings
from rail_bev_ros.onboard.track.routes import Route

# Objects travel through the pipeline as the rows of one table: 300 Python objects would cost a millisecond.
# FROM is where the object starts along the route that gave its ZONE.
X, Y, Z, LENGTH, WIDTH, HEIGHT, YAW, SCORE, LABEL, ZONE, ALONG, LATERAL, FROM, ROUTE = range(14)
COLUMNS = ROUTE + 1
KINDS = (*LABELS, UNCLASSIFIED)
IN_GAUGE, IN_DOUBT, NEAR, OUTSIDE, BEYOND_TRACK = range(5)
ZONE_NAMES = ("in_gauge", "near", "near", "outside", "beyond_track")

BOX_SLACK_M = 0.15  # A box is drawn loosely around its object; the points catch whatever this lets through.
BOX_SIGMAS = 2.0
# What a box must score to block with no intrusion to confirm it. Weeds look much like low debris, and
# like someone lying down. A box that scores less still ends `clear_m`.
SURE_SCORE, SURE_DEBRIS_SCORE, SURE_LYING_SCORE = 0.5, 0.7, 0.9
LYING_HEIGHT_M = 0.65
SURE_WITHIN_M = 160.0  # Farther out a box rests on a handful of points, so they must intrude too.
_KIND = {label: float(kind) for kind, label in enumerate(KINDS)}
_CAR, _OBSTACLE, _UNCLASSIFIED = _KIND["car"], _KIND["obstacle"], _KIND[UNCLASSIFIED]


def object_table(boxes: Sequence[Box]) -> np.ndarray:
    """One row (B, COLUMNS) for each box, as yet with no place on a route."""
    table = np.full((len(boxes), COLUMNS), np.nan)
    rows = ((*box.center, *box.size, box.yaw, box.score, _KIND[box.label], BEYOND_TRACK) for box in boxes)
    table[:, :ALONG] = np.fromiter(chain.from_iterable(rows), float, ALONG * len(boxes)).reshape(-1, ALONG)
    return table


def obstacles_from(table: np.ndarray, motion: np.ndarray) -> list[Obstacle]:
    """The table's objects with the tracker's `motion` (B, 4), rounded as they are published."""
    table, motion = table.round(3), motion.round(2)
    kinds, places = table[:, LABEL:ALONG].astype(int).T.tolist()
    along, lateral, start = table[:, ALONG:ROUTE].T.tolist()
    closing = motion[:, 3].tolist()
    if len(table) and math.isnan(along[0]):
        along = lateral = [None] * len(table)
    columns = (
        motion[:, 0].astype(int).tolist(),
        [KINDS[kind] for kind in kinds],
        table[:, SCORE].tolist(),
        table[:, X:LENGTH].tolist(),
        table[:, LENGTH:YAW].tolist(),
        table[:, YAW].tolist(),
        motion[:, 1:3].tolist(),
        [ZONE_NAMES[place] for place in places],
        along,
        lateral,
        [
            round(s / v, 2) if p == IN_GAUGE and v else None
            for p, s, v in zip(places, start, closing, strict=True)
        ],
    )
    return list(map(Obstacle._make, zip(*columns, strict=True)))


def intrusion_table(intrusions: Sequence[Intrusion], route: Route, index: int) -> np.ndarray:
    """One unclassified object for each intrusion on route number `index`."""
    rows = [(*i.low, *i.high, i.points, np.nan if i.sure_m is None else i.sure_m) for i in intrusions]
    return _box_clusters(np.array(rows, float).reshape(-1, 8), route.stations, index)


@njit(cache=True)
def _box_clusters(clusters: np.ndarray, stations: np.ndarray, route: int) -> np.ndarray:
    table = np.empty((len(clusters), COLUMNS))
    for n in range(len(clusters)):
        start, right, bottom, end, left, top, points, sure_m = clusters[n]
        if (
            bottom < 0.8
        ):  # Only what is above `min_height_m` was gathered; the rest of it stands on the track.
            bottom = min(bottom, 0.0)
        along, lateral, height = (start + end) / 2, (right + left) / 2, (bottom + top) / 2
        row, station = table[n], stations[int(along + 0.5)]
        for k in range(3):
            row[X + k] = station[k] + (along - int(along + 0.5)) * station[FORWARD + k]
            row[X + k] += lateral * station[LEFT + k] + height * station[UP + k]
        row[LENGTH], row[WIDTH], row[HEIGHT] = (
            max(end - start, 0.2),
            max(left - right, 0.2),
            max(top - bottom, 0.2),
        )
        row[YAW], row[SCORE] = np.arctan2(station[FORWARD + 1], station[FORWARD]), points / (points + 3)
        row[LABEL], row[ALONG], row[LATERAL], row[ROUTE] = _UNCLASSIFIED, along, lateral, route
        row[ZONE], row[FROM] = (IN_DOUBT, start) if np.isnan(sure_m) else (IN_GAUGE, sure_m)
    return table


def place_boxes(
    table: np.ndarray, routes: Sequence[Route], profile: Profile, limits: ClearanceSettings
) -> None:
    """Give each object its place beside the ego route, and each box the worst of its zones on any route."""
    near, margin = float(limits.near_m), float(limits.edge_margin_m)
    for index, route in enumerate(routes):
        _place(table, route.stations, route.sigma, route.watched_m, index, profile.corners, near, margin)


@njit(cache=True)
def _place(
    table: np.ndarray,
    stations: np.ndarray,
    sigma: np.ndarray,
    length: float,
    route: int,
    corners: np.ndarray,
    near: float,
    margin: float,
) -> None:
    for row in table:
        along, lateral, height = locate(stations, int(row[X]), row[X], row[Y], row[Z])
        if route == 0:
            row[ALONG], row[LATERAL] = along, lateral
        if row[LABEL] == _UNCLASSIFIED:
            continue
        j = min(max(int(along), 0), len(stations) - 1)
        turn = row[YAW] - np.arctan2(stations[j, FORWARD + 1], stations[j, FORWARD])
        cos, sin = abs(np.cos(turn)) / 2, abs(np.sin(turn)) / 2
        if row[LABEL] != _CAR:  # People, animals and rocks do not fill the corners of their boxes.
            ahead = np.hypot(row[LENGTH] * cos, row[WIDTH] * sin)
            across = np.hypot(row[LENGTH] * sin, row[WIDTH] * cos)
        else:
            ahead, across = row[LENGTH] * cos + row[WIDTH] * sin, row[LENGTH] * sin + row[WIDTH] * cos
        bottom, top = height - row[HEIGHT] / 2, height + row[HEIGHT] / 2
        side = half_width_at(corners, min(max(1.5, bottom), top)) - (abs(lateral) - across)
        # Someone lying between the rails is below the profile's floor; someone under a bridge is safe.
        depth = min(side, corners[-1, 1] - bottom, np.inf if top > -0.15 - 2 * sigma[j, 1] else top)
        # `obstacle` says no more of a thing than its points do, and levers and signs stand right at the edge.
        excused = margin + BOX_SLACK_M if row[LABEL] == _OBSTACLE else 0.0
        least = SURE_LYING_SCORE if row[HEIGHT] < LYING_HEIGHT_M else SURE_SCORE
        sure = along < SURE_WITHIN_M and row[SCORE] >= (SURE_DEBRIS_SCORE if excused else least)
        if along - ahead > length:
            zone = BEYOND_TRACK
        elif along + ahead < 0 or depth < -near - sigma[j, 0]:
            zone = OUTSIDE
        elif sure and depth > excused + BOX_SLACK_M + BOX_SIGMAS * sigma[j, 0]:
            zone = IN_GAUGE
        else:
            # A box that is probably nothing gets no benefit of the track's doubt on top of its own.
            leeway = sigma[j, 0] if row[SCORE] >= SURE_SCORE else 0.0
            zone = IN_DOUBT if depth > (excused or -leeway) else NEAR
        if zone < row[ZONE] and (route == 0 or zone < OUTSIDE):
            row[ZONE], row[FROM], row[ROUTE] = zone, max(along - ahead, 0.0), route
