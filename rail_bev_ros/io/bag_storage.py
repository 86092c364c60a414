"""The files under a bag, behind one small interface."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.clouds import natural_order

BAG_SUFFIXES = (".mcap", ".db3", ".bag")

Messages = Iterator[tuple[str, int, bytes | memoryview]]


@dataclass(frozen=True)
class Storage:
    """`channels` are (topic, type, count, latched). `read(topics, start_ns, stop_ns)` is in time order."""

    channels: list[tuple[str, str, int, bool]]
    read: Callable[[set[str], int | None, int | None], Messages]
    ros1: bool


def open_storages(path: Path, stack: ExitStack) -> list[Storage]:
    """Open a bag's folder, its `metadata.yaml` or one of its files; `stack` closes them."""
    path.stat()
    if path.name == "metadata.yaml":
        path = path.parent
    if (path / "metadata.yaml").is_file():
        return [_open_rosbags(path, stack)]
    # A recorder that was killed leaves its files without the metadata.
    files = sorted(path.iterdir(), key=natural_order) if path.is_dir() else [path]
    files = [file for file in files if file.suffix.lower() in BAG_SUFFIXES and not file.name.startswith(".")]
    if not files:
        raise InputError(
            f"not a bag: expected a folder with metadata.yaml, or a {', '.join(BAG_SUFFIXES)} file"
        )
    return [(_open_mcap if file.suffix.lower() == ".mcap" else _open_rosbags)(file, stack) for file in files]


def _open_rosbags(path: Path, stack: ExitStack) -> Storage:
    from rosbags import rosbag1, rosbag2

    ros1 = path.suffix.lower() == ".bag" and path.is_file()
    reader: Any = stack.enter_context(rosbag1.Reader(path) if ros1 else rosbag2.Reader(path))

    def latched(extension: Any) -> bool:
        if ros1:
            return bool(extension.latching)
        return any(qos.durability.name == "TRANSIENT_LOCAL" for qos in extension.offered_qos_profiles)

    def read(topics: set[str], start_ns: int | None, stop_ns: int | None) -> Messages:
        # rosbags reads every topic when it is given none.
        if connections := [connection for connection in reader.connections if connection.topic in topics]:
            for connection, time_ns, data in reader.messages(connections, start_ns, stop_ns):
                yield connection.topic, time_ns, data

    return Storage([(c.topic, c.msgtype, c.msgcount, latched(c.ext)) for c in reader.connections], read, ros1)


def _open_mcap(path: Path, stack: ExitStack) -> Storage:
    """rosbags refuses the ROS 1 profile, which `mcap convert` and Foxglove write."""
    from mcap.reader import make_reader

    reader = make_reader(stack.enter_context(path.open("rb")))
    if reader.get_header().profile != "ros1":
        return _open_rosbags(path, stack)
    summary = reader.get_summary()
    if summary is None or summary.statistics is None:
        raise InputError("the MCAP file has no index; `mcap recover` rebuilds it")
    channels = [
        (
            channel.topic,
            summary.schemas[channel.schema_id].name.replace("/", "/msg/"),
            summary.statistics.channel_message_counts.get(channel.id, 0),
            channel.metadata.get("latching") == "1",
        )
        for channel in summary.channels.values()
    ]

    def read(topics: set[str], start_ns: int | None, stop_ns: int | None) -> Messages:
        for _, channel, message in reader.iter_messages(topics, start_ns, stop_ns):
            yield channel.topic, message.log_time, message.data

    return Storage(channels, read, ros1=True)
