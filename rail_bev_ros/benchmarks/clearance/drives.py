"""The protocol of the drive benchmark: short runs at 10 Hz, over empty line or towards one object."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rail_bev_ros.benchmarks.clearance.trials import build_line
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.sim.capture import capture
from rail_bev_ros.sim.rigs import osdar23_rig
from rail_bev_ros.sim.spec import Placed, SceneSpec

FIRST_SEED = 3_100_000_000  # Training draws its seeds from 2**32 upwards.
RATE_HZ, SPEED_MPS = 10.0, 25.0
EMPTY_FRAMES, APPROACH_FRAMES = 41, 14
# What each kind of line fixes. The rest is left to the simulator.
LINES: dict[str, dict[str, Any]] = {
    "straight": {"radius_m": math.inf},
    "weeds": {"weeds": True},
    "platform": {"platform": True},
    "switch": {"switch": True},
    "rain": {},
    "fog": {},
    "tunnel": {"tunnel": True},
}
# Each object, and the nearest and farthest that it may be at the end of the approach. Lifts count from the
# bed.
OBJECTS = {
    "standing": (Placed("standing", 0), 8, 120),
    "lying": (Placed("lying", 0), 6, 20),
    "cube": (Placed("box", 0, size=(0.5, 0.5, 0.5)), 6, 40),
    "trunk": (Placed("box", 0, size=(0.45, 5, 0.45), yaw=0, lift_m=0.2), 10, 90),
    "beam": (Placed("box", 0, size=(0.4, 5, 0.4), yaw=0, lift_m=0.5), 60, 100),
    "shape": (Placed("unseen", 0, size=(0.9, 0.9, 0.9)), 8, 100),
}


@dataclass(frozen=True)
class Drive:
    """`role` is `empty` or the name of the object ahead."""

    seed: int
    role: str
    line: str
    spec: SceneSpec
    frames: int
    visibility_m: float
    rain_mm_h: float
    odometry: bool

    def gap_m(self, frame: int) -> float:
        """From the train to the middle of the object."""
        return self.spec.placed[0].along_m - SPEED_MPS * frame / RATE_HZ if self.spec.placed else math.inf


def draw_drive(seed: int, empty: bool) -> Drive:
    """Seven kinds of line against six objects, so that every object meets every kind equally often."""
    rng = np.random.default_rng([seed, 4])
    line, role = list(LINES)[seed % len(LINES)], "empty" if empty else list(OBJECTS)[seed % len(OBJECTS)]
    frames = EMPTY_FRAMES if empty else APPROACH_FRAMES
    run_m = SPEED_MPS * (frames - 1) / RATE_HZ
    spec = SceneSpec(empty_gauge=True, speed_mps=SPEED_MPS, run_m=run_m, **LINES[line])
    if not empty:
        thing, nearest_m, farthest_m = OBJECTS[role]
        along_m = run_m + rng.uniform(nearest_m, farthest_m)
        spec = replace(spec, placed=(replace(thing, along_m=along_m, lateral_m=rng.uniform(-1, 1)),))
    visibility_m = rng.uniform(100, 400) if line == "fog" else math.inf
    rain_mm_h = rng.uniform(5, 40) if line == "rain" else 0.0
    return Drive(seed, role, line, spec, frames, visibility_m, rain_mm_h, odometry=rng.random() < 0.5)


def draw_drives(empty: int, approaches: int, first_seed: int = FIRST_SEED) -> list[Drive]:
    return [draw_drive(first_seed + index, index < empty) for index in range(empty + approaches)]


def scan_drive(drive: Drive) -> Iterator[Frame]:
    """Each frame through the OSDaR23 rig, with no camera."""
    scene, rig = build_line(drive.seed, drive.spec), osdar23_rig(np.random.default_rng(drive.seed))
    for index in range(drive.frames):
        scan = capture(
            scene, rig, index / RATE_HZ, visibility_m=drive.visibility_m, rain_mm_h=drive.rain_mm_h
        )
        yield scan.frame if drive.odometry else replace(scan.frame, speed_mps=None)
