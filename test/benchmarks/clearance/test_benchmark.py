from collections import Counter
from dataclasses import replace

import pytest
import torch
from straight_line import pipeline

from rail_bev_ros.benchmarks.bev.soak import Window, memory_growth, soak
from rail_bev_ros.benchmarks.clearance import drive_scores
from rail_bev_ros.benchmarks.clearance.drives import draw_drives
from rail_bev_ros.benchmarks.clearance.run import run_drive, run_trials
from rail_bev_ros.benchmarks.clearance.scores import Outcome, figures, report
from rail_bev_ros.benchmarks.clearance.trials import FIRST_SEED, Trial, draw_trial
from rail_bev_ros.onboard.results import Status
from rail_bev_ros.sim.spec import Placed, SceneSpec


def test_a_third_of_every_role_lies_on_a_tight_curve():
    trials = [draw_trial(seed) for seed in range(FIRST_SEED, FIRST_SEED + 102)]
    tight = Counter(trial.role for trial in trials if abs(trial.spec.radius_m) < 600)
    assert {role: 3 * count for role, count in tight.items()} == Counter(trial.role for trial in trials)


def test_figures_that_can_be_checked_on_paper():
    def outcome(role, state, clear_m):
        placed = () if role == "empty" else (Placed(role, 50, size=(0.8, 0.8, 0.8)),)
        status = Status(state, clear_m, "", blocked_m=clear_m if state == "blocked" else None)
        return Outcome(Trial(0, role, "straight", SceneSpec(placed=placed)), status, 0)

    outcomes = [
        *(
            outcome("unseen", *said)
            for said in [("blocked", 49.6), ("blocked", 20), ("clear", 49), ("clear", 90)]
        ),
        *(
            outcome("empty", *said)
            for said in [("clear", 120), ("clear", 140), ("unknown", 0), ("blocked", 110)]
        ),
    ]
    measured = [(figure.value, figure.met) for figure in figures(outcomes) if figure.frames]
    assert measured == [(0.25, False), (0.25, False), (0.25, False), (0.25, None), (115, True)]
    assert len(report(outcomes)["failures"]) == 5
    lying = figures([outcome("lying", "clear", 49), outcome("lying", "clear", 90)])
    assert {f.name: f.value for f in lying}["clear past a lying person"] == 0.5


def test_trials_run_through_the_pipeline():
    seed = next(s for s in range(102) if (draw_trial(s).role, draw_trial(s).line) == ("unseen", "straight"))
    (outcome,) = run_trials(pipeline(), range(seed, seed + 1), camera=False)
    assert outcome.found
    assert outcome.returns > 10


def test_every_object_is_approached_on_every_kind_of_line_equally_often():
    drives = draw_drives(50, 210)
    assert set(Counter((d.role, d.line) for d in drives if d.role != "empty").values()) == {5}
    assert sum(d.spec.run_m for d in drives if d.role == "empty") == 5000


def test_drive_figures_that_can_be_checked_on_paper():
    drives = {drive.role: replace(drive, odometry=False) for drive in draw_drives(1, 6)}

    def moment(role, past_m, **more):
        status = Status("clear", min(drives[role].gap_m(1) + past_m, 150), "")._replace(**more)
        return drive_scores.Moment(drives[role], 1, status, [], {})

    moments = [
        moment("trunk", 5),
        moment("trunk", -1),
        moment("cube", 5, low_m=4.0),
        moment("empty", 0, speed_mps=25.5),
        moment("empty", 0, speed_mps=27.0, state="blocked", level="brake"),
    ]
    measured = {figure.name: (figure.value, figure.frames) for figure in drive_scores.figures(moments)}
    assert measured["clear past a promised object"] == measured["empty line blocked"] == (0.5, 2)
    assert measured["speed from the LiDAR within 3%"] == measured["empty line without `brake`"] == (0.5, 2)
    assert measured["speed from the LiDAR known"] == (0.4, 5)
    assert len(drive_scores.report(moments)["failures"]) == 2


def test_a_drive_runs_through_the_pipeline():
    drive = next(d for d in draw_drives(0, 42) if (d.role, d.line) == ("standing", "straight"))
    first, second = run_drive(pipeline(), replace(drive, frames=2))
    assert first.gap_m - second.gap_m == pytest.approx(2.5)
    assert not (first.passed or second.passed)


def test_the_soak_measures_growth_after_its_first_window():
    assert [window.frames for window in soak(pipeline(), 2, torch.device("cpu"))] == [1, 2]
    assert memory_growth([Window(1, 400, 0, 1, 1, 0), Window(2, 500, 0, 1, 1, 0)]) == 0.25
