"""ROS messages to arrays and back.

Everything is duck-typed, so the node's rclpy messages and a bag's take the same code. Decoders return views
of the message's bytes where they can; encoders fill in a blank message and return it.
"""

import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.frames import make_pose
from rail_bev_ros.io.calibration import camera_from_info
from rail_bev_ros.io.clouds import Cloud
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.images import decompress_pixels, unpack_pixels
from rail_bev_ros.io.limits import MAX_SWEEP_POINTS, check_limit

# PointField's datatype codes; 9 to 11 come from distributions after Jazzy.
FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "b1"), 1))


def stamp_of(message: Any) -> float:
    """A header's stamp in seconds."""
    return message.header.stamp.sec + message.header.stamp.nanosec * 1e-9


def decode_cloud(message: Any) -> Cloud:
    """View a PointCloud2 by its fields' names, types and offsets. Only padded rows are copied."""
    with blame("PointCloud2"):
        width, height, point_step = message.width, message.height, message.point_step
        check_limit(width * height, MAX_SWEEP_POINTS, "points")
        point = _point_type(message)
        data = np.frombuffer(message.data, np.uint8)
        row_bytes = width * point_step
        # Drivers often leave row_step zero or stale; it only matters where rows really are padded.
        row_step = message.row_step if height > 1 and len(data) != height * row_bytes else row_bytes
        size = (height - 1) * row_step + row_bytes if width * height else 0
        if row_step < row_bytes or not size <= len(data) < height * row_step + max(point_step, 1):
            raise InputError(
                f"{len(data):,} bytes do not match {width} x {height} points of {point_step} bytes"
            )
        rows = np.ndarray((height, row_bytes), np.uint8, data, 0, (row_step, 1))
        fields = np.ascontiguousarray(rows).reshape(-1).view(point)
        return Cloud(fields, {"width": width, "height": height}, stamp_of(message), message.header.frame_id)


def _point_type(message: Any) -> np.dtype:
    order = ">" if message.is_bigendian else "<"
    layout: dict[str, tuple[np.dtype, int]] = {}
    for field in message.fields:
        if field.name in ("", "_") or field.name in layout:
            continue
        if field.datatype not in FIELD_TYPES:
            raise InputError(f"field {field.name!r} has the unknown datatype {field.datatype}")
        kind = np.dtype((order + FIELD_TYPES[field.datatype], (field.count,) if field.count > 1 else ()))
        if field.offset + kind.itemsize > message.point_step:
            raise InputError(f"field {field.name!r} ends past the point_step of {message.point_step} bytes")
        layout[field.name] = (kind, field.offset)
    if not layout:
        raise InputError("the message has no fields")
    formats, offsets = zip(*layout.values(), strict=True)
    return np.dtype(
        {"names": list(layout), "formats": formats, "offsets": offsets, "itemsize": message.point_step}
    )


def decode_image(message: Any) -> np.ndarray:
    """An Image or a CompressedImage as (H, W, 3) uint8 BGR; `bgr8` is a view of the message."""
    data = np.frombuffer(message.data, np.uint8)
    if hasattr(message, "format"):
        with blame("CompressedImage"):
            return decompress_pixels(data, message.format)
    with blame("Image"):
        return unpack_pixels(
            data, message.encoding, message.width, message.height, message.step, message.is_bigendian
        )


def decode_camera_info(message: Any, pose: np.ndarray, rectified: bool = False) -> Camera:
    """The camera of raw or of `rectified` images. `pose` is the message's frame in the train frame."""
    roi = message.roi
    with blame("CameraInfo"):
        return camera_from_info(
            (message.width, message.height),
            {key: getattr(message, key) for key in "kdrp"},
            message.distortion_model,
            pose,
            rectified,
            (roi.x_offset, roi.y_offset, roi.width, roi.height),
            (message.binning_x, message.binning_y),
        )


def decode_pose(message: Any) -> np.ndarray:
    """A geometry_msgs Pose or Transform as a 4x4 matrix."""
    place, turn = _pose_parts(message)
    values = np.array([place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w])
    if not np.isfinite(values).all() or not values[3:].any():
        raise InputError("the pose is not finite, or its quaternion is zero")
    return make_pose(values[:3], Rotation.from_quat(values[3:]))


