"""What running Rail-BEV in 16 bits costs in accuracy."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from rail_bev_ros.bev.detector import Detector
from rail_bev_ros.devices import choose_device, fast_dtype
from rail_bev_ros.errors import InputError
from rail_bev_ros.evaluation.onboard import Sample
from rail_bev_ros.evaluation.scorecard import Scorecard
from rail_bev_ros.evaluation.status_scores import gauge_truth
from rail_bev_ros.onboard.pipeline import Pipeline


def scores_by_format(samples: Iterable[Sample], model: Path | None, device: str) -> dict[str, dict[str, Any]]:
    """The metrics of unrelated frames, in float32 and in the device's 16-bit format."""
    short = fast_dtype(choose_device(device))
    if short == torch.float32:
        raise InputError(
            "this processor has no 16-bit arithmetic, so the network always runs in float32 here"
        )
    runs = {
        str(dtype).removeprefix("torch."): (
            Pipeline(detector=Detector(model, device, half=half)),
            Scorecard(),
        )
        for dtype, half in ((torch.float32, False), (short, True))
    }
    for sample in samples:
        for pipeline, card in runs.values():
            pipeline.reset()
            truth = gauge_truth(sample.labels, pipeline.settings)
            card.add(pipeline.process(sample.frame), sample.labels, truth)
    return {name: card.metrics() for name, (_, card) in runs.items()}
