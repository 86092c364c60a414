"""Scoring the onboard pipeline on labelled frames, or the results that a node recorded."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rail_bev_ros.evaluation.metrics.protocol import PROTOCOL
from rail_bev_ros.evaluation.metrics.scorecard import Faults, Scorecard
from rail_bev_ros.evaluation.metrics.status import gauge_truth
from rail_bev_ros.evaluation.variants import ABLATION, AS_CONFIGURED, ROBUSTNESS, Spoiler
from rail_bev_ros.geometry.scenes import Detections, Frame, Labels
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.results import Perception
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.parameters import flatten, override

WORST_FRAMES = 6

Detector = Callable[[Frame], Detections]


class Sample(NamedTuple):
    """A labelled frame. The tracker carries on from the sample before only if this one is `consecutive`."""

    name: str
    frame: Frame
    labels: Labels
    consecutive: bool = False


class Example(NamedTuple):
    severity: float
    order: int
    sample: Sample
    result: Perception
    faults: Faults


@dataclass
class Evaluation:
    """A scorecard for each variant by name, and the frames that the configured pipeline did worst on."""

    settings: OnboardSettings
    cards: dict[str, Scorecard] = field(default_factory=lambda: {AS_CONFIGURED.name: Scorecard()})
    worst: list[Example] = field(default_factory=list)
    partial: bool = False

    @property
    def card(self) -> Scorecard:
        return self.cards[AS_CONFIGURED.name]

    def add(self, sample: Sample, results: dict[str, Perception]) -> None:
        truth = gauge_truth(sample.labels, self.settings)
        self.partial |= sample.labels.partial
        for name, result in results.items():
            faults = self.cards.setdefault(name, Scorecard()).add(result, sample.labels, truth)
            if name == AS_CONFIGURED.name:
                example = Example(faults.severity, -len(self.card), sample, result, faults)
                (heapq.heappush if len(self.worst) < WORST_FRAMES else heapq.heappushpop)(self.worst, example)

    def metrics(self) -> dict[str, Any]:
        sweeps = {
            title: {variant.name: self.cards[variant.name].metrics() for variant in variants}
            for title, variants in (("ablation", ABLATION), ("robustness", ROBUSTNESS))
            if variants[0].name in self.cards
        }
        context = {
            "partial_labels": self.partial,
            "protocol": asdict(PROTOCOL),
            "settings": flatten(self.settings),
        }
        return {**self.card.metrics(), **sweeps, **context}


class _SharedDetector:
    """Runs the network once for the variants that differ only in what comes after it."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self.input: Spoiler | None = None
        self.answers: dict[Spoiler | None, Detections] = {}

    def __call__(self, frame: Frame) -> Detections:
        if self.input not in self.answers:
            self.answers[self.input] = self._detector(frame)
        return self.answers[self.input]


def evaluate(
    samples: Iterable[Sample],
    settings: OnboardSettings,
    sweep: bool = False,
    detector: Detector | None = None,
) -> Evaluation:
    """Run the pipeline, and with `sweep` every variant of it, over the samples in one pass.

    `detector` stands in for the network that the settings name, as a baseline does.
    """
    variants = (AS_CONFIGURED, *ABLATION, *ROBUSTNESS) if sweep else (AS_CONFIGURED,)
    shared = _SharedDetector(detector or Pipeline(settings).detector)
    pipelines = [Pipeline(override(settings, variant.changes), shared) for variant in variants]
    evaluation = Evaluation(settings)
    for index, sample in enumerate(samples):
        shared.answers.clear()
        results = {}
        for variant, pipeline in zip(variants, pipelines, strict=True):
            if not sample.consecutive:
                pipeline.reset()
            shared.input = variant.spoil
            results[variant.name] = pipeline.process(
                variant.spoil(sample.frame, np.random.default_rng(index))
            )
        evaluation.add(sample, results)
    return evaluation


def simulated_samples(count: int, images: bool = True) -> Iterator[Sample]:
    """The benchmark's fixed scenes, which training never sees."""
    from rail_bev_ros.sources.simulated.frames import benchmark_frames

    for index, (frame, labels) in enumerate(benchmark_frames(count, images)):
        yield Sample(f"simulated scene {index}", frame, labels)
