"""The files under a bag, behind one small interface."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.clouds import natural_order
from rail_bev_ros.io.ros.mcap_chunks import read_chunks

BAG_SUFFIXES = (".mcap", ".db3", ".bag")
LATCHED = re.compile(r"durability: *(1|transient_local)\b")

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
        about = yaml.safe_load((path / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"]
        if about["storage_identifier"] != "mcap" or about.get("compression_format"):
            return [_open_rosbags(path, stack)]
        files = [path / Path(name).name for name in about["relative_file_paths"]]
        if absent := [file.name for file in files if not file.is_file()]:
            raise InputError(f"{', '.join(absent)} is missing")
    else:  # A recorder that was killed leaves its files without the metadata.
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
    """Also the ROS 1 profile, which `mcap convert` and Foxglove write and rosbags refuses."""
    from mcap.reader import make_reader

    stream = stack.enter_context(path.open("rb"))
    try:
        reader = make_reader(stream)
        summary = reader.get_summary()
    except Exception:
        raise InputError(f"{path.name} is not a whole MCAP file; `mcap recover` saves what it can") from None
    if summary is None or summary.statistics is None or not summary.chunk_indexes:
        return _open_rosbags(path, stack)
    ros1 = reader.get_header().profile == "ros1"
    usable = [c for c in summary.channels.values() if c.schema_id and c.message_encoding in ("cdr", "ros1")]
    channels = [
        (
            channel.topic,
            summary.schemas[channel.schema_id].name.replace("/", "/msg/" if ros1 else "/"),
            summary.statistics.channel_message_counts.get(channel.id, 0),
            channel.metadata.get("latching") == "1"
            or bool(LATCHED.search(channel.metadata.get("offered_qos_profiles", ""))),
        )
        for channel in usable
    ]

    def read(topics: set[str], start_ns: int | None, stop_ns: int | None) -> Messages:
        wanted = {channel.id: channel.topic for channel in usable if channel.topic in topics}
        return read_chunks(stream.fileno(), summary.chunk_indexes, wanted, start_ns or 0, stop_ns or 2**64)

    return Storage(channels, read, ros1)
