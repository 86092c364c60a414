"""Finding and opening the files of a bag. Each file is read for what it is, whatever the metadata says."""

import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
import zstandard

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.clouds import natural_order
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.ros import sqlite_recovery
from rail_bev_ros.io.ros.storage import Messages, Storage

BAG_SUFFIXES = (".mcap", ".db3", ".bag")
COMPRESSED_SUFFIX = ".zstd"
METADATA = "metadata.yaml"


def is_bag_file(path: Path) -> bool:
    name = path.name.lower().removesuffix(COMPRESSED_SUFFIX)
    return name.endswith(BAG_SUFFIXES) and not name.startswith(".")


def open_storages(path: Path, stack: ExitStack) -> tuple[list[Storage], list[str]]:
    """Open a bag's folder, its `metadata.yaml` or one of its files; `stack` closes them.

    The second list has a line for each file that could not be read in full.
    """
    path.stat()
    files = _list_files(path.parent if path.name == METADATA else path)
    if not files:
        raise InputError(f"not a bag: expected a folder with {METADATA}, or a {', '.join(BAG_SUFFIXES)} file")
    storages, faults = [], []
    for file in files:
        try:
            with blame(file, "a readable bag file"):
                storage = _open_file(file, stack)
                count = sum(count for _, _, count, _ in storage.channels)
                if not (storage.whole or count):
                    raise InputError("cut short or damaged before its first message")
        except InputError as error:
            faults.append(str(error))
            continue
        storages.append(storage)
        if not storage.whole:
            faults.append(f"{file}: cut short or damaged; its {count:,} whole messages are used")
    if not storages:
        raise InputError(faults[0])
    return storages, faults


def _list_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if is_bag_file(path) else []
    # A recorder that was killed leaves its files with no metadata, or with an empty file for it.
    if (path / METADATA).is_file() and (about := yaml.safe_load((path / METADATA).read_bytes())):
        return [
            path / Path(name).name for name in about["rosbag2_bagfile_information"]["relative_file_paths"]
        ]
    files = set(filter(is_bag_file, path.iterdir()))
    # It may also have been killed while it compressed a file, and then leaves both forms.
    return sorted((file for file in files if file.with_suffix("") not in files), key=natural_order)


def _open_file(path: Path, stack: ExitStack) -> Storage:
    def scratch() -> Path:
        return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rail-bev-")))

    suffix = path.suffix.lower()
    if suffix == COMPRESSED_SUFFIX:
        plain = scratch() / path.stem
        with zstandard.open(path) as packed, plain.open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
        return _open_file(plain, stack)
    if suffix == ".mcap":
        from rail_bev_ros.io.ros.mcap_file import open_mcap  # The nodes start without it.

        return open_mcap(path, stack)
    if suffix == ".db3" and sqlite_recovery.is_unfinished(path):
        return replace(_open_rosbags(sqlite_recovery.recover(path, scratch()), stack), whole=False)
    return _open_rosbags(path, stack)


def _open_rosbags(path: Path, stack: ExitStack) -> Storage:
    from rosbags import rosbag1, rosbag2

    ros1 = path.suffix.lower() == ".bag"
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
