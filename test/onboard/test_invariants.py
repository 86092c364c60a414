"""What holds of `clear_m` in any scene."""

from dataclasses import replace

import numpy as np
import pytest
from straight_line import BED_M, ORIGIN, Block, Oracle, cube, judge, pipeline, scan, track, weed

from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY, pose_from_xyz_rpy
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.settings import load_settings
from rail_bev_ros.sim.capture import capture
from rail_bev_ros.sim.rigs import osdar23_rig
from rail_bev_ros.sim.scene import build_scene
from rail_bev_ros.sim.spec import Placed, SceneSpec

every_scene = pytest.mark.parametrize("seed", range(12))


def scene(seed):
    """The random numbers, the arguments of `scan`, and the track's deviation for each metre."""
    rng = np.random.default_rng(seed)
    weeds = [weed(rng.uniform(5, 90), rng.uniform(-1.5, 1)) for _ in range(rng.integers(4))]
    rings = None if seed % 2 else np.arange(-24.9, 5, rng.uniform(0.15, 0.6))
    ranges = {"ground_m": rng.uniform(50, 90), "reach_m": rng.choice([70, 130, 250])}
    blocks = weeds + [cube(rng.uniform(10, 90), rng.uniform(-1, 1))] * (seed % 3 == 0)
    return rng, {"blocks": blocks, "rings_deg": rings, "seed": seed, **ranges}, rng.uniform(1e-4, 1e-3)


def without_weeds(arguments):
    """The promise does not cover them, so hiding one may take a doubt away."""
    return arguments | {"blocks": [block for block in arguments["blocks"] if not block.porous_m]}


def clear_m(points, sigma_per_m):
    return judge(points, [track(sigma=lambda x: 0.01 + x * sigma_per_m)]).status.clear_m


@every_scene
def test_more_uncertainty_never_lengthens_it(seed):
    _, arguments, sigma = scene(seed)
    points = scan(**arguments)
    lengths = [clear_m(points, sigma * factor) for factor in (1, 2, 4, 10)]
    assert lengths == sorted(lengths, reverse=True)


@every_scene
def test_older_data_or_a_failed_sensor_never_lengthens_it(seed):
    arguments = without_weeds(scene(seed)[1])
    origins = np.array([ORIGIN, (0, 0.7, 1.5)])
    first, second = scan(**arguments), scan(origin=origins[1], **arguments | {"reach_m": 45})
    both = Frame(
        0.0, np.vstack([first, second]), sensor=np.repeat(np.uint8([0, 1]), [len(first), len(second)])
    )
    fresh, stale, failed = (
        pipeline().process(frame).status.clear_m
        for frame in (
            replace(both, origins=origins),
            replace(both, origins=origins * [[np.nan], [1]]),
            Frame(0.0, second, origins=origins[1:]),
        )
    )
    assert max(stale, failed) <= fresh


@every_scene
def test_values_that_are_not_finite_never_lengthen_it(seed):
    rng, arguments, sigma = scene(seed)
    points = scan(**arguments)
    wild = points[rng.integers(len(points), size=500)]
    wild[np.arange(500), rng.integers(3, size=500)] = rng.choice([np.nan, np.inf, -np.inf], 500)
    assert clear_m(np.vstack([points, wild]), sigma) <= clear_m(points, sigma)


@every_scene
def test_a_solid_in_the_gauge_never_lengthens_it(seed):
    rng, arguments, sigma = scene(seed)
    arguments = without_weeds(arguments)
    before = clear_m(scan(**arguments), sigma) + 0.05  # Each scan has range noise of its own.
    for _ in range(4):
        x, y, z = rng.uniform((5, -1.4, BED_M), (170, 0.4, 1.5))
        length, width, height = rng.uniform(0.1, 1, 3)
        solid = Block((x, x + length), (y, y + width), (z, z + height), dark=rng.random() < 0.3)
        assert clear_m(scan(**arguments | {"blocks": [*arguments["blocks"], solid]}), sigma) <= before


@pytest.mark.xfail(strict=True, reason="Its returns are the evidence that light comes back from so far.")
def test_a_solid_beside_the_track_never_lengthens_it():
    wall = Block((170, 171), (3, 9), (BED_M, 6))
    assert clear_m(scan([wall], masts=()), 1e-4) <= clear_m(scan(masts=()), 1e-4)


@every_scene
def test_an_image_and_a_long_track_show_nothing_to_be_free(seed):
    rng, arguments, _ = scene(seed)
    reach_m = rng.uniform(20, 90)
    intrinsics = np.array([[300.0, 0, 160], [0, 300, 100], [0, 0, 1]])
    camera = Camera(320, 200, intrinsics, pose_from_xyz_rpy((0, 0, 2, 0, 0, 0)) @ OPTICAL_IN_BODY)
    frame = Frame(0.0, scan(**arguments | {"reach_m": reach_m}), origins=np.array([ORIGIN]))
    image = rng.integers(0, 255, (200, 320, 3), np.uint8)
    result = pipeline(Oracle([track(250)])).process(replace(frame, image=image, camera=camera))
    assert result.camera_used
    assert result.status.clear_m <= min(reach_m, pipeline(Oracle([track(250)])).process(frame).status.clear_m)


@every_scene
def test_a_track_that_jumps_away_from_an_object_does_not_clear_it(seed):
    rng, oracle = np.random.default_rng(seed), Oracle([track(sigma=lambda x: 0.01 + x / 1000)])
    x, bend, line = rng.uniform(25, 70), rng.choice([-1, 1]) * rng.uniform(2, 4), pipeline(oracle)
    for index in range(4):
        if index == 3:
            oracle.tracks = [track(y=lambda at: bend * (at / x) ** 2, sigma=lambda x: 0.01 + x / 1000)]
        frame = Frame(
            index / 10, scan([cube(x - index)], seed=index), origins=np.array([ORIGIN]), speed_mps=10
        )
        assert line.process(frame).status.clear_m <= x - index + 0.1


@pytest.mark.parametrize("seed", [1, 2])
def test_what_blocks_without_an_image_ends_it_with_that_of_another_line(seed):
    rig, line = osdar23_rig(np.random.default_rng(seed)), Pipeline(load_settings(None, {"device": "cpu"}))
    spec = SceneSpec(radius_m=np.inf, empty_gauge=True, placed=(Placed("standing", 30 * seed + 10),))
    frame = capture(build_scene(seed, spec), rig).frame
    other = capture(build_scene(seed + 10, SceneSpec(radius_m=250.0)), rig, image=True).frame
    blocked_m = line.process(frame).status.blocked_m
    assert blocked_m == pytest.approx(30 * seed + 10, abs=1)
    line.reset()
    result = line.process(replace(frame, image=other.image, camera=other.camera))
    assert result.camera_used and result.status.clear_m <= blocked_m + 0.5
