"""The onboard frame pipeline, which the node, the commands and the evaluator all call."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.scenes import Detections, Frame
from rail_bev_ros.motion.odometer import Odometer, Step
from rail_bev_ros.motion.registration import CANNOT_REGISTER
from rail_bev_ros.onboard.alarm import Alarm
from rail_bev_ros.onboard.assessment import assess
from rail_bev_ros.onboard.clearance.promise import Promise
from rail_bev_ros.onboard.clearance.space import Space, SpaceMemory
from rail_bev_ros.onboard.health.camera import camera_fault
from rail_bev_ros.onboard.health.camera_alignment import AlignmentWatch
from rail_bev_ros.onboard.health.lidar import FreezeWatch, cloud_fault, mount_fault, why_no_track
from rail_bev_ros.onboard.objects.refinement import choose_objects, cluster_sightings, rescore_by_corridor
from rail_bev_ros.onboard.objects.sightings import Sighting, Zone
from rail_bev_ros.onboard.objects.tracking import Tracker
from rail_bev_ros.onboard.objects.zones import place_boxes
from rail_bev_ros.onboard.results import Perception, unknown
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.onboard.sweeps import MergedFrame
from rail_bev_ros.onboard.track.bed import with_rails
from rail_bev_ros.onboard.track.estimator import TrackEstimator, near_curvature
from rail_bev_ros.onboard.track.routes import Route, guarded_routes
from rail_bev_ros.onboard.warm_up import warm_up_frame

STAGES = ("checks", "network", "motion", "clearance")


class Pipeline:
    """Turns frames, given in the order of their stamps, into rails, obstacles and the clear distance.

    `detector` stands in for the network that the settings name.
    """

    def __init__(
        self, settings: OnboardSettings | None = None, detector: Callable[[Frame], Detections] | None = None
    ) -> None:
        self.settings = settings = settings or OnboardSettings()
        self._promise = Promise.of(settings.clearance)
        if detector is None:
            from rail_bev_ros.bev.detector import Detector  # Only this needs torch.

            model = Path(settings.model) if settings.model else None
            detector = Detector(model, settings.device, settings.clearance.gauge_m)
        self.detector = detector
        self.reset()
        # Numba loads each kernel at its first call, which no real frame should have to wait for.
        frame, found = warm_up_frame()
        cloud_fault(frame)
        self._camera_fault(frame)
        for stamp in (0.0, 0.1):
            self._interpret(frame, self._odometer.update(replace(frame, stamp=stamp)), found).to_json()
        self.reset()

    def reset(self) -> None:
        """Forget the frames so far."""
        self._odometer = Odometer()
        self._track = TrackEstimator(self.settings.clearance.gauge_m)
        self._space = SpaceMemory(self._promise)
        self._tracker = Tracker(self.settings.detection.memory_s)
        self._alarm = Alarm(self.settings)
        self._freeze = FreezeWatch(self.settings.lidar.frozen_repeats)
        self._alignment = AlignmentWatch()

    def process(self, frame: Frame) -> Perception:
        """Never raises for a bad frame: its state is `unknown`, and the next one goes on without it."""
        clock = [time.perf_counter()]
        warnings = frame.warnings if isinstance(frame, MergedFrame) else ()
        frame = replace(frame, points=np.require(frame.points, np.float32, ["C", "W"]))
        if fault := cloud_fault(frame):
            return self.refuse(frame.stamp, "; ".join((fault, *warnings)), warnings)
        if self._freeze.frozen(frame.points, frame.speed_mps or self._odometer.speed_mps):
            return self.refuse(frame.stamp, "the LiDAR is frozen: it repeats the same cloud", warnings)
        try:
            if fault := self._camera_fault(frame):
                frame = replace(frame, image=None, camera=None)
                warnings += (f"camera left out: {fault}",)
            clock.append(time.perf_counter())
            found = _finite(self.detector(frame))
            clock.append(time.perf_counter())
            step = self._odometer.update(frame)
            clock.append(time.perf_counter())
            result = self._interpret(frame, step, found)
        except Exception as error:
            cause = next(reversed(str(error).strip().splitlines()), "")  # TorchScript puts its trace first.
            return self.refuse(frame.stamp, f"inference failed: {type(error).__name__}: {cause}", warnings)
        timings_ms = dict(zip(STAGES, (1000 * np.diff([*clock, time.perf_counter()])).tolist(), strict=True))
        warnings += (found.overflow,) if found.overflow else ()
        warnings += (CANNOT_REGISTER,) if CANNOT_REGISTER and step.follows and step.speed_mps is None else ()
        return replace(result, warnings=warnings, timings_ms=timings_ms)

    def refuse(self, stamp: float, reason: str, warnings: tuple[str, ...] = ()) -> Perception:
        """The result for a frame that is missing or cannot be used. It keeps an alarm that is still held."""
        status = self._alarm.update(stamp, unknown(stamp, reason, self.settings).status, [], None)
        return Perception(stamp, status, warnings=warnings)

    def _interpret(self, frame: Frame, step: Step, found: Detections) -> Perception:
        settings, others = self.settings, [track for track in found.tracks if not track.ego]
        ego = self._track.update(step, next((t for t in found.tracks if t.ego), None), frame.points)
        if ego and not step.turn_rad:  # Odometry may give a speed alone, and the train keeps to its track.
            step = replace(step, turn_rad=step.coasted_m * near_curvature(ego))
        routes = guarded_routes(ego, others, settings.train)
        fault = mount_fault(routes[0], frame.points) if routes else why_no_track(frame.points)
        if ego:
            guarded = [route.track for route in routes[1:]]
            others = guarded + with_rails(
                [track for track in others if track not in guarded], ego, frame.points
            )
        tracks = [ego, *others] if ego else others
        boxes = (
            rescore_by_corridor(found.boxes, tracks)
            if settings.detection.corridor_refinement
            else found.boxes
        )
        space = None if fault else self._space.update(step, frame, routes)
        objects = self._objects(step, boxes, routes if space else [], space)
        status = assess(space, objects, settings) if space else unknown(frame.stamp, fault, settings).status
        status = self._alarm.update(frame.stamp, status, objects, step.speed_mps)
        obstacles = [each.published() for each in objects]
        return Perception(frame.stamp, status, tracks, obstacles, found.camera_used, boxes=boxes)

    def _objects(
        self, step: Step, boxes: list[Box], routes: list[Route], space: Space | None
    ) -> list[Sighting]:
        """A box of half the score is recovered by the points in it, or by the object that it continues."""
        detection = self.settings.detection
        weakest = detection.min_score / 2 if detection.recovery else detection.min_score
        sightings = [Sighting(b.label, b.score, b.center, b.size, b.yaw) for b in boxes if b.score >= weakest]
        place_boxes(sightings, routes, self._promise.profile, self.settings.clearance)
        self._tracker.advance(step)
        weak = [each for each in sightings if each.score < detection.min_score and each.zone <= Zone.NEAR]
        strong = [each for each in sightings if each.score >= detection.min_score]
        followed = self._tracker.expects(strong + weak) if weak else []
        strong += [each for each in weak if each in followed]
        clusters = cluster_sightings(space.clusters, routes) if space else []
        weak = [each for each in weak if each not in followed]
        objects = choose_objects(strong, weak, clusters, space.drops if space else 0)
        self._tracker.update(objects)
        return objects

    def _camera_fault(self, frame: Frame) -> str:
        image, camera = frame.image, frame.camera
        if image is None:
            return ""
        if camera is None:
            return "it has no calibration"
        return camera_fault(image, camera) or self._alignment.fault(frame.points, image, camera)


def _finite(found: Detections) -> Detections:
    total = sum(box.score + box.yaw + sum(box.center) + sum(box.size) for box in found.boxes)
    for track in found.tracks:
        total += (track.left + track.right).sum() + (0 if track.sigma_m is None else track.sigma_m.sum())
    if not np.isfinite(total):
        raise ValueError("the network's output is not finite")
    return found
