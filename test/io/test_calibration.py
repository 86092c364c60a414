import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY, pose_from_xyz_rpy, transform
from rail_bev_ros.io.calibration import fit_camera, is_rectified, read_calibration
from rail_bev_ros.io.ros import bags, messages
from rail_bev_ros.io.ros.bag_writing import blank_message

K = np.array([[1000.0, 0, 320], [0, 1000, 240], [0, 0, 1]])
MOUNT = [0, 0, 2, 0, 0, 0]
CAMERA = Camera(640, 480, K, pose_from_xyz_rpy(MOUNT) @ OPTICAL_IN_BODY, np.array([-0.5, 0, 0, 0, 0]))
LIDAR = pose_from_xyz_rpy([1, 0.5, 3, 0.02, 0.1, -0.2])
# 0.2 to the right of the axis: 200 pixels, or 196 through a lens with k1 = -0.5.
POINT = np.array([[10.0, -2, 2]])
ROS_YAML = {
    "image_width": 640,
    "image_height": 480,
    "camera_matrix": {"rows": 3, "cols": 3, "data": K.ravel().tolist()},
    "distortion_model": "plumb_bob",
    "distortion_coefficients": {"data": [-0.5, 0, 0, 0, 0]},
    "mount": MOUNT,
}


def info(**changes):
    message = messages.encode_camera_info(blank_message(bags.CAMERA_INFO), CAMERA)
    vars(message).update(changes)
    return message


def pixel(camera):
    return pytest.approx(camera.project(POINT)[0].tolist(), abs=1e-3)


def test_raw_images_use_the_lens_and_rectified_ones_use_p():
    message = info(p=np.array([900.0, 0, 300, -90, 0, 900, 240, 0, 0, 0, 1, 0]))
    assert pixel(messages.decode_camera_info(message, CAMERA.pose)) == [516, 240]
    assert pixel(messages.decode_camera_info(message, CAMERA.pose, rectified=True)) == [300 + 180 - 9, 240]
    assert is_rectified("/cam/image_rect_color/compressed") and not is_rectified("/direct/image_raw")


def test_a_fisheye_with_no_coefficients_is_still_a_fisheye():
    camera = messages.decode_camera_info(info(distortion_model="equidistant", d=[0.0] * 5), CAMERA.pose)
    assert pixel(camera) == [320 + 1000 * np.arctan(0.2), 240]


def test_a_region_and_binning_move_the_pixels():
    message = info(binning_x=2, binning_y=2)
    vars(message.roi).update(x_offset=100, y_offset=40, width=500, height=400)
    camera = messages.decode_camera_info(message, CAMERA.pose)
    assert (camera.width, camera.height) == (250, 200) and pixel(camera) == [207.75, 99.75]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"distortion_model": "double_sphere"}, "'double_sphere' is none of"),
        ({"k": np.zeros(9)}, "not calibrated"),
        ({"k": K.T.ravel()}, "0, 0, 1"),
        ({"d": [np.nan] * 5}, "finite"),
        ({"width": 0}, "image size"),
    ],
)
def test_a_bad_camera_info_is_reported(change, cause):
    with pytest.raises(InputError, match=f"CameraInfo: .*{cause}"):
        messages.decode_camera_info(info(**change), CAMERA.pose)


def test_a_body_frame_is_not_taken_for_an_optical_one():
    with pytest.raises(InputError, match="must be optical"):
        messages.decode_camera_info(info(), pose_from_xyz_rpy(MOUNT))


def test_ros_yaml_and_an_echoed_message(tmp_path):
    path = tmp_path / "camera.yaml"
    path.write_text(yaml.safe_dump(ROS_YAML))
    assert pixel(read_calibration(path)) == [516, 240]
    path.write_text(yaml.safe_dump({**ROS_YAML, "rectified": True}))
    assert pixel(read_calibration(path)) == [520, 240]
    path.write_text(
        yaml.safe_dump({"width": 640, "height": 480, "k": K.ravel().tolist(), "d": [-0.5]}) + "---\n"
    )
    assert pixel(read_calibration(path, camera_pose=CAMERA.pose)) == [516, 240]
    with pytest.raises(InputError, match=r"camera\.yaml: the camera has no mount"):
        read_calibration(path)


def test_a_mount_in_degrees_is_refused(tmp_path):
    (tmp_path / "a.yaml").write_text(yaml.safe_dump({**ROS_YAML, "mount": [0, 0, 2, 0, 10, 0]}))
    with pytest.raises(InputError, match="radians"):
        read_calibration(tmp_path / "a.yaml")


