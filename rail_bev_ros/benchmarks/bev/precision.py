"""What running Rail-BEV in 16 bits costs in accuracy."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from rail_bev_ros.bev.detector import Detector
from rail_bev_ros.devices import choose_device, fast_dtype
from rail_bev_ros.errors import InputError
from rail_bev_ros.evaluation.onboard import Evaluation, Sample
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.settings import OnboardSettings


def scores_by_format(samples: Iterable[Sample], model: Path | None, device: str) -> dict[str, dict[str, Any]]:
    """The metrics of unrelated frames, in float32 and in the device's 16-bit format."""
    short = fast_dtype(choose_device(device))
    if short == torch.float32:
        raise InputError(
            "this processor has no 16-bit arithmetic, so the network always runs in float32 here"
        )
    formats = {"float32": False, str(short).removeprefix("torch."): True}
    evaluation = Evaluation(OnboardSettings())
    pipelines = {
        name: Pipeline(detector=Detector(model, device, half=half)) for name, half in formats.items()
    }
    for sample in samples:
        for pipeline in pipelines.values():
            pipeline.reset()
        evaluation.add(sample, {name: pipeline.process(sample.frame) for name, pipeline in pipelines.items()})
    return {name: evaluation.cards[name].metrics() for name in formats}
