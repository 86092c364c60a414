"""Where each of the network's boxes stands relative to the gauge."""

from collections.abc import Sequence

import numpy as np

from rail_bev_ros.geometry.corridor import FORWARD
from rail_bev_ros.geometry.profiles import Profile
from rail_bev_ros.onboard.confidence import SURE_SIGMAS
from rail_bev_ros.onboard.objects.sightings import Sighting, Zone
from rail_bev_ros.onboard.settings import ClearanceSettings
from rail_bev_ros.onboard.track.bed import USUAL_BED_M
from rail_bev_ros.onboard.track.routes import Route

_BOX_SLACK_M = 0.15  # A box is drawn loosely around its object; the points catch whatever this lets through.
# What a box must score to block with no returns to confirm it. Weeds look much like low debris, and like
# someone lying down. A box that scores less still ends `clear_m`.
_SURE_SCORE, _SURE_DEBRIS_SCORE, _SURE_LYING_SCORE = 0.5, 0.7, 0.9
LYING_HEIGHT_M = 0.75
_SURE_WITHIN_M = 160.0  # Farther out a box rests on a handful of points, so they must intrude too.
_WIDEST_AT_M = 1.5  # The height at which a standard profile is widest.


def place_boxes(
    boxes: Sequence[Sighting], routes: Sequence[Route], profile: Profile, limits: ClearanceSettings
) -> None:
    """Give each box its place beside the ego route, and the worst of its zones on any route."""
    if not boxes:
        return
    table = np.array([(*box.center, *box.size, box.yaw, box.score) for box in boxes])
    labels = np.array([box.label for box in boxes])
    for route in routes:
        on_branch = route is not routes[0]
        for box, (zone, from_m, *place) in zip(
            boxes, _placed(table, labels, route, profile, limits), strict=True
        ):
            if not on_branch:
                box.along_m, box.lateral_m, box.heading, box.outside_m = place
            if zone < box.zone and not (on_branch and zone == Zone.OUTSIDE):
                box.zone, box.from_m, box.on_branch = Zone(int(zone)), from_m, on_branch


def _placed(
    table: np.ndarray, labels: np.ndarray, route: Route, profile: Profile, limits: ClearanceSettings
) -> list[list[float]]:
    """For each box: its zone, its start, along, lateral, the heading there, and how far outside it is."""
    along, lateral, height = route.corridor.locate(table[:, :3]).T
    length, width, tall, yaw, score = table[:, 3:].T
    metre = along.astype(int).clip(0, len(route.stations) - 1)
    sigma, up = route.sigma[metre].T
    heading = np.arctan2(route.stations[metre, FORWARD + 1], route.stations[metre, FORWARD])
    cos, sin = abs(np.cos(yaw - heading)) / 2, abs(np.sin(yaw - heading)) / 2
    # People, animals and rocks do not fill the corners of their boxes.
    ahead = np.where(labels == "car", length * cos + width * sin, np.hypot(length * cos, width * sin))
    across = np.where(labels == "car", length * sin + width * cos, np.hypot(length * sin, width * cos))
    bottom, top = height - tall / 2, height + tall / 2
    # `obstacle` says no more of a thing than its points do, and levers and signs stand in the lower corners.
    debris = labels == "obstacle"
    reaching = top - debris * (limits.min_height_m - profile.corners[0, 1])
    half_width = (
        np.interp(np.clip(_WIDEST_AT_M, bottom, reaching), *profile.corners.T[::-1]) + route.overthrow[metre]
    )
    side = half_width - abs(lateral) + across
    # Someone lying between the rails is below the profile's floor; someone under a bridge is safe.
    depth = np.minimum(
        np.minimum(side, profile.height_m - bottom), np.where(top > USUAL_BED_M - 2 * up, np.inf, top)
    )
    excused = debris * (limits.edge_margin_m + _BOX_SLACK_M)
    least = np.select([debris, tall < LYING_HEIGHT_M], [_SURE_DEBRIS_SCORE, _SURE_LYING_SCORE], _SURE_SCORE)
    sure = (
        (along < _SURE_WITHIN_M) & (score >= least) & (depth > excused + _BOX_SLACK_M + SURE_SIGMAS * sigma)
    )
    # A box that is probably nothing gets no benefit of the track's doubt on top of its own.
    doubt = depth > np.where(debris, excused, -sigma * (score >= _SURE_SCORE))
    zone = np.select(
        [
            along - ahead > route.watched_m,
            (along + ahead < 0) | (depth < -limits.near_m - sigma),
            sure,
            doubt,
        ],
        [Zone.BEYOND_TRACK, Zone.OUTSIDE, Zone.IN_GAUGE, Zone.IN_DOUBT],
        Zone.NEAR,
    )
    return np.column_stack([zone, (along - ahead).clip(0), along, lateral, heading, (-side).clip(0)]).tolist()