def line(key, matrix):
    return f"{key} {' '.join(map(str, matrix.ravel()))}\n"


TO_CAMERA = np.linalg.inv(CAMERA.pose) @ LIDAR
P2, MATRIX = np.column_stack([K, np.zeros(3)]), CAMERA.projection @ LIDAR


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "# P\n" + "".join(line("", row) for row in MATRIX)),
        ("a.csv", "\ufeff" + "\r\n".join(",".join(map(str, row)) for row in -3 * MATRIX)),
        ("a.json", json.dumps(MATRIX.tolist())),
        (
            "object.txt",
            line("P2:", P2) + line("R0_rect:", np.eye(3)) + line("Tr_velo_to_cam:", TO_CAMERA[:3]),
        ),
        ("tracking.txt", line("P2:", P2) + line("R_rect", np.eye(3)) + line("Tr_velo_cam", TO_CAMERA[:3])),
        ("odometry.txt", line("P2:", P2) + line("Tr:", TO_CAMERA[:3])),
        ("calib_cam_to_cam.txt", "calib_time: x\n" + line("R_rect_00:", np.eye(3)) + line("P_rect_02:", P2)),
    ],
)
def test_matrices_start_from_the_lidar(tmp_path, name, text):
    (tmp_path / "calib_velo_to_cam.txt").write_text(
        line("R:", TO_CAMERA[:3, :3]) + line("T:", TO_CAMERA[:3, 3])
    )
    (tmp_path / name).write_text(text, "utf-8")
    camera = fit_camera(read_calibration(tmp_path / name, LIDAR), np.zeros((480, 640, 3)))
    assert pixel(camera) == [520, 240] and (camera.width, camera.height) == (640, 480)
    np.testing.assert_allclose(camera.pose, CAMERA.pose, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (line("", P2), "must map LiDAR points to pixels"),
        (line("", TO_CAMERA[:3]), "must map LiDAR points to pixels"),
        (line("", K), "12 finite numbers; it has 9"),
        ("0 " * 12, "singular"),
        (line("P2:", P2), "'R0_rect' is missing"),
    ],
)
def test_a_wrong_matrix_is_refused(tmp_path, text, cause):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_calibration(tmp_path / "a.txt")


def test_a_resized_image_scales_the_camera_and_a_cropped_one_is_refused():
    assert pixel(fit_camera(CAMERA, np.zeros((240, 320, 3)))) == [257.75, 119.75]
    with pytest.raises(InputError, match="calibrated at 640 x 480"):
        fit_camera(CAMERA, np.zeros((300, 640, 3)))
    with pytest.raises(InputError, match="centred on 320, 240"):
        fit_camera(replace(CAMERA, width=0, height=0), np.zeros((240, 320, 3)))


def test_kitti_projects_as_its_development_kit_does(real_data):
    path = real_data / "kitti/calib/000000.txt"
    rows = {
        row.split(":")[0]: np.array(row.split()[1:], float) for row in path.read_text().strip().splitlines()
    }
    points = np.array([[8.0, 2, -1], [40, -5, 0.5]])
    rectified = (
        cv2.convertPointsToHomogeneous(points)[:, 0]
        @ rows["Tr_velo_to_cam"].reshape(3, 4).T
        @ rows["R0_rect"].reshape(3, 3).T
    )
    expected = cv2.convertPointsToHomogeneous(rectified)[:, 0] @ rows["P2"].reshape(3, 4).T
    found = read_calibration(path, LIDAR).project(transform(LIDAR, points))
    np.testing.assert_allclose(found, expected[:, :2] / expected[:, 2:], atol=0.01)


def test_osdar23_cuboids_project_into_their_image_boxes(real_data):
    path = real_data / "osdar23/1_calibration_1.1/1_calibration_1.1_labels.json"
    camera, errors = read_calibration(path), []
    for entry in json.loads(path.read_text())["openlabel"]["frames"]["12"]["objects"].values():
        data = entry["object_data"]
        for box in data.get("bbox", ()):
            if box["coordinate_system"] == "rgb_center" and "cuboid" in data:
                errors.append(
                    np.hypot(*camera.project(np.array([data["cuboid"][0]["val"][:3]]))[0] - box["val"][:2])
                )
    assert len(errors) > 10 and np.median(errors) < 10
    with pytest.raises(InputError, match=r"give the \*_labels\.json"):
        read_calibration(path.with_name("calibration.txt"))
