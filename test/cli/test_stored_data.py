"""`detect`, `convert`, `evaluate` and `simulate`, with a stand-in for the network."""

import json
import shutil

import cv2
import numpy as np
import plain_recordings
import pytest
from osdar23_layout import write_sequence
from straight_line import Oracle
from typer.testing import CliRunner

from rail_bev_ros.cli.main import app
from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import pose_from_xyz_rpy
from rail_bev_ros.io.clouds import read_cloud
from rail_bev_ros.io.ros.bag_writing import write_bag
from rail_bev_ros.onboard.recordings import LabelledFrames
from rail_bev_ros.onboard.settings import load_settings
from rail_bev_ros.sources.bags.export import export_bag
from rail_bev_ros.sources.ground_truth import labels_to_json


@pytest.fixture(autouse=True)
def stand_in(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "rail_bev_ros.bev.detector.Detector", lambda *_: Oracle(boxes=[plain_recordings.PERSON])
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def detect(source, *options):
    run("detect", source, "--out", "out", *options)
    with open("out/frames.jsonl") as lines:
        return [json.loads(line) for line in lines]


def evaluate(source, *options):
    run("evaluate", source, "--out", "scores", *options)
    with open("scores/metrics.json") as metrics:
        return json.load(metrics)


def test_one_cloud_with_its_image(tmp_path):
    plain_recordings.sensor_points().tofile("scan.bin")
    cv2.imwrite("scan.png", plain_recordings.IMAGE)
    np.savetxt("P.txt", plain_recordings.CAMERA.projection @ pose_from_xyz_rpy(plain_recordings.LIDAR_POSE))
    (frame,) = detect(
        "scan.bin",
        "--lidar-pose",
        *plain_recordings.LIDAR_POSE,
        "--image",
        "scan.png",
        "--calibration",
        "P.txt",
    )
    assert frame["camera_used"] and frame["source"] == "scan.bin" and not frame["warnings"]
    assert (frame["status"]["state"], frame["status"]["clear_m"]) == ("blocked", pytest.approx(40, abs=0.3))
    assert load_settings(tmp_path / "out/settings.yaml").lidar.pose == plain_recordings.LIDAR_POSE
    assert cv2.imread("out/detections.png").shape[1] == 1600
    assert detect("scan.bin", "--config", "out/settings.yaml", "--image", "scan.png", "--no-render") == [
        frame
    ]
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == [
        "frames.jsonl",
        "report.html",
        "settings.yaml",
    ]
    page = (tmp_path / "out/report.html").read_text()
    assert "pedestrian 1 in gauge" in page and "<img" not in page


def test_an_unreadable_cloud_keeps_the_level_and_its_event(tmp_path):
    (tmp_path / "<b>run").mkdir()
    for seed in (0, 1, 3):
        np.save(f"<b>run/<b>{seed}.npy", plain_recordings.points(seed))
    (tmp_path / "<b>run/<b>2.npy").write_text("damaged")
    damaged = detect("<b>run", "--rate", 10)[2]["status"]
    assert damaged["state"] == "unknown" and damaged["level"] != "none"
    page = (tmp_path / "out/report.html").read_text()
    assert "could not be read" in page and page.count("<img") == 1 and "<b>" not in page


@pytest.mark.parametrize(
    ("scale", "offset", "cause"), [(1000, 0, "millimetres"), (1, 5e6, "map coordinates"), (1, 1e12, "1e.12")]
)
def test_a_cloud_that_is_not_in_metres_from_the_train_is_refused(scale, offset, cause):
    np.save("scan.npy", plain_recordings.points(0)[:, :3].astype(float) * scale + offset)
    with pytest.raises(InputError, match=f"scan.npy: .*{cause}"):
        detect("scan.npy")


def test_a_bag_file_that_is_cut_short_is_named_by_detect_and_evaluate(tmp_path):
    samples = [(plain_recordings.frame(seed), plain_recordings.LABELS) for seed in range(3)]
    run("convert", write_sequence(tmp_path / "OSDaR23", samples), "--out", "run")
    [file] = (tmp_path / "run").glob("*.mcap")
    file.write_bytes(file.read_bytes()[: int(0.7 * file.stat().st_size)])
    frames = detect("run", "--no-render")
    assert len(frames) == 2 and f"{file.name}: cut short" in frames[0]["warnings"][0]
    for command in ("detect", "evaluate"):
        assert f"{file.name}: cut short" in run(command, "run", "--out", f"{command}ed")


def test_a_bad_frame_in_a_sequence_is_unknown_with_the_reason(tmp_path):
    (tmp_path / "scans").mkdir()
    for seed in (0, 2):
        np.save(f"scans/{seed}.npy", plain_recordings.points(seed))
    (tmp_path / "scans/1.npy").write_text("damaged")
    frames = detect("scans", "--rate", 10)
    assert [frame["status"]["state"] for frame in frames] == ["blocked", "unknown", "blocked"]
    assert "1.npy" in frames[1]["status"]["reason"] and frames[1]["status"]["clear_m"] == 0
    assert cv2.VideoCapture("out/detections.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 3


def test_unrelated_scans_give_what_each_gives_alone(tmp_path):
    (tmp_path / "scans").mkdir()
    for seed in range(2):
        np.save(f"scans/{seed}.npy", plain_recordings.points(seed))
    assert {**detect("scans", "--no-render")[1], "stamp": 0} == detect("scans/1.npy", "--no-render")[0]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.pcd"], "absent.pcd: no such file"),
        (["bad.pcd"], "bad.pcd: the PCD header"),
        (["notes.md"], "notes.md: not a point cloud file"),
        (["good.npy", "--image", "bad.pcd"], "needs the camera's calibration"),
        (["good.npy", "--image", "bad.pcd", "--calibration", "P.txt"], "bad.pcd: not a JPEG or PNG"),
        (["good.npy", "--calibration", "notes.md"], "notes.md: "),
    ],
)
def test_a_bad_input_is_one_line_and_no_output(tmp_path, words, cause):
    np.save("good.npy", plain_recordings.points())
    np.savetxt("P.txt", plain_recordings.CAMERA.projection)
    for name in ("bad.pcd", "notes.md"):
        (tmp_path / name).write_text("text")
    before = set(tmp_path.iterdir())
    with pytest.raises(InputError, match=cause):
        detect(*words)
    assert set(tmp_path.iterdir()) == before


