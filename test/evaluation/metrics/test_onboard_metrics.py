"""Cases small enough to work on paper."""

from dataclasses import replace

import numpy as np
import plain_recordings
import pytest
from straight_line import Oracle, track

from rail_bev_ros.evaluation import variants
from rail_bev_ros.evaluation.metrics.boxes import Matches, match_boxes
from rail_bev_ros.evaluation.metrics.rails import rail_errors, rail_overlap, summarise_errors
from rail_bev_ros.evaluation.metrics.status import gauge_truth, summarise_statuses
from rail_bev_ros.evaluation.onboard import Sample, evaluate
from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.io.report import Chart, Section, Table, write_metrics, write_report
from rail_bev_ros.onboard.results import Status
from rail_bev_ros.onboard.settings import OnboardSettings

PEDESTRIAN, CAR, OBSTACLE = range(3)


def box(x, y=0.0, score=1.0, label="pedestrian", size=(0.6, 0.6, 1.8), yaw=0.0):
    return Box(label, score, (x, y, size[2] / 2 - 0.2), size, yaw)


def matched(boxes, truth, rule="centre", tracks=(), ignored=()):
    return match_boxes(boxes, Labels(list(tracks), truth, list(ignored)))[rule]


def test_average_precision_of_hit_miss_hit():
    # Precision is 1 for 49 steps, 1/2 at recall 0.5, and then rises evenly to 2/3: 49 + 0.5 + 25 + 4.25.
    matches = matched([box(20, score=0.7), box(10, score=0.9), box(30, score=0.8)], [box(10), box(20)])
    assert matches.average_precision(PEDESTRIAN) == pytest.approx(0.7875)


def test_scores_rank_across_frames():
    frames = [
        matched([box(10, score=0.9), box(30, score=0.1)], [box(10)]),
        matched([box(9, score=0.5)], [box(9), box(70), box(80)]),
    ]
    assert Matches.join(frames).average_precision(PEDESTRIAN) == pytest.approx((49 + 2 / 3) / 100)


def test_a_class_without_labels_is_not_applicable_and_one_without_predictions_is_zero():
    matches = matched([box(10), box(30, label="obstacle")], [box(10), box(20, label="car")])
    assert [matches.average_precision(label) for label in range(3)] == [1, 0, None]
    assert matches.mean_average_precision() == 0.5
    assert matched([], []).mean_average_precision() is None


@pytest.mark.parametrize(("label", "limit_m"), [("pedestrian", 1), ("car", 2), ("obstacle", 2)])
def test_matching_distances(label, limit_m):
    truth = [box(10, label=label)]
    assert matched([box(10, limit_m, label=label)], truth).counts == (1, 0, 0)
    assert matched([box(10, limit_m + 0.01, label=label)], truth).counts == (0, 1, 1)


def test_a_label_is_matched_once_and_only_by_its_class():
    assert matched([box(10), box(10.1, score=0.5), box(10, label="car")], [box(10)]).counts == (1, 2, 0)


def test_a_hit_across_a_bands_edge_counts_in_its_labels_band():
    matches = matched([box(50.3), box(120)], [box(49.8), box(150)])
    assert [matches.average_precision(PEDESTRIAN, band) for band in range(3)] == [1, None, 0]


def test_what_is_ignored_or_outside_the_area_is_not_scored():
    ignored = [box(30), box(80, 4, label="", size=(40, 3, 4))]
    boxes = [box(30.5), box(95, 4, label="car"), box(260), box(20, 46), box(249.9), box(30, label="car")]
    assert matched(boxes, [box(250.2), box(-5)], ignored=ignored).counts == (0, 1, 0)


def test_the_ellipse_lies_along_the_track():
    slanted = [track(y=lambda x: x)]
    for (x, y), hits in {(0.6, 0.6): 1, (0.3, -0.3): 0, (0.6, 0): 0}.items():
        assert matched([box(20 + x, 20 + y)], [box(20, 20)], "rail_aligned", slanted).counts[0] == hits
        assert matched([box(20 + x, 20 + y)], [box(20, 20)], "oracle_centre", slanted).counts[0] == 1
    assert matched([box(20.9)], [box(20)], "rail_aligned").counts[0] == 1
    assert matched([box(21.5)], [box(20)], "oracle_centre").counts[0] == 0


def test_rail_overlap_in_cells():
    # 100 m of two rails is 500 rows of 4 cells.
    labels = Labels([track(100)], [])
    assert rail_overlap([track(100)], labels) == (2000, 2000, 2000)
    assert rail_overlap([track(100, y=0.2)], labels) == (1000, 3000, 3000)
    assert rail_overlap([track(50), track(100, y=4, ego=False)], labels) == (1000, 4000, 4000)
    assert rail_overlap([], labels) == (0, 2000, 2000)
    assert rail_overlap([], Labels([], [])) == (0, 0, 0)


