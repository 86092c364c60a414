"""The start of one drive for each target that `bench drives` misses, with the shipped weights."""

from dataclasses import replace
from itertools import islice

import pytest

from rail_bev_ros.benchmarks.clearance.drives import FIRST_SEED, SPEED_MPS, draw_drive, scan_drive
from rail_bev_ros.benchmarks.clearance.run import run_drive
from rail_bev_ros.motion.odometer import Odometer
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.settings import load_settings


def missed(reason):
    return pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason)


@pytest.fixture(scope="module")
def start():
    pipeline = Pipeline(load_settings(None, {"device": "cpu"}))

    def start(number, frames):
        return run_drive(pipeline, replace(draw_drive(FIRST_SEED + number, number < 50), frames=frames))

    return start


def speeds(number, frames):
    scans = islice(scan_drive(draw_drive(FIRST_SEED + number, empty=False)), frames)
    return [step.speed_mps for step in map(Odometer().update, scans)]


@missed("3.6% of frames are blocked, and 6 of 50 drives reach `brake`.")
def test_an_empty_line_is_not_blocked_and_gives_no_brake(start):
    assert [(m.status.state, m.status.level) for m in start(27, 2)] == [("clear", "none")] * 2


@missed("81% are, where 95% should be.")
def test_a_lying_person_within_40_m_blocks(start):
    assert start(207, 1)[0].found


@missed("97% of objects do.")
def test_a_beam_keeps_one_id(start):
    assert set.intersection(*(moment.ids for moment in start(156, 3)))


@missed("98% of speeds are.")
def test_the_speed_from_the_lidar_is_within_3_percent():
    assert speeds(113, 3)[2] == pytest.approx(SPEED_MPS, rel=0.03)


@pytest.mark.parametrize("tunnel", [210, 252])
def test_the_pattern_of_the_beams_in_a_tunnel_is_not_taken_for_standing_still(tunnel):
    assert speeds(tunnel, 3) == [None] * 3
