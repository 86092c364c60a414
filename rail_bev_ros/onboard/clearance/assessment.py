"""From what is in and near the gauge, and how far it was seen, to the status of the line."""

from typing import NamedTuple

import numpy as np

from rail_bev_ros.geometry.profiles import Profile, half_width_at
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.onboard.clearance.corridor_points import cut_swath
from rail_bev_ros.onboard.clearance.rays import origins_by_station, trace_rays
from rail_bev_ros.onboard.clearance.visibility import View, assess_view
from rail_bev_ros.onboard.health.lidar import mount_fault, why_no_track
from rail_bev_ros.onboard.objects.intrusions import find_intrusions
from rail_bev_ros.onboard.objects.zones import (
    FROM,
    IN_DOUBT,
    IN_GAUGE,
    ROUTE,
    ZONE,
    intrusion_table,
    object_table,
    place_boxes,
)
from rail_bev_ros.onboard.results import Obstacle, Status, unknown
from rail_bev_ros.onboard.settings import OnboardSettings, TrainSettings
from rail_bev_ros.onboard.track.bed import lowest_returns, rail_top
from rail_bev_ros.onboard.track.routes import Route

MAX_DOUBTS = 3  # Far along a tunnel or a platform there are dozens, and only the nearest matter.
_SAME_PLACE_M = 2.0  # The view ends at the last whole metre before an obstacle, not on it.
_ON_BRANCH = " on the other branch of the switch"


class Survey(NamedTuple):
    """What the points say of all routes: intrusions as an object table, the shortest view; or a fault."""

    intrusions: np.ndarray
    view: View
    fault: str


def survey_routes(frame: Frame, routes: list[Route], profile: Profile, settings: OnboardSettings) -> Survey:
    if not routes:
        return _faulty(why_no_track(frame.points))
    height, margin = settings.clearance.min_height_m, settings.clearance.edge_margin_m
    width_m = half_width_at(profile.corners, height + 1e-3) - margin
    tables, views = [], []
    for index, route in enumerate(routes):
        swath = cut_swath(frame.points, route, profile.half_width_m)
        lowest = lowest_returns(swath.coordinates, len(route.stations))
        if index == 0 and (fault := mount_fault(route, lowest)):
            return _faulty(fault)
        top = rail_top(lowest, route.sigma)
        evidence = trace_rays(frame, route, swath, top, height)
        eye = origins_by_station(route.stations[:1], evidence.origin[None])[0, 0]
        found = find_intrusions(
            swath.coordinates, route.sigma, top, profile.corners, height, margin, route.watched_m, eye
        )
        doubts = [intrusion for intrusion in found if intrusion.sure_m is None][:MAX_DOUBTS]
        tables.append(intrusion_table([i for i in found if i.sure_m is not None] + doubts, route, index))
        views.append(assess_view(route, evidence, width_m, height))
    shortest = min(views, key=lambda view: view.seen_m)
    limit = shortest.limit + ("" if shortest is views[0] else _ON_BRANCH)
    intrusions = _without_repeats(tables)
    place_boxes(intrusions, routes[:1], profile, settings.clearance)
    return Survey(intrusions, View(views[0].blind_m, shortest.seen_m, limit), "")


def _faulty(fault: str) -> Survey:
    return Survey(object_table([]), View(0.0, 0.0, ""), fault)


def _without_repeats(tables: list[np.ndarray]) -> np.ndarray:
    """Where two branches overlap, both find the same thing. Keep it once, in its worse zone."""
    kept = tables[0]
    for table in tables[1:]:
        same = np.abs(kept[:, None, :2] - table[None, :, :2]).max(axis=2) < 1
        new = ~(same & (kept[:, None, ZONE] <= table[:, ZONE])).any(axis=0)
        kept = np.vstack([kept[~same[:, new].any(axis=1)], table[new]])
    return kept


def assess_clearance(
    survey: Survey,
    table: np.ndarray,
    obstacles: list[Obstacle],
    speed_mps: float | None,
    settings: OnboardSettings,
) -> Status:
    """The status, given the published objects both as a table and as obstacles."""
    stopping_m = None if speed_mps is None else round(stopping_distance(speed_mps, settings.train), 1)
    if survey.fault:
        return unknown(0.0, survey.fault, settings).status._replace(stopping_m=stopping_m)
    view, limits, allowed_m = survey.view, settings.clearance, settings.lidar.blind_zone_m
    blocked_m, blocker = _nearest(table, obstacles, IN_GAUGE, "in gauge")
    doubt_m, doubt = _nearest(table, obstacles, IN_DOUBT, "may be in gauge")
    in_view = view.blind_m <= allowed_m and view.blind_m < view.seen_m
    if in_view:
        clear_m, reason = min((doubt_m, doubt), (view.seen_m, f"seen to {view.seen_m:.0f} m: {view.limit}"))
    elif blocked_m <= allowed_m:
        clear_m, reason = min((doubt_m, doubt), (blocked_m, blocker))
    elif view.blind_m < view.seen_m:
        clear_m = 0.0
        reason = (
            f"the gauge is out of view for the first {view.blind_m:.0f} m (lidar.blind_zone_m: {allowed_m:g})"
        )
    else:
        clear_m, reason = 0.0, "the gauge is out of view: the LiDAR is covered or its mount looks wrong"
    status = Status(
        "clear" if in_view else "unknown",
        round(clear_m, 2),
        reason,
        stopping_m,
        limits.min_height_m,
        limits.edge_margin_m,
        round(view.seen_m, 2) if in_view else 0.0,
        view.blind_m if in_view else 0.0,
    )
    if not blocker:
        return status
    blocked_m = round(blocked_m, 2)
    if blocked_m > clear_m + _SAME_PLACE_M:
        return status._replace(
            state="blocked", reason=f"{blocker} at {blocked_m:.0f} m; {reason}", blocked_m=blocked_m
        )
    clear_m = min(blocked_m, round(doubt_m, 2))
    return status._replace(
        state="blocked",
        clear_m=clear_m,
        reason=blocker,
        seen_m=max(status.seen_m, clear_m),
        blocked_m=blocked_m,
    )


def stopping_distance(speed_mps: float, train: TrainSettings) -> float:
    speed = abs(float(speed_mps))
    return speed * train.reaction_s + speed**2 / (2 * train.braking_mps2)


def _nearest(table: np.ndarray, obstacles: list[Obstacle], zone: int, verdict: str) -> tuple[float, str]:
    rows = np.flatnonzero(table[:, ZONE] == zone)
    if not len(rows):
        return np.inf, ""
    row = rows[table[rows, FROM].argmin()]
    name = f"{obstacles[row].label} {obstacles[row].id}"
    return float(table[row, FROM]), f"{name} {verdict}{_ON_BRANCH if table[row, ROUTE] else ''}"
