"""From what is in and near the gauge, and how far it was seen, to the status of the line."""

import math
from collections.abc import Sequence

from rail_bev_ros.onboard.clearance.space import Space
from rail_bev_ros.onboard.objects.sightings import Sighting, Zone
from rail_bev_ros.onboard.results import Status, unknown
from rail_bev_ros.onboard.settings import OnboardSettings

_SAME_PLACE_M = 2.0  # The view ends at the last whole metre before an obstacle, not on it.
_ON_BRANCH = " on the other branch of the switch"
_COVERED = "the gauge is out of view: the LiDAR is covered or its mount looks wrong"


def assess(space: Space, objects: Sequence[Sighting], settings: OnboardSettings) -> Status:
    """`clear_m` is the first place not shown to be free."""
    view, limits, allowed_m = space.view, settings.clearance, settings.lidar.blind_zone_m
    blocked_m, blocker = _nearest(objects, Zone.IN_GAUGE, "in gauge")
    doubt = _nearest(objects, Zone.IN_DOUBT, "may be in gauge")
    in_view = view.blind_m <= allowed_m and view.blind_m < view.seen_m
    if in_view:
        ending = f"seen to {view.seen_m:.0f} m: {view.limit}{_ON_BRANCH * space.on_branch}"
        clear_m, reason = min(doubt, (view.seen_m, ending))
    elif blocked_m <= allowed_m:
        clear_m, reason = min(doubt, (blocked_m, blocker))
    else:
        far = (
            f"the gauge is out of view for the first {view.blind_m:.0f} m (lidar.blind_zone_m: {allowed_m:g})"
        )
        clear_m, reason = 0.0, far if view.blind_m < view.seen_m else _COVERED
        if not blocker:
            return unknown(0.0, reason, settings).status
    if blocker and blocked_m > clear_m + _SAME_PLACE_M:
        reason = f"{blocker} at {blocked_m:.0f} m; {reason}"
    elif blocker:
        clear_m, reason = min(blocked_m, doubt[0]), blocker
    low_m = min(view.low_m, clear_m) * in_view
    return Status(
        "blocked" if blocker else "clear",
        round(clear_m, 2),
        reason,
        min_height_m=min(limits.low_height_m, limits.min_height_m)
        if low_m == clear_m > 0
        else limits.min_height_m,
        edge_margin_m=limits.edge_margin_m,
        seen_m=round(max(view.seen_m * in_view, clear_m), 2),
        blind_m=float(view.blind_m * in_view),
        blocked_m=round(blocked_m, 2) if blocker else None,
        low_m=round(low_m, 2),
        dark_m=round(min(view.proven_m, clear_m) * in_view, 2),
        min_thickness_m=round(view.spacing_rad * clear_m, 2),
        seen_height_m=round(max(space.seen_height_m, 0), 2),
        full_height_from_m=float(space.full_height_from_m) if space.full_height_from_m < clear_m else None,
    )


def _nearest(objects: Sequence[Sighting], zone: Zone, verdict: str) -> tuple[float, str]:
    nearest = min((each for each in objects if each.zone == zone), key=lambda each: each.from_m, default=None)
    if nearest is None:
        return math.inf, ""
    return nearest.from_m, f"{nearest.label} {nearest.id} {verdict}{_ON_BRANCH * nearest.on_branch}"
