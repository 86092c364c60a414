"""The run report, from results that are small enough to check on paper."""

import numpy as np
import pytest

from rail_bev_ros.evaluation.reports.run import write_run_report
from rail_bev_ros.evaluation.run_log import MOST_CAUSES, MOST_EVENTS, MOST_PICTURES, MOST_POINTS, RunLog
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.onboard.results import Perception, Status
from rail_bev_ros.sources.readings import Reading

FRAME = Frame(0, np.zeros((0, 4), np.float32))
CLEAR = Status("clear", 90.0, "seen to 90 m: the track drops behind a crest", 70.0, speed_mps=10.0)
WARNED = CLEAR._replace(level="warning")
BLOCKED = WARNED._replace(state="blocked", clear_m=80.0, blocked_m=80.0, reason="car 1 in gauge")
BRAKING = BLOCKED._replace(level="brake", clear_m=7.0, blocked_m=7.0)
NO_SPEED = {"speed_mps": None, "stopping_m": None}


def logged(statuses, consecutive=True):
    log = RunLog(lambda _, result: f"{result.stamp:.1f}".encode())
    for index, status in enumerate(statuses):
        reading = Reading(f"<b>{index}\udcff", index / 10, consecutive=consecutive)
        log.add(reading, FRAME, Perception(reading.stamp, status))
    log.end_event()
    return log


def page(log, tmp_path):
    write_run_report(tmp_path / "report.html", "<b>run", log)
    text = (tmp_path / "report.html").read_text()
    assert "<title>Rail-BEV run: &lt;b&gt;run" in text and "<b>" not in text and "nan" not in text
    return text


def test_events_causes_and_rates(tmp_path):
    log = logged([CLEAR, WARNED, BLOCKED, BRAKING, BRAKING, WARNED, CLEAR, WARNED, *[CLEAR] * 93])
    assert [(e.kind, e.frames, e.picture) for e in log.events] == [
        ("brake", 5, b"0.3"),
        ("warning", 1, b"0.7"),
    ]
    assert log.causes == {"the track drops behind a crest": 98, "something is in the gauge": 3}
    assert log.distance_m == pytest.approx(100)
    text = page(log, tmp_path)
    assert ">20.00<" in text and ">97.0%<" in text and text.count("<img") == 2


def test_an_alarm_where_the_speed_is_unknown_is_in_no_rate(tmp_path):
    log = logged([*[CLEAR] * 11, BLOCKED._replace(**NO_SPEED), *[CLEAR] * 10])
    assert (log.kinds.total(), log.measured_kinds.total(), round(log.distance_m)) == (1, 0, 20)
    assert page(log, tmp_path).count("<polyline") == 6, "the speed and the stopping distance have a gap"


@pytest.mark.parametrize("count", [1, 3])
def test_unrelated_clouds_have_no_distance_and_share_no_event(count, tmp_path):
    log = logged([BLOCKED._replace(**NO_SPEED)] * count, consecutive=False)
    assert len(log.events) == count and "No distance is known" in page(log, tmp_path)


def test_a_long_run_stays_small_and_keeps_its_worst(tmp_path):
    faults = [Status("unknown", 0.0, f"fault {'x' * count}")._replace(clear_m=50.0) for count in range(40)]
    log = logged([*[WARNED, CLEAR] * 2500, BRAKING, *faults])
    assert (len(log.events), log.kinds.total()) == (MOST_EVENTS, 2501) and len(log.causes) <= MOST_CAUSES + 1
    assert log.events[0].kind == "brake" and sum(bool(e.picture) for e in log.events) == MOST_PICTURES
    assert len(log.timeline.least("clear_m")) <= MOST_POINTS and log.timeline.least("clear_m").min() == 7
    assert len(page(log, tmp_path)) < 200_000
