"""Runs the clearance benchmarks: simulated frames of the OSDaR23 rig through the whole pipeline."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rail_bev_ros.benchmarks.clearance.drive_scores import Moment
from rail_bev_ros.benchmarks.clearance.drives import Drive, scan_drive
from rail_bev_ros.benchmarks.clearance.scores import Outcome
from rail_bev_ros.benchmarks.clearance.trials import Trial, build_trial
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.sim.capture import capture
from rail_bev_ros.sim.rigs import osdar23_rig
from rail_bev_ros.sources.simulated.frames import on_spare_cores


def run_trials(
    pipeline: Pipeline, seeds: range, workers: int | None = None, camera: bool = True
) -> Iterator[Outcome]:
    """Each frame is judged alone."""
    for trial, frame, returns in on_spare_cores(partial(_scanned, camera=camera), seeds, workers):
        pipeline.reset()
        yield Outcome(trial, pipeline.process(frame).status, returns)


def run_drive(pipeline: Pipeline, drive: Drive) -> list[Moment]:
    """From a moving start, with nothing remembered."""
    pipeline.reset()
    results = map(pipeline.process, scan_drive(drive))
    return [Moment(drive, index, r.status, r.obstacles, r.timings_ms) for index, r in enumerate(results)]


def _scanned(seed: int, camera: bool) -> tuple[Trial, Frame, int]:
    """With the number of returns from the trial's object."""
    trial, scene = build_trial(seed)
    scan = capture(scene, osdar23_rig(np.random.default_rng(trial.seed)), image=camera)
    return trial, scan.frame, int(np.count_nonzero(scan.owner == 0)) if trial.placed else 0
