"""What is free, occupied and unseen along the routes, from this frame's rays and from earlier ones."""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.motion.odometer import Step
from rail_bev_ros.onboard.clearance.cells import trace_rays
from rail_bev_ros.onboard.clearance.corridor_points import Sensors, corridor_points, sensors_of
from rail_bev_ros.onboard.clearance.occupied import Cluster, Verdict, find_clusters
from rail_bev_ros.onboard.clearance.promise import Promise
from rail_bev_ros.onboard.clearance.view import Limit, View, assess_view
from rail_bev_ros.onboard.track.routes import Route

FREE_FOR_S = 0.45  # What was seen to be free counts for no longer.
_FINEST_RAD = math.radians(0.2)  # The step between two rays of one ring, which the bed does not show.
_SAME_OBJECT_M = 2.0


class Space(NamedTuple):
    """The shortest `view` of any route, whether that is a branch's, and each route's `clusters`.

    The profile has been in view up to `seen_height_m` everywhere, and to its roof from `full_height_from_m`
    on. `drops` are the returns in the gauge that came from rain, snow or fog.
    """

    view: View
    on_branch: bool
    clusters: list[list[Cluster]]
    seen_height_m: float
    full_height_from_m: float
    drops: int


class SpaceMemory:
    """Occupied counts in the frame that shows it, and lasts while it is out of view. Free expires."""

    def __init__(self, promise: Promise) -> None:
        self._promise = promise
        self._views: deque[tuple[float, float]] = deque()  # The age and the end of each recent view.
        self._remembered: list[tuple[float, Cluster]] = []  # Each with how long it has been in view unseen.
        self._seen_height = np.zeros(1)  # By metre.
        self._top_slope = -1.0

    def update(self, step: Step, frame: Frame, routes: list[Route]) -> Space:
        promise, sensors = self._promise, sensors_of(frame, routes[0].stations[0, 0])
        views: list[View] = []
        clusters, drops = [], []
        for route in routes:
            points = corridor_points(frame.points, sensors, route, promise.profile.half_width_m)
            cells = trace_rays(points, sensors, route, promise.height_m)
            views.append(
                assess_view(route, cells, frame.points, sensors, promise, views[0] if views else None)
            )
            found, dismissed = find_clusters(points, cells, views[-1], route, promise, frame, sensors)
            clusters.append(found)
            drops.append(dismissed)
        shortest = min(views, key=lambda view: view.seen_m)
        low_things = [c.from_m for found in clusters for c in found if c.verdict == Verdict.LOW]
        view = shortest._replace(
            blind_m=views[0].blind_m,
            proven_m=min(view.proven_m for view in views) * sensors.known,
            low_m=float(min([view.low_m for view in views] + low_things) * sensors.known),
            spacing_rad=max(views[0].spacing_rad, _FINEST_RAD),
        )
        ceiling = self._ceiling(frame, sensors, routes[0])
        clusters[0] = self._with_remembered(step, clusters[0], ceiling, view, sensors)
        seen_height = self._heights_seen(step, ceiling)[int(view.blind_m) : int(view.seen_m) + 1]
        too_low = np.flatnonzero(seen_height < promise.profile.height_m)
        return Space(
            self._with_recent(step, view, min(route.length_m for route in routes)),
            shortest is not views[0],
            clusters,
            float(seen_height.min(initial=promise.profile.height_m)),
            view.blind_m + too_low.max(initial=-1) + 1,
            max(drops),
        )

    def _with_recent(self, step: Step, view: View, located_m: float) -> View:
        """Far returns come and go. A view that just ran out of them is made up from those of a moment ago."""
        carried = [] if step.run_m is None else [(a + step.elapsed_s, m - step.run_m) for a, m in self._views]
        self._views = deque([*((age, end) for age, end in carried if age <= FREE_FOR_S), (0.0, view.seen_m)])
        if view.limit not in (Limit.RANGE, Limit.SPARSE):
            return view
        return view._replace(seen_m=min(max(end for _, end in self._views), located_m))

    def _ceiling(self, frame: Frame, sensors: Sensors, route: Route) -> np.ndarray:
        """At each station, the height above rail top that the field of view is known to reach."""
        sample = slice(None, None, len(frame.points) // 5_000 | 1)
        eye = sensors.origins[sensors.of_point[sample]]
        x, y, z = (frame.points[sample, :3] - eye).T
        ahead = (x > 5) & (x < 1e3) & (abs(y) < x) & (abs(z) < x) & sensors.current[sensors.of_point[sample]]
        if ahead.any():
            self._top_slope = max(self._top_slope, float((z[ahead] / np.hypot(x[ahead], y[ahead])).max()))
        x, y, z = (route.stations[:, :3] - sensors.origins[sensors.origins[:, 2].argmin()]).T
        return self._top_slope * np.hypot(x, y) - z

    def _heights_seen(self, step: Step, ceiling: np.ndarray) -> np.ndarray:
        """The highest that each station has been in view, also from farther back."""
        if step.run_m is not None:
            before = np.arange(len(self._seen_height)) - step.run_m
            ceiling = np.maximum(ceiling, np.interp(np.arange(len(ceiling)), before, self._seen_height, 0, 0))
        self._seen_height = ceiling
        return ceiling

    def _with_remembered(
        self, step: Step, found: list[Cluster], ceiling: np.ndarray, view: View, sensors: Sensors
    ) -> list[Cluster]:
        """What hangs above the sensor leaves its view as the train nears, and is there all the same."""
        shift, kept = np.array([step.coasted_m, 0, 0]), []
        for unseen_s, old in self._remembered if step.follows else ():
            old = replace(
                old, low=old.low - shift, high=old.high - shift, from_m=max(old.from_m - shift[0], 0)
            )
            metre = min(int(old.from_m), len(ceiling) - 1)
            unseen_s += step.elapsed_s * (old.low[2] + view.spacing_rad * metre < ceiling[metre])
            again = any(
                abs(c.from_m - old.from_m) < _SAME_OBJECT_M and c.verdict == Verdict.BLOCKS for c in found
            )
            if old.high[0] > 0 and unseen_s <= FREE_FOR_S and not again:
                kept.append((unseen_s, old))
        hanging = [c for c in found if c.verdict == Verdict.BLOCKS and c.low[2] > sensors.origins[:, 2].min()]
        self._remembered = kept + [(0.0, cluster) for cluster in hanging]
        return found + [cluster for _, cluster in kept]