def test_a_sequence_and_its_bag_give_the_same_results_and_scores(tmp_path):
    folder = write_sequence(
        tmp_path / "OSDaR23", [(plain_recordings.frame(seed), plain_recordings.LABELS) for seed in range(2)]
    )
    run("convert", folder, "--out", "bag")
    direct, converted = detect(folder, "--no-render"), detect("bag", "--no-render")
    for a, b in zip(direct, converted, strict=True):
        assert (
            a["camera_used"]
            and a["status"]["stopping_m"]
            and a["stamp"] == pytest.approx(b["stamp"], abs=1e-6)
        )
        assert {**a, "source": "", "stamp": 0} == {**b, "source": "", "stamp": 0}
    for source in (["OSDaR23", "--split", "1.1"], ["bag"], ["out/frames.jsonl", "--labels", "OSDaR23"]):
        metrics = evaluate(*source)
        assert (metrics["frames"], metrics["mAP"], metrics["partial_labels"]) == (2, 1, True)
        assert metrics["rail_iou"] > 0.99 and metrics["classes"]["car"]["AP"]["all"] is None


def test_recorded_outputs_are_scored_and_dropped_frames_are_counted(tmp_path):
    export_bag(plain_recordings.readings(), tmp_path / "run")
    frames = detect("run", "--no-render")
    with write_bag(tmp_path / "recorded") as bag:
        for frame in frames:
            bag.text("/ground_truth", frame["stamp"], labels_to_json(frame["stamp"], plain_recordings.LABELS))
        bag.text("/onboard/output/result", 0, json.dumps(frames[0]))
        bag.text("/onboard/output/result", 1, json.dumps({**frames[2], "obstacles": []}))
    metrics = evaluate("recorded")
    assert (metrics["frames"], metrics["mAP"]) == (2, 0.5)
    assert list(metrics["notes"]) == ["1 of 3 labelled frames have no result, and are not scored"]


def test_the_report_holds_the_sweep_and_the_worst_frames(tmp_path):
    export_bag(plain_recordings.readings(1), tmp_path / "run")
    shutil.move("run", "<b>run")
    metrics, page = evaluate("<b>run", "--sweep"), (tmp_path / "scores/report.html").read_text()
    assert len(metrics["ablation"]) == 4 and len(metrics["robustness"]) == 6
    assert (
        "+ track consistency" in page
        and "<polyline" in page
        and "data:image/jpeg" in page
        and "<b>" not in page
    )


def test_a_bag_follows_the_nodes_train_frame(tmp_path):
    with write_bag(tmp_path / "run") as bag:
        bag.transforms(1, {"lidar": pose_from_xyz_rpy(plain_recordings.LIDAR_POSE)}, parent="cab")
        bag.cloud("/points", 1, "lidar", next(plain_recordings.readings()).scans[0].cloud.fields)
    (tmp_path / "train.yaml").write_text("node: {train_frame: cab}")
    assert detect("run", "--config", "train.yaml", "--no-render")[0]["status"]["state"] == "blocked"


def test_a_bag_without_labels_is_refused(tmp_path):
    with write_bag(tmp_path / "run") as bag:
        bag.cloud("/points", 1, "base_link", next(plain_recordings.readings()).scans[0].cloud.fields)
    with pytest.raises(InputError, match="run: no labelled frames"):
        evaluate("run")


def test_a_simulated_run_approaches_a_person_on_the_track(tmp_path):
    run("simulate", "run", "--frames", 2, "--seed", 3, "--image-scale", 0.05, "--out", "run")
    ranges = []
    for frame, labels in LabelledFrames([tmp_path / "run"]):
        person = labels.boxes[0]
        near = np.abs(frame.points[:, :3] - person.center).max(1) < 0.5
        assert (
            person.label == "pedestrian"
            and near.sum() > 20
            and frame.speed_mps == 10
            and frame.image.std() > 5
        )
        ranges.append(np.hypot(*person.center[:2]))
    assert ranges == pytest.approx([36, 35], abs=0.2)


def test_the_simulated_benchmark_runs():
    metrics = evaluate("simulated", "--frames", 1, "--no-images")
    assert (
        metrics["frames"] == 1 and metrics["protocol"]["name"] == "rail-bev-1" and 0 < metrics["rail_iou"] < 1
    )


def test_a_simulated_survey_has_rail_points_on_its_true_rails(tmp_path):
    run("simulate", "survey", "--length", 20, "--density", 60, "--out", "survey")
    cloud, truth = (
        read_cloud(tmp_path / "survey/tile_0.laz"),
        json.loads((tmp_path / "survey/truth.json").read_text()),
    )
    vertices = np.vstack([track[side] for track in truth["tracks"] for side in ("left", "right")])
    rails = cloud.xyz[cloud.fields["rail_class"] == 3][::10]
    assert cloud.metadata["header"].parse_crs().to_epsg() == 25832 and len(rails) > 5
    assert np.median(np.linalg.norm(rails[:, None] - vertices, axis=2).min(1)) < 1
