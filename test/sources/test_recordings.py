import json
import pickle
from dataclasses import replace

import cv2
import numpy as np
import plain_recordings
import pytest

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY, pose_from_xyz_rpy
from rail_bev_ros.io.formats.columns import name_columns
from rail_bev_ros.io.ros import bags
from rail_bev_ros.io.ros.bag_writing import blank_message, serialize, write_bag
from rail_bev_ros.io.ros.messages import encode_camera_info, encode_header, encode_image
from rail_bev_ros.onboard.recordings import LabelledFrames, frames_of, open_recordings
from rail_bev_ros.onboard.settings import load_settings
from rail_bev_ros.sources.bags.export import export_bag
from rail_bev_ros.sources.ground_truth import labels_to_json, read_ground_truth
from rail_bev_ros.sources.readings import SourceOptions

POINT = name_columns(np.array([[10, 0, 0, 1]], np.float32))
UP = pose_from_xyz_rpy([0, 0, 2, 0, 0, 0])


def read(path, changes=None, **options):
    settings = load_settings(None, changes)
    return list(frames_of(open_recordings(path, settings, SourceOptions(**options)), settings))


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_labelled_bag_by_index_and_in_order(tmp_path, storage):
    export_bag(plain_recordings.readings(), tmp_path / "run", storage)
    data, streamed = pickle.loads(pickle.dumps(LabelledFrames([tmp_path / "run"]))), read(tmp_path / "run")
    for index in (2, 0, 1):
        for frame in (data[index][0], streamed[index][1]):
            np.testing.assert_allclose(frame.points, plain_recordings.points(index), atol=1e-3)
            np.testing.assert_allclose(frame.camera.projection, plain_recordings.CAMERA.projection, atol=1e-6)
            assert (
                (frame.image == plain_recordings.IMAGE).all() and frame.speed_mps == 5 and not frame.warnings
            )
        assert data[index][1].boxes == [plain_recordings.PERSON] and not data[index][1].partial


def late_camera_bag(folder, delay_s, clock_s=0.0):
    """Image i is filled with i, and recorded `delay_s` after its cloud."""
    with write_bag(folder) as bag:
        bag.transforms(100, {"lidar": UP, "camera": plain_recordings.CAMERA.pose})
        bag.camera_info("/front/camera_info", 100.9, "camera", plain_recordings.CAMERA)
        for index in range(10):
            stamp = 100 + index / 10
            bag.cloud("/points", stamp, "lidar", POINT)
            image = encode_image(blank_message(bags.IMAGE), np.full_like(plain_recordings.IMAGE, index))
            bag.write(
                "/front/image_raw", stamp + delay_s, encode_header(image, stamp + 0.02 + clock_s, "camera")
            )
    return folder


@pytest.mark.parametrize("delay_s", [-0.25, 0, 0.25])
def test_images_pair_by_stamp_whenever_they_were_recorded(tmp_path, delay_s):
    frames = read(late_camera_bag(tmp_path / "run", delay_s))
    assert [reading.image[0, 0, 0] for reading, _ in frames] == list(range(10))


def test_a_camera_on_another_clock_is_left_out_and_reported(tmp_path):
    reading, frame = read(late_camera_bag(tmp_path / "run", 0, clock_s=37))[0]
    assert reading.image is None and len(frame.points) == 1 and "+37.0" in reading.warnings[0]


def test_the_camera_that_looks_ahead_is_chosen_and_a_bad_one_is_reported(tmp_path):
    with write_bag(tmp_path / "run") as bag:
        bag.transforms(
            1,
            {"a": pose_from_xyz_rpy([0, 0, 2, 0, 0, 1]) @ OPTICAL_IN_BODY, "b": plain_recordings.CAMERA.pose},
        )
        bag.cloud("/points", 1, "base_link", POINT)
        for shade, name in enumerate("abc"):
            bag.camera_info(f"/{name}/camera_info", 1, name, plain_recordings.CAMERA)
            bag.image(f"/{name}/image/compressed", 1, name, np.full_like(plain_recordings.IMAGE, 50 * shade))
    assert read(tmp_path / "run")[0][0].image.max() == 50
    assert read(tmp_path / "run", image_topic="/a/image/compressed")[0][0].image.max() == 0
    with pytest.raises(InputError, match="no static transform from 'c'"):
        read(tmp_path / "run", image_topic="/c/image/compressed")


def test_bad_messages_spoil_only_what_they_must(tmp_path):
    with write_bag(tmp_path / "run") as bag:
        info = encode_camera_info(
            blank_message(bags.CAMERA_INFO), replace(plain_recordings.CAMERA, intrinsics=np.zeros((3, 3)))
        )
        bag.write("/camera_info", 1, encode_header(info, 1, "camera"))
        bag.transforms(1, {"camera": plain_recordings.CAMERA.pose})
        bag.image("/image", 1, "camera", plain_recordings.IMAGE)
        bag.write_raw("/points", bags.CLOUD, 10**9, bytes(serialize(blank_message(bags.CLOUD)))[:9])
        bag.cloud("/points", 1.1, "base_link", POINT)
    (bad, _), (good, frame) = read(tmp_path / "run")
    assert "not a readable message" in bad.fault and bad.stamp == 1
    assert len(frame.points) == 1 and "not calibrated" in good.warnings[0]