def _pose_parts(message: Any) -> tuple[Any, Any]:
    if hasattr(message, "position"):
        return message.position, message.orientation
    return message.translation, message.rotation


@dataclass(frozen=True, eq=False)
class Odometry:
    """`pose` (4, 4) is the child frame in `frame_id`, None if the message has only a twist.

    `linear` (m/s) and `angular` (rad/s) are (3,), and should be in the child frame: `train_rates` checks.
    """

    stamp: float
    pose: np.ndarray | None
    linear: np.ndarray
    angular: np.ndarray
    frame_id: str = "odom"
    child_frame_id: str = "base_link"


def decode_odometry(message: Any) -> Odometry:
    twist, turn = message.twist.twist, message.pose.pose.orientation
    rates = np.array([[part.x, part.y, part.z] for part in (twist.linear, twist.angular)])
    with blame("Odometry"):
        if not np.isfinite(rates).all():
            raise InputError("the twist is not finite")
        pose = decode_pose(message.pose.pose) if any((turn.x, turn.y, turn.z, turn.w)) else None
    return Odometry(
        stamp_of(message), pose, rates[0], rates[1], message.header.frame_id, message.child_frame_id
    )


def nanoseconds(stamp: float) -> int:
    """A stamp in seconds, to the microsecond: float64 holds no more of a Unix time."""
    return round(stamp * 1e6) * 1000


def encode_header(message: Any, stamp: float, frame_id: str) -> Any:
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(nanoseconds(stamp), 10**9)
    message.header.frame_id = frame_id
    return message


def _byte_array(values: np.ndarray) -> array.array:
    """rclpy takes an `array.array` as it is, and checks anything else byte by byte in Python."""
    data = array.array("B")
    data.frombytes(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return data


def encode_cloud(message: Any, fields: np.ndarray, point_field: Callable[..., Any]) -> Any:
    """Fill a PointCloud2 from a little-endian structured array. `point_field` is the PointField class."""
    codes = {np.dtype("<" + kind): code for code, kind in FIELD_TYPES.items()}
    message.fields = [
        point_field(
            name=name, offset=offset, datatype=codes[kind.base], count=kind.itemsize // kind.base.itemsize
        )
        for name, (kind, offset, *_) in (fields.dtype.fields or {}).items()
    ]
    message.height, message.width = 1, len(fields)
    message.point_step, message.row_step = fields.itemsize, fields.nbytes
    message.is_bigendian = message.is_dense = False
    message.data = _byte_array(fields)
    return message


def encode_image(message: Any, image: np.ndarray) -> Any:
    """Fill an Image from (H, W, 3) uint8 BGR."""
    message.height, message.width = image.shape[:2]
    message.encoding, message.step = "bgr8", 3 * image.shape[1]
    message.data = _byte_array(image)
    return message


def encode_camera_info(message: Any, camera: Camera) -> Any:
    message.width, message.height = int(camera.width), int(camera.height)
    rational = len(camera.distortion) > 5
    message.distortion_model = (
        "equidistant" if camera.fisheye else "rational_polynomial" if rational else "plumb_bob"
    )
    message.d = array.array("d", camera.distortion if len(camera.distortion) else [0.0] * 5)
    message.k = np.asarray(camera.intrinsics, np.float64).flatten()
    message.r = np.eye(3).flatten()
    message.p = np.column_stack([camera.intrinsics, np.zeros(3)]).flatten()
    return message


def encode_pose(message: Any, pose: np.ndarray) -> Any:
    """Fill a geometry_msgs Pose or Transform."""
    place, turn = _pose_parts(message)
    place.x, place.y, place.z = pose[:3, 3].tolist()
    turn.x, turn.y, turn.z, turn.w = Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()
    return message


def encode_odometry(message: Any, odometry: Odometry) -> Any:
    if odometry.pose is not None:
        encode_pose(message.pose.pose, odometry.pose)
    linear, angular = message.twist.twist.linear, message.twist.twist.angular
    linear.x, linear.y, linear.z = map(float, odometry.linear)
    angular.x, angular.y, angular.z = map(float, odometry.angular)
    message.child_frame_id = odometry.child_frame_id
    return encode_header(message, odometry.stamp, odometry.frame_id)
