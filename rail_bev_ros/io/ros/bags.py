"""Reading bags without ROS: MCAP and sqlite3, split or bare, and ROS 1 recordings."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import zstandard

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.ros.bag_files import METADATA, is_bag_file, open_storages
from rail_bev_ros.io.ros.transforms import TransformTree

CLOUD = "sensor_msgs/msg/PointCloud2"
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
ODOMETRY = "nav_msgs/msg/Odometry"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
STRING = "std_msgs/msg/String"


@cache
def message_types() -> Any:
    """The rosbags type store of Jazzy's standard messages."""
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS2_JAZZY)


def is_bag(path: Path) -> bool:
    files = path.iterdir() if path.is_dir() else [path]
    return any(file.name == METADATA or is_bag_file(file) for file in files)


@dataclass(frozen=True)
class Topic:
    """`latched` topics were offered as transient local."""

    name: str
    type: str
    count: int
    latched: bool


class Record(NamedTuple):
    """A message as CDR bytes, and when it was recorded."""

    topic: str
    time_ns: int
    data: bytes | memoryview


def _unpacked(data: bytes) -> bytes:
    """rosbag2 can compress each message, and notes that only in the metadata. CDR starts with a zero."""
    packed = data[:4] == zstandard.FRAME_HEADER
    return zstandard.ZstdDecompressor().decompressobj().decompress(data) if packed else data


class Bag:
    """An open bag; use it in a `with` block.

    `warnings` has a line for each of its files that could not be read in full. Show them to the user.
    """

    def __init__(self, path: Path) -> None:
        self.path = Path(path)
        self.topics: dict[str, Topic] = {}
        with blame(self.path, "a readable bag"), ExitStack() as stack:
            self._storages, self.warnings = open_storages(self.path, stack)
            self._stack = stack.pop_all()
        for storage in self._storages:
            for name, kind, count, latched in storage.channels:
                count += self.topics[name].count if name in self.topics else 0
                self.topics[name] = Topic(name, kind, count, latched or name.endswith("tf_static"))

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def topics_of(self, *types: str) -> list[str]:
        """The topics of these types that hold messages."""
        return sorted(topic.name for topic in self.topics.values() if topic.type in types and topic.count)

    def choose_topic(self, wanted: str | None, *types: str) -> str:
        """The `wanted` topic, or else the only one of these types. The error lists what the bag holds."""
        found, kind = self.topics_of(*types), types[0].rpartition("/")[2]
        if wanted and (name := next((n for n in found if n.lstrip("/") == wanted.lstrip("/")), None)):
            return name
        if not wanted and len(found) == 1:
            return found[0]
        if found:
            problem = f"no {kind} topic {wanted!r}" if wanted else f"several {kind} topics"
            raise InputError(f"{self.path}: {problem}; choose from {', '.join(found)}")
        held = ", ".join(f"{topic.name} ({topic.type})" for topic in self.topics.values() if topic.count)
        hint = (
            "; decode the packets with the sensor's driver"
            if CLOUD in types and "packet" in held.lower()
            else ""
        )
        raise InputError(f"{self.path}: no {kind} messages; it holds {held[:400] or 'nothing'}{hint}")

    def records(
        self, topics: Collection[str] | None = None, start_ns: int | None = None, stop_ns: int | None = None
    ) -> Iterator[Record]:
        """Messages in recorded order, from `start_ns` up to but not including `stop_ns`.

        ROS 1 messages are converted to CDR; those of types that ROS 2 does not define are left out.
        """
        wanted = set(self.topics if topics is None else topics)
        with blame(self.path, "a readable bag"):
            for storage in self._storages:
                for topic, time_ns, data in storage.read(wanted, start_ns, stop_ns):
                    if not storage.ros1:
                        yield Record(topic, time_ns, _unpacked(data))
                    elif (kind := self.topics[topic].type) in message_types().types:
                        yield Record(topic, time_ns, message_types().ros1_to_cdr(data, kind))

    def decode(self, record: Record) -> Any:
        """The record as a message whose arrays are views of its bytes."""
        with blame(record.topic, "a readable message"):
            return message_types().deserialize_cdr(memoryview(record.data), self.topics[record.topic].type)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Topic, recorded time in nanoseconds, and the decoded message."""
        with blame(self.path):
            for record in self.records(topics):
                yield record.topic, record.time_ns, self.decode(record)

    def static_transforms(self) -> TransformTree:
        """Everything on `/tf_static`, wherever in the bag it was recorded."""
        tree = TransformTree()
        with blame(self.path):
            for _, _, message in self.messages(
                [n for n in self.topics_of(TRANSFORMS) if n.endswith("tf_static")]
            ):
                tree.add_message(message)
        return tree