def test_unlabelled_track_is_unknown_only_where_the_labels_say_so():
    predicted, labels = [track(200), track(200, y=4, ego=False)], Labels([track(100)], [])
    assert rail_overlap(predicted, labels) == (2000, 8000, 8000)
    assert rail_overlap(predicted, replace(labels, ego_ahead=track(250))) == (2000, 6000, 8000)
    assert rail_overlap(predicted, replace(labels, partial=True)) == (2000, 2000, 8000)
    assert rail_overlap([track(100, y=0.6)], replace(labels, partial=True)) == (0, 4000, 4000)


def test_rail_error_and_the_share_that_was_covered():
    labels = Labels([track(60)], [], ego_ahead=track(120))
    errors = np.stack(
        [rail_errors(track(86, y=lambda x: x / 1000 + 1e-9), labels), rail_errors(None, labels)]
    )
    assert summarise_errors(errors, 0, 50) == pytest.approx(
        {"p50_m": 0.026, "p95_m": 0.048, "covered": 0.5}, abs=5e-4
    )
    assert summarise_errors(errors, 50, 120)["covered"] == pytest.approx(35.5 / 140, abs=0.003)
    assert summarise_errors(errors, 120, 250) == {"p50_m": None, "p95_m": None, "covered": None}


def test_clearance_against_labels():
    def truth(*boxes, **more):
        return gauge_truth(Labels([track(y=lambda x: x / 10)], list(boxes), **more), OnboardSettings())

    person, low, beside = truth(box(50, 5)), truth(box(50, 5, size=(1, 1, 0.3))), truth(box(50, 0))
    assert person.must_block_m == pytest.approx(49.9, abs=0.1)
    assert low.must_block_m == np.inf > low.may_block_m and beside.may_block_m == np.inf
    blocked, clear = Status("blocked", 49.9, "", blocked_m=49.9), Status("clear", 100, "")
    outcomes = [(blocked, person), (clear, person), (blocked, low), (blocked, beside), (clear, beside)]
    outcomes += [(blocked, truth(partial=True)), (Status("unknown", 0, ""), None)]
    assert {name: tuple(figure.values()) for name, figure in summarise_statuses(outcomes).items()} == {
        "blocked_by_object": (0.5, 2),
        "clear_past_object": (0.5, 2),
        "blocked_when_empty": (0.5, 2),
        "unknown": (1 / 7, 7),
        "median_clear_m_when_empty": (49.9, 3),
    }


def test_the_sweep_runs_the_network_once_for_each_input():
    seen = []

    def detector(frame):
        seen.append(frame)
        return Oracle(boxes=[plain_recordings.PERSON] * (frame.image is not None))(frame)

    samples = [Sample("", plain_recordings.frame(seed), plain_recordings.LABELS) for seed in range(2)]
    metrics = evaluate(samples, OnboardSettings(), sweep=True, detector=detector).metrics()
    assert len(seen) == 2 * 7 and (metrics["mAP"], metrics["rail_iou"], metrics["RA_mAP"]) == (1, 1, 1)
    assert [row["mAP"] for row in metrics["ablation"].values()] == [0, 1, 1, 1]
    assert metrics["robustness"]["camera off"]["clearance"]["blocked_by_object"]["value"] == 1


def test_the_spoilers_do_what_they_say():
    frame, rng = plain_recordings.frame(), np.random.default_rng(0)
    turned = variants.miscalibrated(frame, rng, 2).camera.pose
    assert np.degrees(np.arccos(turned[:3, 2] @ frame.camera.pose[:3, 2])) == pytest.approx(2)
    assert len(variants.half_the_points(frame, rng).points) == pytest.approx(len(frame.points) / 2, rel=0.03)
    fog = variants.fogged(frame, rng)
    near, far = (
        ((f.points[:, 0] < 25).sum() for f in (fog, frame)),
        ((f.points[:, 0] > 140).sum() for f in (fog, frame)),
    )
    assert next(near) > 0.98 * next(near) and next(far) < 0.1 * next(far)
    assert fog.image.std() < frame.image.std() / 2 and (frame.points == plain_recordings.points()).all()


def test_names_stay_text_and_the_page_needs_no_other_file(tmp_path):
    name = '<script>alert("x")</script>{{ 7 * 191 }}'
    section = Section(
        name,
        name,
        [Table([name], [[name, None, 0.5]])],
        charts=[Chart(name, name, name, {name: ([0, 1], [np.nan, 1])})],
    )
    write_report(tmp_path / "report.html", name, name, [section])
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page and "1337" not in page and "http:" not in page and "&lt;script&gt;" in page
    assert "<td>n/a</td><td>0.500</td>" in page


def test_metrics_are_strict_json(tmp_path):
    write_metrics(tmp_path / "m.json", {"a": np.float32("nan"), "b": np.arange(2)})
    assert "".join((tmp_path / "m.json").read_text().split()) == '{"format_version":1,"a":null,"b":[0,1]}'
