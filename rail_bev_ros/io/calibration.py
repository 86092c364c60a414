"""Cameras from CameraInfo, ROS camera YAML, a projection matrix, KITTI files or OSDaR23's labels."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY, make_pose, pose_from_xyz_rpy
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.limits import MAX_CALIBRATION_BYTES, MAX_LABEL_BYTES, check_limit

OSDAR23_CAMERA = "rgb_center"
PINHOLE_MODELS = ("plumb_bob", "rational_polynomial", "radtan")
FISHEYE_MODELS = ("equidistant", "fisheye")
YAML_KEYS = {
    "k": "camera_matrix",
    "d": "distortion_coefficients",
    "r": "rectification_matrix",
    "p": "projection_matrix",
}


def is_rectified(topic: str) -> bool:
    """Whether an image topic is named as ROS names rectified ones: `image_rect`, `image_rect_color`."""
    return re.search(r"(^|[/_])(rect|rectified|undistorted)($|[/_])", topic) is not None


def read_calibration(
    path: Path,
    lidar_pose: np.ndarray | None = None,
    camera_pose: np.ndarray | None = None,
    rectified: bool = False,
    camera_name: str = OSDAR23_CAMERA,
) -> Camera:
    """Read a camera in the train frame; `fit_camera` then matches it to an image.

    A projection matrix and a KITTI file start from the LiDAR's frame, so they follow `lidar_pose`. A ROS
    camera YAML needs a `mount` key, or `camera_pose`: the optical frame in the train frame.
    """
    path = Path(path)
    with blame(path, "a readable calibration"):
        suffix = path.suffix.lower()
        check_limit(
            path.stat().st_size, MAX_LABEL_BYTES if suffix == ".json" else MAX_CALIBRATION_BYTES, "bytes"
        )
        if suffix == ".npy":
            return camera_from_projection(np.load(path), lidar_pose)
        text = path.read_text("utf-8-sig", errors="replace")
        if suffix not in (".json", ".yaml", ".yml"):
            return camera_from_projection(_text_projection(text, path), lidar_pose)
        # `ros2 topic echo` ends a message with a document marker.
        content = json.loads(text) if suffix == ".json" else next(yaml.safe_load_all(text), None)
        if isinstance(content, list):
            return camera_from_projection(content, lidar_pose)
        if not isinstance(content, dict):
            raise InputError("expected a ROS camera calibration, a 3x4 matrix or OSDaR23's labels")
        if "openlabel" in content:
            return camera_from_openlabel(content["openlabel"], camera_name)
        return _camera_from_yaml(
            {str(key).lower(): value for key, value in content.items()}, camera_pose, rectified
        )


def fit_camera(camera: Camera, image: np.ndarray) -> Camera:
    """The camera for this image: a resized image scales it, and one of another shape is an error."""
    height, width = image.shape[:2]
    if (camera.width, camera.height) == (width, height):
        return camera
    if not camera.width:  # A bare matrix states no size, but its principal point is near the middle.
        if not all(0.3 < centre < 0.7 for centre in camera.intrinsics[:2, 2] / (width, height)):
            cx, cy = camera.intrinsics[:2, 2]
            raise InputError(
                f"the image is {width} x {height} but the calibration is centred on {cx:.0f}, {cy:.0f}"
            )
        return replace(camera, width=width, height=height)
    if abs(width / camera.width * camera.height - height) > 1.5:
        raise InputError(
            f"the image is {width} x {height} but was calibrated at {camera.width} x {camera.height}"
        )
    intrinsics = _resample(camera.intrinsics, (0, 0), (camera.width / width, camera.height / height))
    return replace(camera, width=width, height=height, intrinsics=intrinsics)


def camera_from_info(
    size: tuple[int, int],
    matrices: Mapping[str, Any],
    model: str,
    pose: np.ndarray,
    rectified: bool = False,
    roi: Sequence[int] = (0, 0, 0, 0),
    binning: Sequence[int] = (0, 0),
) -> Camera:
    """From CameraInfo's content: `matrices` holds its k, d, r and p, and `roi` x, y, width, height."""
    distortion, fisheye = np.zeros(0), False
    if rectified and np.any(matrices.get("p")):
        projection = _numbers(matrices["p"], "the projection matrix P", 12).reshape(3, 4)
        intrinsics = _intrinsics(projection[:, :3])
        to_rectified = np.eye(4)
        if np.any(matrices.get("r")):
            to_rectified[:3, :3] = _numbers(matrices["r"], "the rectification matrix R", 9).reshape(3, 3)
        to_rectified[:3, 3] = np.linalg.solve(intrinsics, projection[:, 3])
        pose = pose @ np.linalg.inv(to_rectified)
    else:
        intrinsics = _intrinsics(_numbers(matrices.get("k"), "the camera matrix K", 9).reshape(3, 3))
        if not rectified:
            distortion, fisheye = _lens(model, matrices.get("d"))
    if min(size) <= 0:
        raise InputError(f"the image size is {size[0]} x {size[1]}")
    if abs(pose[2, 2]) > 0.9:
        raise InputError(
            "the camera looks straight up or down: its frame must be optical (z forward, y down)"
        )
    step = (max(binning[0], 1), max(binning[1], 1))
    width, height = (roi[2] or size[0]) // step[0], (roi[3] or size[1]) // step[1]
    return Camera(width, height, _resample(intrinsics, roi[:2], step), pose, distortion, fisheye)


