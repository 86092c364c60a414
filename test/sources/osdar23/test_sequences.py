import pickle
from dataclasses import replace

import numpy as np
import pytest
from osdar23_layout import write_sequence

from rail_bev_ros.errors import InputError
from rail_bev_ros.evaluation.metrics.rails import rail_errors
from rail_bev_ros.onboard.recordings import LabelledFrames
from rail_bev_ros.sim.capture import capture
from rail_bev_ros.sim.rigs import osdar23_rig
from rail_bev_ros.sim.scene import build_scene
from rail_bev_ros.sim.spec import Placed, SceneSpec
from rail_bev_ros.sources.osdar23 import sequences
from rail_bev_ros.sources.osdar23.labels import SPLITS
from rail_bev_ros.sources.readings import SourceOptions


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def simulated():
    spec = SceneSpec(radius_m=400, gradient=0, placed=(Placed("person", 30),), speed_mps=8, ahead_m=120)
    shot = capture(build_scene(1, spec), osdar23_rig(np.random.default_rng(0), 0.05), image=True)
    return replace(shot.frame, points=shot.frame.points[::20], sensor=shot.frame.sensor[::20]), shot.labels


def test_a_simulated_sequence_comes_back_as_it_was_written(tmp_path, simulated):
    frame, labels = simulated
    data = LabelledFrames([write_sequence(tmp_path, [simulated] * 2)])
    read, read_labels = pickle.loads(pickle.dumps(data))[1]
    assert len(data) == 2 and not data.missing and read_labels.partial
    # The train moves and the points have times, yet they are compensated already.
    np.testing.assert_allclose(read.points[:, :3], frame.points[:, :3], atol=1e-4)
    assert read.speed_mps == pytest.approx(8) and (read.image == frame.image).all()
    np.testing.assert_allclose(read.camera.projection, frame.camera.projection, atol=1e-6)
    assert [box.label for box in read_labels.boxes] == [box.label for box in labels.boxes]
    np.testing.assert_allclose(
        *([(*b.center, *b.size, b.yaw) for b in ls.boxes] for ls in (read_labels, labels)), atol=1e-6
    )
    assert len(read_labels.tracks) == len(labels.tracks) and len(read_labels.ignored) == len(labels.ignored)
    errors = rail_errors(next(track for track in read_labels.tracks if track.ego), labels)
    assert errors[:, :40].max() < 0.01


def test_every_lidar_ends_on_one_intensity_scale(tmp_path, simulated):
    read, honeycomb = LabelledFrames([write_sequence(tmp_path, [simulated])])[0][0], simulated[0].sensor >= 4
    assert 0.5 < read.points[honeycomb, 3].mean() / read.points[~honeycomb, 3].mean() < 2


def test_text_is_parsed_once_until_it_changes(tmp_path, simulated, monkeypatch):
    folder, parsed, read_cloud = write_sequence(tmp_path, [simulated]), [], sequences.read_cloud
    monkeypatch.setattr(sequences, "read_cloud", lambda *args: parsed.append(args) or read_cloud(*args))
    data = LabelledFrames([folder])
    assert (data[0][0].points == data[0][0].points).all() and len(parsed) == 1
    next((tmp_path / "cache").rglob("*.npy")).write_bytes(b"damaged")
    assert len(data[0][0].points) and len(parsed) == 2
    parsed[0][0].write_text("changed")
    with pytest.raises(InputError, match="no DATA line"):
        data[0]


def test_missing_files_are_named(tmp_path, simulated):
    folder = write_sequence(tmp_path, [simulated] * 2)
    cloud, image = next(folder.glob("lidar/012*")), next(folder.glob("rgb_center/013*"))
    cloud.unlink(), image.unlink()
    data = LabelledFrames([folder])
    assert len(data) == 1 and data.missing == [cloud, image] and data[0][0].image is None
    next(folder.glob("lidar/013*")).unlink()
    with pytest.raises(InputError, match=f"{cloud.name} is missing"):
        LabelledFrames([folder])


def test_classes_can_be_mapped_otherwise(tmp_path, simulated):
    folder, mapping = write_sequence(tmp_path, [simulated]), tmp_path / "classes.yaml"
    mapping.write_text("person: car\nroad_vehicle: background\nanimal: ignore\n")
    boxes = LabelledFrames([folder], options=SourceOptions(classes=mapping)).labels[0].boxes
    assert [box.label for box in boxes] == ["car" for box in simulated[1].boxes if box.label == "pedestrian"]
    mapping.write_text("persons: car\n")
    with pytest.raises(InputError, match="'persons' is none of OSDaR23's classes"):
        LabelledFrames([folder], options=SourceOptions(classes=mapping))


def test_splits_go_by_sequence_number(tmp_path):
    def numbers(*args, **options):
        return {
            file.parent.name.rpartition("_")[2]
            for file in sequences.find_sequences(tmp_path, *args, **options)
        }

    for number in " ".join(SPLITS.values()).split():
        (tmp_path / f"site_{number}").mkdir()
        (tmp_path / f"site_{number}" / f"site_{number}_labels.json").touch()
    assert len(numbers()) == 45 and numbers("1.1, site_11.1") == {"1.1", "11.1"}
    assert numbers(default_split="test") == numbers("test") == set(SPLITS["test"].split())
    (tmp_path / "site_3.2" / "site_3.2_labels.json").unlink()
    with pytest.raises(InputError, match=r"needs the sequences 3\.2"):
        numbers("test")
    assert numbers(default_split="train") == set(SPLITS["train"].split())


def test_the_real_labels(real_data):
    data = LabelledFrames([real_data / "osdar23"])
    frame, labels = data[0]
    assert len(frame.points) == 41_346 and len(data.missing) == 19
    found = sorted((round(box.center[0]), box.label) for box in labels.boxes)
    assert (
        found[:4] == [(25, "car"), (39, "car"), (64, "pedestrian"), (152, "pedestrian")] and len(found) == 9
    )
    assert sorted(track.ego for track in labels.tracks) == [False, False, True]
    for track in labels.tracks:
        assert np.median(np.linalg.norm(track.left - track.right, axis=1)) == pytest.approx(1.507, abs=0.01)
        assert 90 < track.centre[-1, 0] < 97 and (track.left[:, 1] > track.right[:, 1]).all()
