"""The onboard frame pipeline, which the node, the commands and the evaluator all call."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from rail_bev_ros.geometry.scenes import Detections, Frame
from rail_bev_ros.onboard import zones
from rail_bev_ros.onboard.camera_health import camera_fault
from rail_bev_ros.onboard.clearance import assess_clearance, survey_routes
from rail_bev_ros.onboard.health import cloud_fault, why_no_track
from rail_bev_ros.onboard.refinement import name_intrusions, rescore_by_corridor
from rail_bev_ros.onboard.rehearsal import rehearsal
from rail_bev_ros.onboard.results import Obstacle, Perception, unknown
from rail_bev_ros.onboard.routes import Route, guarded_routes
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.onboard.sweeps import FreezeWatch, MergedFrame
from rail_bev_ros.onboard.tracking import Tracker


class Pipeline:
    """Turns frames, given in the order of their stamps, into rails, obstacles and the clear distance.

    `detector` stands in for the network that the settings name.
    """

    def __init__(
        self, settings: OnboardSettings | None = None, detector: Callable[[Frame], Detections] | None = None
    ) -> None:
        self.settings = settings = settings or OnboardSettings()
        self.profile = settings.clearance.outline
        if detector is None:
            from rail_bev_ros.bev.detector import Detector  # Only this needs torch.

            model = Path(settings.model) if settings.model else None
            detector = Detector(model, settings.device, settings.clearance.gauge_m)
        self.detector = detector
        self.reset()
        # Numba loads each kernel at its first call, which no real frame should have to wait for.
        frame, found = rehearsal()
        cloud_fault(frame)
        self._interpret(frame, found).to_json()
        self.reset()

    def reset(self) -> None:
        """Forget the frames so far."""
        self._tracker = Tracker(self.settings.detection.memory_s)
        self._freeze = FreezeWatch(self.settings.lidar.frozen_repeats)

    def process(self, frame: Frame) -> Perception:
        """Never raises for a bad frame: its state is `unknown`, and the next one starts afresh."""
        started = time.perf_counter()
        warnings = frame.warnings if isinstance(frame, MergedFrame) else ()
        frame = replace(frame, points=np.ascontiguousarray(frame.points, np.float32))
        if fault := cloud_fault(frame):
            return self._refuse(frame, "; ".join((fault, *warnings)), warnings)
        if self._freeze.frozen(frame.points):
            return self._refuse(frame, "the LiDAR is frozen: it repeats the same cloud", warnings)
        if frame.image is not None and (fault := camera_fault(frame.image, frame.camera)):
            frame, warnings = (
                replace(frame, image=None, camera=None),
                (*warnings, f"camera left out: {fault}"),
            )
        checked = time.perf_counter()
        try:
            found = self.detector(frame)
            inferred = time.perf_counter()
            result = self._interpret(frame, found)
        except Exception as error:
            cause = next(reversed(str(error).strip().splitlines()), "")  # TorchScript puts its trace first.
            return self._refuse(frame, f"inference failed: {type(error).__name__}: {cause}", warnings)
        seconds = {
            "checks": checked - started,
            "network": inferred - checked,
            "clearance": time.perf_counter() - inferred,
        }
        warnings += (found.overflow,) if found.overflow else ()
        return replace(result, warnings=warnings, timings_ms={k: 1000 * v for k, v in seconds.items()})

    def _interpret(self, frame: Frame, found: Detections) -> Perception:
        settings, boxes = self.settings, found.boxes
        self._tracker.advance(float(frame.stamp))
        table = zones.object_table(boxes)
        if not np.isfinite(
            table[:, : zones.ALONG].sum() + sum((t.left + t.right).sum() for t in found.tracks)
        ):
            raise ValueError("the network's output is not finite")
        routes = guarded_routes(found.tracks, settings.train.front_offset_m)
        survey = survey_routes(frame, routes, self.profile, settings) if routes else None
        fault = survey.fault if survey else why_no_track(frame.points)
        if survey and not fault:
            self._place(table, routes)
        if settings.detection.corridor_refinement:
            rescore_by_corridor(table, found.tracks)
            boxes = [
                replace(box, score=s) for box, s in zip(boxes, table[:, zones.SCORE].tolist(), strict=True)
            ]
        if survey and not fault:
            self._place(survey.intrusions, routes[:1])
            table = self._recover(table, survey.intrusions)
            obstacles = self._follow(table, frame)
            status = assess_clearance(survey.view, table, obstacles, frame.speed_mps, settings)
        else:
            obstacles = self._follow(table[table[:, zones.SCORE] >= settings.detection.min_score], frame)
            status = unknown(frame.stamp, fault, settings).status
        return Perception(frame.stamp, status, found.tracks, obstacles, found.camera_used, boxes=boxes)

    def _place(self, table: np.ndarray, routes: list[Route]) -> None:
        corners, near_m = self.profile.corners, float(self.settings.clearance.near_m)
        for index, route in enumerate(routes):
            zones.place_on_route(table, route.stations, route.sigma, route.length_m, index, corners, near_m)

    def _recover(self, table: np.ndarray, intrusions: np.ndarray) -> np.ndarray:
        """The objects to publish: strong boxes, weak ones that are confirmed, and what no box explains."""
        detection, scores = self.settings.detection, table[:, zones.SCORE]
        published = scores >= detection.min_score
        weakest = detection.min_score / 2 if detection.recovery else np.inf
        guarded = np.flatnonzero((scores >= weakest) & (table[:, zones.ZONE] <= zones.NEAR))
        if not published[guarded].all():
            published[guarded] |= self._tracker.expects(table[guarded])
        alone = name_intrusions(table, published, intrusions, weakest)
        return np.concatenate([table[published], intrusions[alone]])

    def _follow(self, table: np.ndarray, frame: Frame) -> list[Obstacle]:
        return zones.obstacles_from(table, self._tracker.update(table, frame.speed_mps))

    def _refuse(self, frame: Frame, reason: str, warnings: tuple[str, ...]) -> Perception:
        return replace(unknown(frame.stamp, reason, self.settings), warnings=warnings)
