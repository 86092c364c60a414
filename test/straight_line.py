"""A line that can be checked on paper: a flat bed, upright blocks, and a LiDAR that scans them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.scenes import Detections, Frame
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.settings import load_settings

BED_M = -0.2
ORIGIN = (0.0, 0.0, 2.1)


class Block(NamedTuple):
    """Ranges in x, y and z. A dark block stops rays and returns none. Rays sink `porous_m` into a plant."""

    x: tuple
    y: tuple
    z: tuple
    dark: bool = False
    porous_m: float = 0.0


MASTS = [Block((x, x + 0.3), (-3.3, -3.0), (BED_M, 7)) for x in (50, 100, 150, 200)]

_PLACES = np.random.default_rng(0).uniform((-10, 5, 0.5), (90, 16, 5), (60, 3))
HUTS = [
    Block((x, x + 1), (y, y + 1) if k % 2 else (-y - 1, -y), (BED_M, z))
    for k, (x, y, z) in enumerate(_PLACES)
]
RINGS_DEG = np.arange(-24.9, 3, 0.4)


def cube(x, y=0.0, side=0.7, dark=False):
    return Block((x, x + side), (y - side / 2, y + side / 2), (BED_M, BED_M + side), dark)


def weed(x, y):
    return Block((x, x + 0.4), (y, y + 0.4), (BED_M, 0.3), porous_m=0.3)


def scan(blocks=(), origin=ORIGIN, rings_deg=None, ground_m=70.0, reach_m=250.0, masts=MASTS, seed=0):
    """Points (N, 4). The bed's returns thin out towards `ground_m`, as grazing returns do."""
    rng = np.random.default_rng(seed)
    if rings_deg is None:
        wide = rng.uniform((-45, -40), (45, 10), (25_000, 2))
        azimuth, elevation = np.radians(np.vstack([wide, rng.normal((0, -1.5), (3, 2), (25_000, 2))])).T
    else:
        azimuth, elevation = np.radians(np.meshgrid(np.arange(-45, 45, 0.15), rings_deg)).reshape(2, -1)
    rays = np.column_stack([np.ones_like(azimuth), np.tan(azimuth), np.tan(elevation) / np.cos(azimuth)])
    with np.errstate(divide="ignore", invalid="ignore"):
        run = np.where(rays[:, 2] < 0, (BED_M - origin[2]) / rays[:, 2], np.inf)
        returns = run < ground_m + rng.logistic(-8, 5, len(run))
        for block in (*blocks, *masts):
            low, high = ((np.array(block[:3])[:, k] - origin) / rays for k in (0, 1))
            enters, leaves = np.minimum(low, high).max(axis=1), np.maximum(low, high).min(axis=1)
            enters = enters + (rng.exponential(block.porous_m, len(run)) if block.porous_m else 0)
            hit = (enters < leaves) & (enters > 0) & (enters < run)
            run[hit], returns[hit] = enters[hit], not block.dark
    returns &= run < reach_m
    xyz = origin + rays[returns] * (run[returns] + rng.normal(0, 0.01, returns.sum()))[:, None]
    return with_points(np.zeros((0, 4)), xyz)


def with_points(points, xyz):
    return np.vstack([points, np.column_stack([xyz, np.zeros(len(xyz))])]).astype(np.float32)


def track(length_m=180.0, y=0.0, z=0.0, sigma=None, start_m=0.0, ego=True):
    """`y`, `z` and `sigma` are numbers or functions of x."""
    x = np.arange(start_m, length_m + 0.1, 2.0)
    y, z, sigma = (v(x) if callable(v) else np.full_like(x, v or 0) for v in (y, z, sigma))
    return Track.from_centre(np.column_stack([x, y, z]), ego=ego, sigma_m=np.column_stack([sigma, sigma]))


class Oracle:
    """A detector that answers with whatever the test has put in it."""

    def __init__(self, tracks=None, boxes=()):
        self.tracks, self.boxes = [track()] if tracks is None else tracks, list(boxes)

    def __call__(self, frame):
        return Detections(self.tracks, self.boxes, camera_used=frame.image is not None)


def pipeline(detector=None, **settings):
    """Settings are named with `__` for the dot."""
    named = {name.replace("__", "."): value for name, value in settings.items()}
    return Pipeline(load_settings(None, named), detector or Oracle())


def judge(points, tracks=None, boxes=(), origin=ORIGIN, speed_mps=None, **settings):
    frame = Frame(0.0, points, origins=origin and np.array([origin]), speed_mps=speed_mps)
    return pipeline(Oracle(tracks, boxes), **settings).process(frame)


def shifted(blocks, by_m):
    return [block._replace(x=tuple(x - by_m for x in block.x)) for block in blocks]


def drive(frames, speed_mps=10.0, blocks=(), boxes_at=lambda t: (), edit=lambda frame: frame, **settings):
    """The results at 10 Hz. Blocks and boxes are placed on the ground, from where the train starts."""
    oracle = Oracle()
    line, results = pipeline(oracle, **settings), []
    for index in range(frames):
        time_s, run_m = index / 10, speed_mps * index / 10
        oracle.boxes = [replace(b, center=(b.center[0] - run_m, *b.center[1:])) for b in boxes_at(time_s)]
        points = scan(shifted(blocks, run_m), masts=shifted(MASTS, run_m), seed=index)
        frame = Frame(time_s, points, origins=np.array([ORIGIN]), speed_mps=speed_mps)
        results.append(line.process(edit(frame)))
    return results


def person(x, y=0.0, score=0.9, z=0.7):
    return Box("pedestrian", score, (x, y, z), (0.5, 0.5, 1.8), 0.0)
