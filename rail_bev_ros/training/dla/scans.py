"""Where RailDLA-Net's training scans come from: the simulator, or labelled files."""

import itertools
import logging
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from pathlib import Path

import numpy as np
import torch
from rich.progress import track

from rail_bev_ros.dla.intensity import NO_INTENSITY
from rail_bev_ros.dla.settings import RAIL_CLASSES, UNLABELLED
from rail_bev_ros.errors import InputError
from rail_bev_ros.sources.simulated.surveys import training_survey
from rail_bev_ros.sources.surveys.labelled_clouds import LabelledPoints, LabelledSet
from rail_bev_ros.sources.surveys.thinning import voxel_picks
from rail_bev_ros.training.dla.crops import TrainingCloud


def _columns(cloud: LabelledPoints) -> np.ndarray:
    shade = np.full(len(cloud.xyz), NO_INTENSITY, np.float32) if cloud.intensity is None else cloud.intensity
    return np.column_stack([cloud.xyz, shade])


def _simulate(seed: int) -> tuple[np.ndarray, np.ndarray]:
    torch.set_num_threads(1)
    cloud = training_survey(seed)
    return _columns(cloud), cloud.labels


class SimulatedScans:
    """New surveys from worker processes. Training never waits for them once it has begun."""

    classes = RAIL_CLASSES

    def __init__(self, workers: int) -> None:
        self.workers = workers

    def scans(self, device: torch.device, seed: int) -> Iterator[TrainingCloud | None]:
        seeds = itertools.count(seed << 32)
        pool = ProcessPoolExecutor(self.workers, multiprocessing.get_context("spawn"))
        try:
            running = {pool.submit(_simulate, next(seeds)) for _ in range(2 * self.workers)}
            wait(running, return_when=FIRST_COMPLETED)
            begun = False
            while True:
                done = next((job for job in running if job.done()), None)
                if done is None:
                    time.sleep(0.001)  # a caller that polls must leave the pool's threads some time
                    yield None
                    continue
                running ^= {done, pool.submit(_simulate, next(seeds))}
                if begun and done.exception():
                    # One freak scene among thousands is not worth a run.
                    logging.warning("a simulated survey was skipped: %r", done.exception())
                    continue
                begun = True
                yield TrainingCloud(*map(torch.from_numpy, done.result())).to(device)
        finally:
            pool.shutdown(cancel_futures=True)


class StoredScans:
    """Files, read once and held in memory at one point per cell of the finest grid: 17 bytes a cell."""

    def __init__(self, data: LabelledSet, files: list[Path], grid_m: float) -> None:
        self.classes, self.stored = data.table.classes, []
        rng = np.random.default_rng(0)
        for path in track(files, "Reading", transient=True):
            cloud, _ = data.read(path)
            points, labels = voxel_picks(_columns(cloud), cloud.labels, grid_m, rng)
            if (labels != UNLABELLED).any():
                self.stored.append(TrainingCloud(torch.from_numpy(points), torch.from_numpy(labels)))
        if not self.stored:
            raise InputError(f"{data.root}: no point has one of the class table's values")

    @property
    def points(self) -> int:
        return sum(len(scan.labels) for scan in self.stored)

    def scans(self, device: torch.device, seed: int) -> Iterator[TrainingCloud | None]:
        """Each file comes up in proportion to its size."""
        rng = np.random.default_rng(seed)
        shares = np.array([len(scan.labels) for scan in self.stored]) / self.points
        while True:
            yield self.stored[rng.choice(len(shares), p=shares)].to(device)
