"""Runs the clearance benchmark: simulated frames of the OSDaR23 rig through the whole pipeline."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from rail_bev_ros.evaluation.clearance_scores import Outcome
from rail_bev_ros.evaluation.clearance_trials import Trial, build_trial
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.sim.capture import capture
from rail_bev_ros.sim.rigs import osdar23_rig
from rail_bev_ros.sim.scene import Scene


class _Trials(Dataset):
    def __getitem__(self, seed: int) -> tuple[Trial, Scene]:
        return build_trial(seed)


def _unchanged(item: Any) -> Any:
    return item


def run_trials(
    pipeline: Pipeline, seeds: range, device: torch.device, workers: int = 0, camera: bool = True
) -> Iterator[Outcome]:
    """Each frame is judged alone. Scenes are built in `workers` processes and scanned on `device`."""
    scenes = DataLoader(_Trials(), batch_size=None, sampler=seeds, num_workers=workers, collate_fn=_unchanged)
    for trial, scene in scenes:
        scan = capture(scene, osdar23_rig(np.random.default_rng(trial.seed)), device=device, image=camera)
        pipeline.reset()
        returns = int(np.count_nonzero(scan.owner == 0)) if trial.placed else 0
        yield Outcome(trial, pipeline.process(scan.frame).status, returns)
