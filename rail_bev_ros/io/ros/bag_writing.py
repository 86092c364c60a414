"""Writing bags that `ros2 bag play` plays."""

import array
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import interfaces, rosbag2

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.io.images import compress_pixels
from rail_bev_ros.io.outputs import bag_outputs, bears, replacing
from rail_bev_ros.io.ros import bags, messages
from rail_bev_ros.io.ros.transforms import TRAIN_FRAME

WRITTEN_BY = "rail_bev_ros"
STORAGES = {"mcap": rosbag2.StoragePlugin.MCAP, "sqlite3": rosbag2.StoragePlugin.SQLITE3}


def blank_message(kind: str) -> Any:
    """A message of zeros and empty lists, as rclpy's constructors give; rosbags' have no defaults."""
    types = bags.message_types()

    def blank(node: interfaces.Nodetype, detail: Any) -> Any:
        if node == interfaces.Nodetype.NAME:
            return blank_message(detail)
        if node == interfaces.Nodetype.BASE:
            return {"string": "", "bool": False, "float32": 0.0, "float64": 0.0}.get(detail[0], 0)
        (inner, element), length = detail
        length = length if node == interfaces.Nodetype.ARRAY else 0
        if inner == interfaces.Nodetype.BASE and element[0] != "string":
            return np.zeros(length, element[0])
        return [blank(inner, element) for _ in range(length)]

    return types.types[kind](**{name: blank(*field) for name, field in types.fielddefs[kind][1]})


def serialize(message: Any) -> memoryview:
    """A rosbags message as CDR bytes."""
    for name, value in vars(message).items():
        if isinstance(value, array.array):
            setattr(message, name, np.asarray(value))
    return bags.message_types().serialize_cdr(message, message.__msgtype__)


class BagWriter:
    """Each message is recorded at its stamp, in seconds. Get one from `write_bag`."""

    def __init__(self, writer: rosbag2.Writer) -> None:
        self._writer = writer
        self._connections: dict[str, interfaces.Connection] = {}

    def write(self, topic: str, stamp: float, message: Any, latched: bool = False) -> None:
        self.write_raw(topic, message.__msgtype__, messages.nanoseconds(stamp), serialize(message), latched)

    def write_raw(
        self, topic: str, kind: str, time_ns: int, data: bytes | memoryview, latched: bool = False
    ) -> None:
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=bags.message_types(), offered_qos_profiles=[_reliable(latched)]
            )
        self._writer.write(self._connections[topic], time_ns, data)

    def cloud(self, topic: str, stamp: float, frame_id: str, fields: np.ndarray) -> None:
        point_field = bags.message_types().types["sensor_msgs/msg/PointField"]
        self.write(
            topic, stamp, messages.encode_cloud(_stamped(bags.CLOUD, stamp, frame_id), fields, point_field)
        )

    def image(self, topic: str, stamp: float, frame_id: str, image: np.ndarray) -> None:
        """Raw `bgr8`, or JPEG on a topic that ends in `/compressed`."""
        if topic.endswith("/compressed"):
            message = _stamped(bags.COMPRESSED_IMAGE, stamp, frame_id)
            message.format, message.data = "bgr8; jpeg compressed bgr8", compress_pixels(image)
        else:
            message = messages.encode_image(_stamped(bags.IMAGE, stamp, frame_id), image)
        self.write(topic, stamp, message)

    def camera_info(self, topic: str, stamp: float, frame_id: str, camera: Camera) -> None:
        self.write(
            topic, stamp, messages.encode_camera_info(_stamped(bags.CAMERA_INFO, stamp, frame_id), camera)
        )

    def odometry(self, topic: str, odometry: messages.Odometry) -> None:
        self.write(topic, odometry.stamp, messages.encode_odometry(blank_message(bags.ODOMETRY), odometry))

    def transforms(
        self, stamp: float, poses: Mapping[str, np.ndarray], parent: str = TRAIN_FRAME, static: bool = True
    ) -> None:
        """The `poses` of child frames in their parent, on `/tf_static` or `/tf`."""
        message = blank_message(bags.TRANSFORMS)
        for child, pose in poses.items():
            link = _stamped("geometry_msgs/msg/TransformStamped", stamp, parent)
            link.child_frame_id = child
            messages.encode_pose(link.transform, pose)
            message.transforms.append(link)
        self.write("/tf_static" if static else "/tf", stamp, message, latched=static)

    def text(self, topic: str, stamp: float, text: str) -> None:
        self.write(topic, stamp, bags.message_types().types[bags.STRING](data=text))


@contextmanager
def write_bag(folder: Path, storage: str = "mcap") -> Iterator[BagWriter]:
    """Write a bag that appears in `folder` when the block ends. It replaces no bag but one written here."""
    folder = Path(folder)
    outputs = bag_outputs(folder.resolve().name)
    ours = bears(folder / "metadata.yaml", outputs["metadata.yaml"])
    if folder.is_dir() and bags.is_bag(folder) and not ours:
        raise InputError(f"{folder}: already holds a recording; choose another folder")
    if storage not in STORAGES:
        raise InputError(f"storage {storage!r}: expected {' or '.join(STORAGES)}")
    with replacing(folder, outputs) as staged:
        staged.rmdir()  # The writer insists on making its folder.
        # Version 8 is the newest that every Jazzy release reads.
        writer = rosbag2.Writer(staged, version=8, storage_plugin=STORAGES[storage])
        writer.set_custom_data("written_by", WRITTEN_BY)
        with writer:
            yield BagWriter(writer)


def _stamped(kind: str, stamp: float, frame_id: str) -> Any:
    return messages.encode_header(blank_message(kind), stamp, frame_id)


def _reliable(latched: bool) -> interfaces.Qos:
    unset = interfaces.QosTime(0, 0)
    durability = interfaces.QosDurability.TRANSIENT_LOCAL if latched else interfaces.QosDurability.VOLATILE
    return interfaces.Qos(
        interfaces.QosHistory.KEEP_LAST,
        10,
        interfaces.QosReliability.RELIABLE,
        durability,
        unset,
        unset,
        interfaces.QosLiveliness.AUTOMATIC,
        unset,
        avoid_ros_namespace_conventions=False,
    )
