"""What `calibrate` does with its files. A stand-in finds the mount."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import plain_recordings
import pytest
from typer.testing import CliRunner

from rail_bev_ros.cli.main import app
from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import pose_from_xyz_rpy
from rail_bev_ros.io.ros.bag_writing import write_bag
from rail_bev_ros.onboard.settings import load_settings

TRAIN = """\
# Our train
/front/onboard:
  ros__parameters:
    lidar:
      pose: [1.5, 0.0, 2.0, 0.0, 0.0, 0.0]   # by tape
    train: {braking_mps2: 0.5}
/rear/onboard:
  ros__parameters:
    lidar.pose: [0.0, 0.0, 3.0, 0.0, 0.0, 0.0]
    lidar.extra_topics: [/left]
"""


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    def find(clouds, guess, gauge_m):
        made.append(guess)
        pose = pose_from_xyz_rpy([0 if guess is None else guess[0, 3], 0.1, 2.2, 0, 0, 0])
        return SimpleNamespace(pose=pose, used=1, scans=1, error_m=0, error_deg=0, precise=True)

    made = []
    monkeypatch.setattr("rail_bev_ros.onboard.calibration.calibrate", find)
    monkeypatch.chdir(tmp_path)
    np.save("scan.npy", plain_recordings.points())
    return made


def calibrate(*words):
    result = CliRunner().invoke(app, ["calibrate", *words], catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("config", [[], ["--config", "train.yaml"]])
def test_only_the_pose_changes_and_its_x_is_kept(config):
    (file := Path("real.yaml")).write_text(TRAIN)
    file.chmod(0o640)
    Path("train.yaml").symlink_to(file)
    calibrate("scan.npy", "--out", "train.yaml", "--node", "front/onboard", *config)
    assert file.read_text() == TRAIN.replace("1.5, 0.0, 2.0", "1.5, 0.1, 2.2")
    assert file.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("text", "words", "cause"),
    [
        (TRAIN, [], "choose one with --node"),
        (TRAIN, ["--node", "/rear/onboard", "--topic", "/left"], "/left is a further one"),
        ("image_width: 640", [], "image_width: no such parameter"),
        ("my notes", [], "names with values"),
    ],
)
def test_a_file_that_cannot_take_the_pose_is_refused_before_any_work(calls, text, words, cause):
    Path("train.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        calibrate("scan.npy", "--out", "train.yaml", *words)
    assert Path("train.yaml").read_text() == text and not calls


@pytest.mark.parametrize(("parent", "x"), [("base_link", 1), ("sensor_bar", 0), (None, 0)])
def test_a_bag_needs_no_mount_in_tf_static(parent, x):
    with write_bag(Path("run")) as bag:
        if parent:
            bag.transforms(1, {"lidar": pose_from_xyz_rpy([1, 0, 2, 0, 0, 0])}, parent=parent)
        bag.cloud("/points", 1, "lidar", next(plain_recordings.readings()).scans[0].cloud.fields)
    calibrate("run", "--out", "mount.yaml")
    assert load_settings(Path("mount.yaml")).lidar.pose == (x, 0.1, 2.2, 0, 0, 0)
