"""The shipped weights on real scans, through `rail-bev detect`. Run with -s to see the figures."""

import json

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from rail_bev_ros.cli.main import app
from rail_bev_ros.io.clouds import read_cloud
from rail_bev_ros.onboard.recordings import LabelledFrames

KITTI_HEIGHT_M = 1.55


@pytest.fixture(scope="module")
def detect(tmp_path_factory):
    def detect(*arguments):
        out = tmp_path_factory.mktemp("detect")
        arguments = ["detect", *arguments, "--out", out, "--no-render", "--device", "cpu"]
        assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
        return [json.loads(line) for line in (out / "frames.jsonl").read_text().splitlines()]

    return detect


@pytest.fixture(scope="module")
def osdar23(real_data, detect):
    sequence = real_data / "osdar23/1_calibration_1.1"
    (labels,) = LabelledFrames([sequence], split="all").labels
    return detect(*sequence.glob("lidar/*.pcd"))[0], labels


@pytest.fixture(scope="module")
def osdar23_float32(real_data, detect, osdar23):
    """bfloat16 moves a rail by a centimetre, which would decide a near miss differently on each processor."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rail_bev_ros.bev.runtime.model_file.fast_dtype", lambda device: torch.float32)
        return detect(*real_data.glob("osdar23/1_calibration_1.1/lidar/*.pcd"))[0], osdar23[1]


def rail_error(track, left, right, x):
    """The worst sideways error of either rail at `x`; infinite where the track does not reach."""
    pairs = (np.array(track["left"]), left), (np.array(track["right"]), right)
    return max(
        abs(np.interp(x, *ours[:, :2].T, np.inf, np.inf) - np.interp(x, *true[:, :2].T)).max()
        for ours, true in pairs
    )


def ego_error(frame, labels, to_m):
    ego, truth = frame["tracks"][0], next(track for track in labels.tracks if track.ego)
    error = rail_error(ego, truth.left, truth.right, np.arange(2, to_m + 0.1, 0.5)) if ego["ego"] else np.inf
    print(f"OSDaR23 ego rails, 2 to {to_m} m: {error:.3f} m at worst")
    return error


def neighbour_error(frame, labels):
    error = max(
        min(rail_error(track, truth.left, truth.right, np.arange(25, 50.1)) for track in frame["tracks"])
        for truth in labels.tracks
        if not truth.ego
    )
    print(f"OSDaR23 neighbouring rails, 25 to 50 m: {error:.3f} m at worst")
    return error


@pytest.mark.xfail(reason="0.151 m, at 50 m", raises=AssertionError)
def test_osdar23_ego_rails_are_within_15_cm(osdar23_float32):
    assert ego_error(*osdar23_float32, to_m=50) <= 0.15


@pytest.mark.parametrize(("to_m", "within_m"), [(45, 0.15), (50, 0.18)])
def test_osdar23_ego_rails_get_no_worse(osdar23, to_m, within_m):
    assert ego_error(*osdar23, to_m) <= within_m


@pytest.mark.xfail(reason="0.327 m for one of the two tracks", raises=AssertionError)
def test_osdar23_neighbouring_tracks_are_within_30_cm(osdar23_float32):
    assert neighbour_error(*osdar23_float32) < 0.3


def test_osdar23_neighbouring_tracks_get_no_worse(osdar23):
    assert neighbour_error(*osdar23) < 0.36


@pytest.mark.parametrize(("label", "x"), [("pedestrian", 64), ("pedestrian", 152), ("car", 25), ("car", 39)])
def test_osdar23_objects(osdar23, label, x):
    frame, labels = osdar23
    (truth,) = (box for box in labels.boxes if box.label == label and abs(box.center[0] - x) < 1)
    scores = [
        found["score"]
        for found in frame["obstacles"]
        if found["label"] == label and np.hypot(*np.subtract(found["center"], truth.center)[:2]) < 1
    ]
    print(f"OSDaR23 {label} at {x} m: {scores}, among {len(frame['obstacles'])} objects")
    assert scores


def test_tram_line_rails(real_data, detect):
    (frame,) = detect(real_data / "tram_line/0000000048.pcd", "--lidar-pose", 0, 3.59, 1.5, 0, 0.013, 0.013)
    left, right = (np.array([[0, y], [50, y]]) for y in (0.75, -0.75))
    error = rail_error(frame["tracks"][0], left, right, np.arange(5, 35.1, 0.5))
    print(f"tram_line ego rails, 5 to 35 m: {error:.3f} m at worst; {len(frame['tracks'])} tracks")
    assert frame["tracks"][0]["ego"] and error <= 0.15


def kitti_people(kitti, name, frame):
    """The people with 30 points who were found and who were missed, and the number of false ones in view."""
    rows = (line.split(":") for line in (kitti / f"calib/{name}.txt").read_text().split("\n") if line)
    calibration = {key: np.array(values.split(), float).reshape(3, -1) for key, values in rows}
    to_camera = calibration["R0_rect"] @ calibration["Tr_velo_to_cam"]
    cloud = read_cloud(kitti / f"velodyne/{name}.bin").xyz @ to_camera[:, :3].T + to_camera[:, 3]
    people, dont_care = {}, []
    for index, line in enumerate((kitti / f"label_2/{name}.txt").read_text().splitlines()):
        kind, numbers = line.split()[0], np.array(line.split()[4:], float)
        (height, width, length), foot, yaw = numbers[4:7], numbers[7:10], numbers[10]
        if kind == "DontCare":
            dont_care.append(numbers[:4])
        elif kind in ("Pedestrian", "Cyclist"):
            x, y, z = (cloud - foot).T
            along, across = x * np.cos(yaw) - z * np.sin(yaw), x * np.sin(yaw) + z * np.cos(yaw)
            inside = (abs(along) < length / 2) & (abs(across) < width / 2) & (y < 0) & (y > -height)
            people[name, index] = foot[::2], kind == "Pedestrian" and inside.sum() >= 30
    found, false = set(), 0
    for box in sorted(frame["obstacles"], key=lambda box: -box["score"]):
        centre = to_camera @ [*np.subtract(box["center"], (0, 0, KITTI_HEIGHT_M)), 1]
        u, v, depth = calibration["P2"] @ [*centre, 1]
        if box["label"] != "pedestrian" or not (0 < u < 1242 * depth and 0 < v < 375 * depth):
            continue
        apart = {key: np.hypot(*(place - centre[::2])) for key, (place, _) in people.items()}
        if apart and min(apart.values()) < 1:
            nearest = min(apart, key=apart.get)
            found |= {nearest} if people.pop(nearest)[1] else set()
        else:
            false += not any(a < u / depth < c and b < v / depth < d for a, b, c, d in dont_care)
    return found, {key for key, (_, counts) in people.items() if counts}, false


def test_kitti_people_with_and_without_the_image(real_data, detect):
    kitti, found_by = real_data / "kitti", {}
    for camera in (False, True):
        scored = []
        for name in ("000000", "000001", "004139"):
            image = kitti / f"image_2/{name}.png"
            options = ["--image", image, "--calibration", kitti / f"calib/{name}.txt"] * (
                camera and image.exists()
            )
            (frame,) = detect(
                kitti / f"velodyne/{name}.bin", "--lidar-pose", 0, 0, KITTI_HEIGHT_M, 0, 0, 0, *options
            )
            assert frame["camera_used"] == bool(options)
            scored.append(kitti_people(kitti, name, frame))
        found, missed = (set().union(*(one[field] for one in scored)) for field in (0, 1))
        false, found_by[camera] = sum(one[2] for one in scored), found
        print(f"KITTI people, camera {camera}: {len(found)} found, {len(missed)} missed, {false} false")
        assert len(found) >= 0.7 * (len(found) + len(missed))
        assert len(found) >= 0.7 * (len(found) + false)
    assert found_by[True] >= found_by[False]