def camera_from_projection(matrix: Any, lidar_pose: np.ndarray | None = None) -> Camera:
    """Split a 3x4 matrix from LiDAR points to pixels into a lens and a pose. The image size is left 0."""
    projection = _numbers(matrix, "the projection matrix", 12).reshape(3, 4)
    if np.linalg.matrix_rank(projection[:, :3]) < 3:
        raise InputError("the projection matrix is singular")
    projection = projection * np.sign(np.linalg.det(projection[:, :3]))
    intrinsics, rotation, centre = cv2.decomposeProjectionMatrix(projection)[:3]
    signs = np.sign(np.diag(intrinsics))
    intrinsics, rotation = intrinsics * signs / abs(intrinsics[2, 2]), signs[:, None] * rotation
    pose = make_pose(centre[:3, 0] / centre[3, 0], Rotation.from_matrix(rotation.T))
    if intrinsics[0, 0] < 10 or abs(pose[2, 2]) > 0.999:
        raise InputError(
            "the matrix must map LiDAR points to pixels: the lens times the LiDAR-to-camera transform"
        )
    return Camera(0, 0, intrinsics, pose if lidar_pose is None else lidar_pose @ pose)


def camera_from_openlabel(labels: Mapping[str, Any], name: str = OSDAR23_CAMERA) -> Camera:
    """One camera of an OSDaR23 label file, whose poses are forward-left-up bodies in the train frame."""
    cameras = [key for key, stream in labels["streams"].items() if stream.get("type") == "camera"]
    if name not in cameras:
        raise InputError(f"no camera {name!r}; it has {', '.join(cameras) or 'none'}")
    lens = labels["streams"][name]["stream_properties"]["intrinsics_pinhole"]
    mount = labels["coordinate_systems"][name]["pose_wrt_parent"]
    pose = make_pose(mount["translation"], Rotation.from_quat(mount["quaternion"])) @ OPTICAL_IN_BODY
    matrices = {"k": np.reshape(lens["camera_matrix"], (3, 4))[:, :3], "d": lens["distortion_coeffs"]}
    return camera_from_info((lens["width_px"], lens["height_px"]), matrices, "plumb_bob", pose)


def _camera_from_yaml(content: dict[str, Any], pose: np.ndarray | None, rectified: bool) -> Camera:
    """The file of `camera_calibration`, or an echoed CameraInfo."""
    matrices = {key: content.get(name, content.get(key)) for key, name in YAML_KEYS.items()}
    matrices = {
        key: value.get("data") if isinstance(value, dict) else value for key, value in matrices.items()
    }
    if matrices["k"] is None:
        raise InputError("no camera_matrix: not a ROS camera calibration")
    if "mount" in content:
        mount = _numbers(content["mount"], "mount", 6)
        if np.abs(mount[3:]).max() > 2 * np.pi:
            raise InputError("the mount's angles are in radians, and these look like degrees")
        pose = pose_from_xyz_rpy(mount) @ OPTICAL_IN_BODY
    if pose is None:
        raise InputError(
            "the camera has no mount: add `mount: [x, y, z, roll, pitch, yaw]`, in the train frame"
        )
    rectified = content.get("rectified", rectified)
    if not isinstance(rectified, bool):
        raise InputError(f"rectified is {rectified!r}, not true or false")
    width, height = (int(content.get(f"image_{side}", content.get(side, 0))) for side in ("width", "height"))
    model = content.get("distortion_model", content.get("camera_model", "plumb_bob"))
    roi = [int(content.get("roi", {}).get(key, 0)) for key in ("x_offset", "y_offset", "width", "height")]
    binning = [int(content.get(key, 0)) for key in ("binning_x", "binning_y")]
    return camera_from_info((width, height), matrices, str(model), pose, rectified, roi, binning)


