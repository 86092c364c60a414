"""Simulated frames: an endless supply for training, and the fixed scenes of the benchmark."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from torch.utils.data import DataLoader

from rail_bev_ros.geometry.scenes import Frame, Labels
from rail_bev_ros.geometry.tracks import STANDARD_GAUGE_M
from rail_bev_ros.sim.capture import capture
from rail_bev_ros.sim.rigs import Rig, osdar23_rig, overhead_rig, random_rig
from rail_bev_ros.sim.scene import Scene, build_scene
from rail_bev_ros.sim.spec import Placed, SceneSpec

# Training draws scene seeds from here up, so every smaller seed is unseen.
FIRST_TRAINING_SEED = 2**32
_FIRST_BENCHMARK_SEED = 1_000_000
_OTHER_GAUGES_M = (1.0, 1.067, 1.52, 1.668)
_MOST_WORKERS = 12


def benchmark_scene(index: int) -> Scene:
    """Every third scene curves at 180 to 600 m, the next runs straight, and the next at 600 to 3,000 m."""
    seed = _FIRST_BENCHMARK_SEED + index
    rng = np.random.default_rng([seed, 1])
    radius = (rng.uniform(180, 600), math.inf, rng.uniform(600, 3000))[index % 3]
    return build_scene(seed, SceneSpec(radius_m=radius * rng.choice([-1, 1])))


def benchmark_frames(count: int, image: bool = True) -> Iterator[tuple[Frame, Labels]]:
    """One frame of each of the first `count` benchmark scenes, through the OSDaR23 rig."""
    return on_spare_cores(partial(_benchmark_frame, image=image), range(count))


def _benchmark_frame(index: int, image: bool) -> tuple[Frame, Labels]:
    scene = benchmark_scene(index)
    shot = capture(scene, osdar23_rig(np.random.default_rng([scene.seed, 2])), image=image)
    return shot.frame, shot.labels


def on_spare_cores[Item](
    simulate: Callable[[int], Item], seeds: range, workers: int | None = None
) -> Iterator[Item]:
    """The results in order, made ahead by `workers` processes: by default, on all but two cores."""
    if workers is None:
        workers = min(max(len(os.sched_getaffinity(0)) - 2, 0), _MOST_WORKERS, len(seeds) // 4)
    return iter(DataLoader(seeds, batch_size=None, num_workers=workers, collate_fn=simulate))  # type: ignore[arg-type]


def training_frames(rng: np.random.Generator, image_share: float) -> Iterator[tuple[Frame, Labels]]:
    """Frames without end. Each new scene is scanned twice, by different rigs from different places."""
    while True:
        street, run_m = rng.random() < 0.16, rng.uniform(10, 35)
        # Lying people can be lower than the clearance check looks, and only the network finds those.
        lying_at_m = rng.choice(np.arange(4, 44, 4), rng.binomial(3, 0.33), replace=False) + rng.random()
        spec = SceneSpec(
            street=street,
            switch=rng.random() < 0.55,
            gauge_m=rng.choice(_OTHER_GAUGES_M) if rng.random() < 0.05 else STANDARD_GAUGE_M,
            actors=rng.uniform(0.6, 1.8),
            empty_gauge=rng.random() < 0.35,
            placed=tuple(Placed("lying", run_m + along, rng.uniform(-1.4, 1.4)) for along in lying_at_m),
            speed_mps=run_m,
            run_m=run_m,
            ahead_m=260,
            behind_m=20,
        )
        scene = build_scene(int(rng.integers(FIRST_TRAINING_SEED, 2**40)), spec)
        for time_s in (0, 1):
            visibility_m = rng.uniform(80, 1000) if rng.random() < 0.04 else math.inf
            rig, image = _training_rig(rng, street), rng.random() < image_share
            shot = capture(scene, rig, time_s, image=image, visibility_m=visibility_m)
            yield shot.frame, shot.labels


def _training_rig(rng: np.random.Generator, street: bool) -> Rig:
    rig = overhead_rig(rng) if rng.random() < 0.09 else random_rig(rng)
    if rng.random() < (0.15 if street else 0.58):
        rig = replace(osdar23_rig(rng), camera=rig.camera)
        rig = rig.varied(rng) if rng.random() < 0.5 else rig
    return rig.facing_forward() if rng.random() < 0.8 else rig
