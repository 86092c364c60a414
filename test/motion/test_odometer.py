import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import straight_line
from straight_line import BED_M, HUTS, RINGS_DEG, Block, scan, shifted

from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.motion.odometer import Odometer

TUNNEL = [Block((-50, 400), (y, y + 1), (BED_M, 6)) for y in (-4, 3)] + [Block((-50, 400), (-4, 4), (5.5, 6))]


def frames(blocks, speed_mps, count=4):
    runs = enumerate(speed_mps * np.arange(count) / 10)
    return [Frame(k / 10, scan(shifted(blocks, m), rings_deg=RINGS_DEG, masts=(), seed=k)) for k, m in runs]


def speeds(frames):
    return [step.speed_mps for step in map(Odometer().update, frames)]


@pytest.mark.parametrize("speed_mps", [-6.0, 0.0, 4.0, 22.0, 55.0])
def test_the_lidar_shows_the_speed_from_a_moving_start(speed_mps):
    first, *later = speeds(frames(HUTS, speed_mps))
    assert first is None
    assert later == pytest.approx([speed_mps] * 3, rel=0.03, abs=0.05)


@pytest.mark.parametrize("blocks", [TUNNEL, []], ids=["tunnel", "plain"])
def test_where_nothing_shows_motion_the_speed_is_unknown_and_not_zero(blocks):
    assert speeds(frames(blocks, 20.0)) == [None] * 4


def test_odometry_comes_first_unless_it_is_not_finite():
    given = zip(frames(HUTS, 20.0), (7.0, 7.0, np.nan, np.nan), strict=True)
    assert speeds([replace(frame, speed_mps=speed) for frame, speed in given])[:3] == [7, 7, None]


@pytest.mark.parametrize("stamp", [-3.0, 60.0])
def test_a_jump_in_time_starts_afresh(stamp):
    *before, last = frames(HUTS, 20.0, 3)
    odometer = Odometer()
    *_, step = map(odometer.update, [*before, replace(last, stamp=stamp)])
    assert (step.follows, step.speed_mps, odometer.speed_mps) == (False, None, 0)


def test_without_small_gicp_the_speed_is_unknown_and_one_line_says_why():
    program = """
import sys
sys.modules["small_gicp"] = None
from straight_line import HUTS, Frame, pipeline, scan, shifted
line = pipeline()
for k in range(2):
    result = line.process(Frame(k / 10, scan(shifted(HUTS, k))))
print(result.status.state, result.status.speed_mps, *result.warnings)
"""
    folder = Path(straight_line.__file__).parent
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=folder, text=True)
    assert printed.startswith("clear None motion from the LiDAR alone needs small_gicp: pip install")