def _text_projection(text: str, path: Path) -> np.ndarray:
    """Twelve bare numbers, or KITTI's left colour camera from an object, tracking, odometry or raw file."""
    if "calib_time" in text:  # KITTI raw keeps the lenses and the LiDAR's pose in two files.
        text = "\n".join((path.parent / f"calib_{part}_to_cam.txt").read_text() for part in ("cam", "velo"))
    rows = dict(re.findall(r"^\s*([A-Za-z]\w*):?[ \t]+(.*)$", text, re.MULTILINE))
    if "P2" not in rows and "P_rect_02" not in rows:
        if path.name == "calibration.txt" and "rgb_center" in text:
            raise InputError("OSDaR23's calibration.txt is wrong for the RGB cameras; give the *_labels.json")
        numbers = re.sub(r"#.*|[][,;]", " ", text).split()
        return _numbers(numbers, "a file with no KITTI `P2:` line", 12)

    def matrix(columns: int, *keys: str) -> np.ndarray:
        key = next((key for key in keys if key in rows), keys[0])
        full = np.eye(4)
        full[:3, :columns] = _numbers(rows[key].split(), key, 3 * columns).reshape(3, columns)
        return full

    if "P_rect_02" in rows:
        to_camera = matrix(3, "R")
        to_camera[:3, 3] = _numbers(rows["T"].split(), "T", 3)
        return (matrix(4, "P_rect_02") @ matrix(3, "R_rect_00") @ to_camera)[:3]
    rectify = np.eye(4) if "Tr" in rows else matrix(3, "R0_rect", "R_rect")
    return (matrix(4, "P2") @ rectify @ matrix(4, "Tr_velo_to_cam", "Tr_velo_cam", "Tr"))[:3]


def _numbers(values: Any, name: str, count: int) -> np.ndarray:
    try:
        numbers = np.array(values, np.float64).reshape(-1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be {count} numbers: {str(error)[:100]}") from None
    if len(numbers) != count or not np.isfinite(numbers).all():
        raise InputError(f"{name} must be {count} finite numbers; it has {np.isfinite(numbers).sum()}")
    return numbers


def _intrinsics(matrix: np.ndarray) -> np.ndarray:
    if matrix[0, 0] <= 0 or matrix[1, 1] <= 0:
        raise InputError("the focal length is not positive: the camera is not calibrated")
    if not np.allclose(matrix[2], (0, 0, 1)):
        raise InputError("the camera matrix does not end in the row 0, 0, 1")
    return matrix


def _lens(model: str, coefficients: Any) -> tuple[np.ndarray, bool]:
    """Distortion padded to a length that OpenCV takes, and whether it is a fisheye's."""
    values = np.zeros(0) if coefficients is None else _numbers(coefficients, "D", np.size(coefficients))
    fisheye = model.lower() in FISHEYE_MODELS
    if not fisheye and not values.any():
        return np.zeros(0), False
    if not fisheye and model.lower() not in PINHOLE_MODELS:
        raise InputError(
            f"distortion model {model!r} is none of {', '.join(PINHOLE_MODELS + FISHEYE_MODELS)}"
        )
    values = np.trim_zeros(values, "b")
    length = next((n for n in ((4,) if fisheye else (5, 8, 12, 14)) if n >= len(values)), None)
    if length is None:
        raise InputError(f"{len(values)} distortion coefficients are too many for {model}")
    return np.pad(values, (0, length - len(values))), fisheye


def _resample(intrinsics: np.ndarray, corner: Sequence[float], step: Sequence[float]) -> np.ndarray:
    """K of the image that starts at `corner` and has `step` old pixels to each new one."""
    result = intrinsics.copy()
    result[:2, 2] += 0.5 - np.asarray(corner)
    result[:2] /= np.asarray(step)[:, None]
    result[:2, 2] -= 0.5
    return result