def test_several_lidars_merge_and_a_lost_one_is_reported(tmp_path):
    with write_bag(tmp_path / "run") as bag:
        bag.transforms(1, {"roof": UP})
        bag.cloud("/roof", 1, "roof", POINT)
        bag.cloud("/nose", 1.03, "nose", POINT)
        bag.cloud("/roof", 2, "roof", POINT)
    with pytest.raises(InputError, match="several PointCloud2 topics; choose from /nose, /roof"):
        read(tmp_path / "run")
    with pytest.raises(InputError, match=r"no static transform from 'nose'.*--lidar-pose"):
        read(tmp_path / "run", topic="/nose")
    both, alone = read(
        tmp_path / "run", {"lidar.extra_topics": ["/nose"], "lidar.extra_poses": [3, 0, 1, 0, 0, 0]}
    )
    assert both[1].points[:, :3].tolist() == [[10, 0, 2], [13, 0, 1]]
    assert len(alone[1].points) == 1 and "/nose" in alone[1].warnings[0]


def folder_of(folder, *names):
    folder.mkdir(exist_ok=True)
    for name in names:
        np.save(folder / f"{name}.npy", POINT)
    return folder


@pytest.mark.parametrize("style", ["scan_{}.{}00000", "{}{}00000000", "7_{}_{}00000000", "{}{}00"])
def test_names_with_times_make_a_sequence(tmp_path, style):
    folder = folder_of(tmp_path, *(style.format(1700000000 + s, f) for s, f in ((0, 1), (0, 2), (9, 0))))
    found = [(reading.stamp - 1700000000, reading.consecutive) for reading, _ in read(folder)]
    assert found == [(pytest.approx(0.1), False), (pytest.approx(0.2), True), (9, False)]


def test_other_names_are_unrelated_scans_unless_a_rate_is_given(tmp_path):
    folder = folder_of(tmp_path, *(f"{index:010}" for index in range(6)))
    # The clouds are identical, which in a sequence would be a frozen LiDAR.
    assert [(r.stamp, r.consecutive, len(f.points)) for r, f in read(folder)] == [
        (i, False, 1) for i in range(6)
    ]
    assert [(r.stamp, r.consecutive) for r, _ in read(folder, rate_hz=10)[:2]] == [(0, False), (0.1, True)]


def test_folders_of_images_and_calibrations_match_by_name(tmp_path):
    clouds, images, calibrations = (
        folder_of(tmp_path / "velodyne", "a", "b"),
        folder_of(tmp_path / "image"),
        folder_of(tmp_path / "calib"),
    )
    cv2.imwrite(str(images / "b.png"), plain_recordings.IMAGE)
    np.savetxt(calibrations / "b.txt", plain_recordings.CAMERA.projection @ UP)
    (a, _), (b, _) = read(
        clouds, {"camera.calibration": calibrations, "lidar.pose": [0, 0, 2, 0, 0, 0]}, image=images
    )
    assert a.image is None and "no image has the name" in a.warnings[0]
    np.testing.assert_allclose(b.camera.pose, plain_recordings.CAMERA.pose, atol=1e-9)
    with pytest.raises(InputError, match="its folders calib, velodyne may"):
        read(tmp_path)


RAILS = {
    "ego": True,
    "left": [[60, 0.75, 0], [0, 0.75, 0]],
    "right": [[10, -0.75, 0], [30, -0.75, 0], [80, -0.75, 0]],
}
BOX = {"label": "car", "center": [20, 5, 0.5], "size": [4, 2, 1.5]}


def test_labels_as_a_user_draws_them(tmp_path):
    folder = folder_of(tmp_path, "a", "b")
    (folder / "ground_truth.jsonl").write_text(
        "\ufeff\n" + json.dumps({"file": "b.pcd", "tracks": [RAILS], "boxes": [BOX]}), "utf-8"
    )
    (labels,) = LabelledFrames([folder]).labels
    (track,) = labels.tracks
    assert labels.partial and labels.boxes[0].center == (20, 5, 0.5)
    assert (
        track.centre[[0, -1], 0] == pytest.approx([10, 60], abs=1) and np.abs(track.centre[:, 1]).max() < 1e-9
    )
    np.testing.assert_allclose(track.left[:, 0], track.right[:, 0], atol=0.2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "format 2 is newer"),
        ({"box": []}, "unknown key 'box'"),
        ({"boxes": [{**BOX, "label": "person"}]}, "'person' is none of"),
        ({"boxes": [{**BOX, "yaw": 90}]}, "radians"),
        ({"boxes": [{**BOX, "center": [565000, 5935000, 20]}]}, "train frame"),
        ({"tracks": [RAILS, RAILS]}, "more than one"),
        ({"tracks": [{**RAILS, "right": RAILS["left"]}]}, "a gauge apart"),
        ({"partial": "no"}, "not true or false"),
        ({"stamp": 1.7e12}, "not in seconds"),
        ({"stamp": 1}, "labelled twice"),
    ],
)
def test_bad_labels_name_their_line(tmp_path, change, cause):
    (tmp_path / "a.jsonl").write_text(
        f"{labels_to_json(1, plain_recordings.LABELS)}\n{json.dumps({'stamp': 2, **change})}\n"
    )
    with pytest.raises(InputError, match=f"a.jsonl: line 2: .*{cause}"):
        read_ground_truth(tmp_path / "a.jsonl")
