"""The onboard frame pipeline, which the node, the commands and the evaluator all call."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from rail_bev_ros.geometry.scenes import Detections, Frame
from rail_bev_ros.onboard.clearance.assessment import assess_clearance, survey_routes
from rail_bev_ros.onboard.health.camera import camera_fault
from rail_bev_ros.onboard.health.camera_alignment import AlignmentWatch
from rail_bev_ros.onboard.health.lidar import cloud_fault
from rail_bev_ros.onboard.objects.refinement import choose_objects, rescore_by_corridor
from rail_bev_ros.onboard.objects.tracking import Tracker
from rail_bev_ros.onboard.objects.zones import ALONG, object_table, obstacles_from, place_boxes
from rail_bev_ros.onboard.results import Perception, unknown
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.onboard.sweeps import FreezeWatch, MergedFrame
from rail_bev_ros.onboard.track.routes import guarded_routes
from rail_bev_ros.onboard.warm_up import rehearsal

STAGES = ("checks", "network", "clearance")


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
        self._camera_fault(frame)
        self._interpret(frame, found).to_json()
        self.reset()

    def reset(self) -> None:
        """Forget the frames so far."""
        self._tracker = Tracker(self.settings.detection.memory_s)
        self._freeze = FreezeWatch(self.settings.lidar.frozen_repeats)
        self._alignment = AlignmentWatch()

    def process(self, frame: Frame) -> Perception:
        """Never raises for a bad frame: its state is `unknown`, and the next one starts afresh."""
        started = time.perf_counter()
        warnings = frame.warnings if isinstance(frame, MergedFrame) else ()
        frame = replace(frame, points=np.require(frame.points, np.float32, ["C", "W"]))
        if fault := cloud_fault(frame):
            return self._refuse(frame, "; ".join((fault, *warnings)), warnings)
        if self._freeze.frozen(frame.points):
            return self._refuse(frame, "the LiDAR is frozen: it repeats the same cloud", warnings)
        try:
            if fault := self._camera_fault(frame):
                frame = replace(frame, image=None, camera=None)
                warnings += (f"camera left out: {fault}",)
            checked = time.perf_counter()
            found = self.detector(frame)
            inferred = time.perf_counter()
            result = self._interpret(frame, found)
        except Exception as error:
            cause = next(reversed(str(error).strip().splitlines()), "")  # TorchScript puts its trace first.
            return self._refuse(frame, f"inference failed: {type(error).__name__}: {cause}", warnings)
        seconds = checked - started, inferred - checked, time.perf_counter() - inferred
        timings_ms = {stage: 1000 * spent for stage, spent in zip(STAGES, seconds, strict=True)}
        warnings += (found.overflow,) if found.overflow else ()
        return replace(result, warnings=warnings, timings_ms=timings_ms)

    def _interpret(self, frame: Frame, found: Detections) -> Perception:
        settings, tracks, boxes = self.settings, found.tracks, found.boxes
        self._tracker.advance(float(frame.stamp))
        table = object_table(boxes)
        if not np.isfinite(table[:, :ALONG].sum() + sum((t.left + t.right).sum() for t in tracks)):
            raise ValueError("the network's output is not finite")
        routes = guarded_routes(tracks, settings.train.front_offset_m)
        survey = survey_routes(frame, routes, self.profile, settings)
        if not survey.fault:
            place_boxes(table, routes, self.profile, settings.clearance)
        if settings.detection.corridor_refinement:
            boxes = rescore_by_corridor(table, boxes, tracks)
        table = choose_objects(table, survey.intrusions, self._tracker, settings.detection)
        obstacles = obstacles_from(table, self._tracker.update(table, frame.speed_mps))
        status = assess_clearance(survey, table, obstacles, frame.speed_mps, settings)
        return Perception(frame.stamp, status, tracks, obstacles, found.camera_used, boxes=boxes)

    def _camera_fault(self, frame: Frame) -> str:
        image, camera = frame.image, frame.camera
        if image is None:
            return ""
        if camera is None:
            return "it has no calibration"
        return camera_fault(image, camera) or self._alignment.fault(frame.points, image, camera)

    def _refuse(self, frame: Frame, reason: str, warnings: tuple[str, ...]) -> Perception:
        return replace(unknown(frame.stamp, reason, self.settings), warnings=warnings)
