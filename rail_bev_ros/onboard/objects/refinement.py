"""Joins the network's boxes with what the points show: Rail-BEV's corridor and track-consistency steps.

The network names and sizes objects. It adds to what geometry finds, and never removes from it.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.corridor import FORWARD
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.onboard.clearance.occupied import Cluster, Verdict
from rail_bev_ros.onboard.confidence import FALSE_DOUBT_RATE
from rail_bev_ros.onboard.objects.pieces import join_pieces
from rail_bev_ros.onboard.objects.sightings import Sighting, Zone
from rail_bev_ros.onboard.objects.zones import LYING_HEIGHT_M
from rail_bev_ros.onboard.results import UNCLASSIFIED
from rail_bev_ros.onboard.track.routes import Route

_CORRIDOR_M = 8.0  # Platforms and the paths beside a track lie within this of its centre line.
_OFF_CORRIDOR_SCORE = 0.6
_PADDING_M = 0.4
_SMALLEST_M = 0.2
_STANDS_BELOW_M = 0.8  # A cluster that starts lower is the top of something that stands on the track.
_MOST_DOUBTS = 3  # Far along a tunnel or a platform there are dozens, and only the nearest matter.
_FEWEST_IN_A_BOX = 5  # Returns: the network is taught no object with fewer.
_ZONES = {Verdict.BLOCKS: Zone.IN_GAUGE, Verdict.DOUBT: Zone.IN_DOUBT, Verdict.LOW: Zone.NEAR}


def rescore_by_corridor(boxes: Sequence[Box], tracks: Sequence[Track]) -> list[Box]:
    """Lower the scores of boxes far from every track. Nothing is removed, and nothing near one is touched."""
    if not (boxes and tracks):
        return list(boxes)
    vertices, places = (
        np.vstack([track.left[:, :2] for track in tracks]),
        np.array([b.center[:2] for b in boxes]),
    )
    away = (KDTree(vertices).query(places)[0] / _CORRIDOR_M - 1).clip(0, 1) * (
        places[:, 0] < vertices[:, 0].max()
    )
    factors = 1 - away * (1 - _OFF_CORRIDOR_SCORE)
    return [
        replace(box, score=box.score * factor) for box, factor in zip(boxes, factors.tolist(), strict=True)
    ]


def cluster_sightings(clusters: Sequence[Sequence[Cluster]], routes: Sequence[Route]) -> list[Sighting]:
    """One unclassified object for each cluster of each route, the worst first."""
    sightings = []
    for found, route in zip(clusters, routes, strict=True):
        doubts = [cluster for cluster in found if cluster.verdict == Verdict.DOUBT]
        if kept := [cluster for cluster in found if cluster.verdict != Verdict.DOUBT] + doubts[:_MOST_DOUBTS]:
            sightings += _boxed(kept, route, routes[0])
    return sorted(sightings, key=lambda each: (each.zone, -max(each.size)))


def choose_objects(
    strong: list[Sighting], weak: list[Sighting], clusters: list[Sighting], drops: int
) -> list[Sighting]:
    """The objects to publish: strong boxes, weak ones that the points confirm, and what no box explains.

    A box takes the zone of a cluster in it, if that is worse. The network can make a person of `drops` in the
    air, so among those a box with no surface in it is only a doubt. Boxes come by falling score.
    """
    chosen, inside = list(strong), defaultdict(list)
    alone: list[Sighting] = []
    beside = [box for box in strong + weak if box.zone <= Zone.NEAR]
    for cluster in clusters:
        box = next((box for box in beside + alone if _surrounds(box, cluster)), None)
        if box is not None and _is_low(box) and _sure_together(box, cluster):
            cluster.zone = Zone.IN_GAUGE
        if box in weak and box not in chosen:
            box = box if cluster.zone == Zone.IN_GAUGE else None
            chosen += [box] if box else []
        if box is not None:
            inside[box].append(cluster)
        elif cluster.zone <= Zone.IN_DOUBT:
            alone.append(cluster)
    for box, found in inside.items():
        if _is_low(box) and box.zone < Zone.NEAR:
            # Weeds look like someone lying down, so where there are returns they have the last word.
            weeds = box.zone == Zone.IN_DOUBT and all(c.porosity and c.porosity.is_plant for c in found)
            box.zone = Zone.NEAR if weeds else Zone.IN_DOUBT
        worst = min(found, key=lambda cluster: (cluster.zone, cluster.from_m))
        if worst.zone <= min(box.zone, Zone.IN_DOUBT):
            box.on_branch = worst.on_branch if worst.zone < box.zone else box.on_branch
            box.zone, box.from_m = worst.zone, min(box.from_m, worst.from_m)
    for box in chosen:
        if drops >= _FEWEST_IN_A_BOX and all(c.zone > Zone.IN_DOUBT for c in inside.get(box, ())):
            box.zone = max(box.zone, Zone.IN_DOUBT)
    return join_pieces(chosen + alone, inside)


def _is_low(box: Sighting) -> bool:
    return box.label != UNCLASSIFIED and box.size[2] < LYING_HEIGHT_M


def _sure_together(box: Sighting, cluster: Sighting) -> bool:
    """The network's odds and the rays' are independent evidence against a plant."""
    porosity = cluster.porosity
    return porosity is not None and porosity.plants * (1 - box.score) < FALSE_DOUBT_RATE * box.score


def _boxed(clusters: Sequence[Cluster], route: Route, ego: Route) -> list[Sighting]:
    low, high = np.array([c.low for c in clusters]), np.array([c.high for c in clusters])
    low[:, 2] = np.where(low[:, 2] < _STANDS_BELOW_M, np.minimum(low[:, 2], 0), low[:, 2])
    centres = route.corridor.position((low + high) / 2)
    forward = route.stations[low[:, 0].astype(int).clip(0, len(route.stations) - 1), FORWARD : FORWARD + 2]
    rows = np.column_stack(
        [
            centres,
            (high - low).clip(_SMALLEST_M),
            np.arctan2(forward[:, 1], forward[:, 0]),
            ego.corridor.locate(centres),
        ]
    )
    return [
        Sighting(
            UNCLASSIFIED,
            cluster.returns / (cluster.returns + 3),
            (x, y, z),
            (length, width, height),
            yaw,
            _ZONES[cluster.verdict],
            along,
            lateral,
            yaw,
            float(cluster.from_m),
            on_branch=route is not ego,
            porosity=cluster.porosity,
        )
        for cluster, (x, y, z, length, width, height, yaw, along, lateral, _) in zip(
            clusters, rows.tolist(), strict=True
        )
    ]


def _surrounds(box: Sighting, cluster: Sighting) -> bool:
    x, y, longest = cluster.center[0] - box.center[0], cluster.center[1] - box.center[1], max(box.size[:2])
    if abs(x) > longest + 1 or max(cluster.size[:2]) > longest + 3 * _PADDING_M:
        return False
    cos, sin = math.cos(box.yaw), math.sin(box.yaw)
    return (
        abs(x * cos + y * sin) < box.size[0] / 2 + _PADDING_M
        and abs(y * cos - x * sin) < box.size[1] / 2 + _PADDING_M
    )
