"""Late clouds and sensors on other clocks, on made-up clocks."""

import numpy as np
import pytest

from rail_bev_ros.nodes.onboard.lateness import DelayWatch, NodeTime
from rail_bev_ros.nodes.onboard.settings import NodeSettings

UNIX = 1.8e9
TIMES = np.arange(0, 20, 0.1)
CLOCKS = {"shared": UNIX, "uptime": 512.0, "tai": UNIX + 37, "old_bag": UNIX - 86_400}
any_clock = pytest.mark.parametrize("clock", CLOCKS.values(), ids=CLOCKS)


def causes(stamps, arrivals, simulated=None, **settings):
    """`arrivals` are seconds from the start; `simulated` is /clock at each of them."""
    watch = DelayWatch(NodeSettings(**settings))
    times = [NodeTime(UNIX + at) for at in arrivals] if simulated is None else simulated
    return [watch.check(*each) for each in zip(stamps, arrivals, times, strict=True)]


def late(*arguments, **settings):
    return np.array([bool(cause) for cause in causes(*arguments, **settings)])


@any_clock
def test_the_usual_delay_is_on_time(clock):
    assert not late(clock + TIMES, TIMES + np.random.default_rng(0).uniform(0.1, 0.19, len(TIMES))).any()


@pytest.mark.parametrize("delay_s", [0.6, 5, 55])
def test_on_a_shared_clock_even_the_first_cloud_is_late(delay_s):
    assert all(f"{delay_s:.1f} s after its stamp" in cause for cause in causes(UNIX + TIMES, TIMES + delay_s))


def test_a_clock_that_is_known_to_be_behind_can_be_declared():
    assert not late(UNIX + TIMES - 18, TIMES, other_clock_s=0).any()


@any_clock
@pytest.mark.parametrize("growth", [0.11, 1.1, 9.0])
def test_a_queue_that_builds_up_stays_late_however_long_it_gets(clock, growth):
    assert (late(clock + TIMES, TIMES * (1 + growth)) == (TIMES * growth > 0.5)).all()


@any_clock
def test_a_backlog_is_late_until_it_has_drained(clock):
    arrivals = np.where(TIMES < 5, TIMES, np.maximum(TIMES, 10.05))
    assert (late(clock + TIMES, arrivals) == (arrivals - TIMES > 0.5)).all()


def test_a_stamp_that_sticks_stays_late():
    arrivals = np.arange(0.05, 200, 0.1)
    assert late(np.full(len(arrivals), UNIX), arrivals)[5:].all()


@pytest.mark.parametrize("stamps", [7 + np.arange(200) % 30 / 10, np.full(200, 7.0), np.zeros(200)])
def test_a_bag_that_loops_and_a_driver_that_stamps_nothing_are_on_time(stamps):
    assert not late(stamps, TIMES).any()


@pytest.mark.parametrize("drift", [-1e-4, 1e-4])
def test_a_clock_may_drift_all_day(drift):
    arrivals = np.arange(0, 86_400, 10.0)
    assert not late(512 + arrivals * (1 + drift), arrivals).any()


def test_setting_the_nodes_clock_does_not_make_another_clock_late():
    assert not late(512 + TIMES, TIMES, [NodeTime(UNIX + at + 3600 * (at > 5)) for at in TIMES]).any()


@any_clock
@pytest.mark.parametrize("rate", [0.1, 4])
def test_simulated_time_may_start_late_run_at_any_rate_and_pause(clock, rate):
    simulated = [NodeTime(0.0), *(NodeTime(UNIX + at + 0.1, True) for at in TIMES[1:])]
    assert not late(clock + TIMES, TIMES / rate + 100 * (TIMES > 9), simulated).any()


def test_a_delay_that_was_recorded_shows_in_simulated_time():
    assert late(40 + TIMES, TIMES, [NodeTime(45 + at, True) for at in TIMES]).all()
