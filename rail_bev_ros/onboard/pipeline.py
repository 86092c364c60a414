"""The onboard frame pipeline, which the node, the commands and the evaluator all call."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rail_bev_ros.geometry.scenes import Detections, Frame
from rail_bev_ros.onboard.results import Obstacle, Perception, unknown
from rail_bev_ros.onboard.settings import OnboardSettings


class Pipeline:
    def __init__(
        self, settings: OnboardSettings | None = None, detector: Callable[[Frame], Detections] | None = None
    ) -> None:
        self.settings = settings = settings or OnboardSettings()
        if detector is None:
            from rail_bev_ros.bev.detector import Detector

            model = Path(settings.model) if settings.model else None
            detector = Detector(model, settings.device, settings.clearance.gauge_m)
        self.detector = detector

    def reset(self) -> None:
        """Forget the frames so far."""

    def process(self, frame: Frame) -> Perception:
        found = self.detector(frame)
        boxes = [box for box in found.boxes if box.score >= self.settings.detection.min_score]
        obstacles = [Obstacle(i, b.label, b.score, b.center, b.size, b.yaw) for i, b in enumerate(boxes)]
        result = unknown(frame.stamp, "clearance is not assessed", self.settings)
        return replace(result, tracks=found.tracks, obstacles=obstacles, boxes=found.boxes)
