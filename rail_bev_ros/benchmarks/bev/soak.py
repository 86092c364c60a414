"""The soak benchmark: whether memory and latency stay flat over many frames, bad ones included."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from rail_bev_ros.benchmarks.clearance.trials import FIRST_SEED
from rail_bev_ros.benchmarks.memory import resident_bytes
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.sweeps import Motion, Sweep, SweepMerger
from rail_bev_ros.sim.capture import capture
from rail_bev_ros.sim.rigs import osdar23_rig
from rail_bev_ros.sim.scene import build_scene
from rail_bev_ros.sim.spec import SceneSpec

WINDOWS = 10
MAX_GROWTH = 0.02
_SCANS = 8
_SPEED_MPS = 15.0


class Window(NamedTuple):
    """A stretch of the run that ends at `frames`, and the memory in use by then."""

    frames: int
    resident_mb: float
    gpu_mb: float
    p50_ms: float
    p99_ms: float
    unknown: int


def soak(pipeline: Pipeline, frames: int, device: torch.device) -> Iterator[Window]:
    """Loop a short run at changing point counts. Each 100th cloud is all NaN; each 1000th stamp jumps."""
    scene = build_scene(FIRST_SEED, SceneSpec(speed_mps=_SPEED_MPS, run_m=15))
    rng = np.random.default_rng(0)
    rig = osdar23_rig(rng)
    scans = [capture(scene, rig, step / 10, image=True) for step in range(min(_SCANS, frames))]
    merger = SweepMerger(pipeline.settings)
    for window in np.array_split(np.arange(frames), min(WINDOWS, frames)):
        seconds, unknown = [], 0
        for index in window.tolist():
            scan = scans[index % len(scans)]
            count = len(scan.time_s) - int(rng.integers(len(scan.time_s) // 10))
            points = scan.frame.points[:count] * (np.nan if index % 100 == 99 else 1)
            started = time.perf_counter()
            sweep = Sweep(index % 1000 / 10, None, points[:, :3], points[:, 3])
            result = pipeline.process(merger.merge([sweep], Motion(_SPEED_MPS), scan.frame.image, rig.camera))
            result.to_json()
            seconds.append(time.perf_counter() - started)
            unknown += result.status.state == "unknown"
        gpu_bytes = torch.cuda.memory_reserved(device) if device.type == "cuda" else 0
        p50, p99 = (1000 * np.percentile(seconds, [50, 99])).tolist()
        yield Window(int(window[-1]) + 1, resident_bytes() / 1e6, gpu_bytes / 1e6, p50, p99, unknown)


def memory_growth(windows: list[Window]) -> float:
    """By what share host or GPU memory grew after the first window, in which the allocators settle."""
    first, last = windows[0], windows[-1]
    return max(last.resident_mb / first.resident_mb, last.gpu_mb / max(first.gpu_mb, 1)) - 1
