"""An MCAP file, read with `mcap`: by its index, or by a scan if the recorder never wrote one.

rosbags is not used for these, since it refuses the ROS 1 profile that `mcap convert` and Foxglove write.
"""

import io
import os
import re
import struct
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

import lz4.frame
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, McapRecord, Message, Schema
from mcap.stream_reader import MAGIC_SIZE, CRCValidationError, StreamReader, breakup_chunk

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.ros.storage import Messages, Storage

LATCHED = re.compile(r"durability: *(1|transient_local)\b")
RECORD = struct.Struct("<BQ")  # What every record starts with: its opcode and its length.


def open_mcap(path: Path, stack: ExitStack) -> Storage:
    stream = stack.enter_context(path.open("rb"))
    reader = SeekingReader(stream, validate_crcs=True)
    ros1 = reader.get_header().profile == "ros1"
    summary = None
    with suppress(Exception):  # Without a footer, any bytes at the end are taken for one.
        summary = reader.get_summary()
    if summary is None or summary.statistics is None or not summary.chunk_indexes:
        status = os.fstat(stream.fileno())
        index = _scan(path, status.st_size, status.st_mtime_ns)
        counts = Counter(channel for *_, channel in index.messages)
        channels = _describe(index.channels, index.schemas, counts, ros1)
        return Storage(channels, partial(_read_scanned, stream, index), ros1, index.whole)

    def read(topics: set[str], start_ns: int | None, stop_ns: int | None) -> Messages:
        try:
            for _, channel, message in reader.iter_messages(
                topics, starting_at=start_ns, ending_before=stop_ns
            ):
                if _is_ros(channel):
                    yield channel.topic, message.log_time, message.data
        except (CRCValidationError, zstandard.ZstdError):
            raise InputError(f"{path.name} is damaged; `mcap recover` saves what it can") from None

    counted = summary.statistics.channel_message_counts
    return Storage(_describe(summary.channels, summary.schemas, counted, ros1), read, ros1)


def _is_ros(channel: Channel) -> bool:
    return bool(channel.schema_id) and channel.message_encoding in ("cdr", "ros1")


def _describe(
    channels: Mapping[int, Channel], schemas: Mapping[int, Schema], counts: Mapping[int, int], ros1: bool
) -> list[tuple[str, str, int, bool]]:
    return [
        (
            channel.topic,
            schemas[channel.schema_id].name.replace("/", "/msg/" if ros1 else "/"),
            counts.get(channel.id, 0),
            channel.metadata.get("latching") == "1"
            or bool(LATCHED.search(channel.metadata.get("offered_qos_profiles", ""))),
        )
        for channel in filter(_is_ros, channels.values())
    ]


@dataclass
class _Index:
    """`messages` are in time order: the time, the byte of the record, the place in it, and the channel."""

    schemas: dict[int, Schema] = field(default_factory=dict)
    channels: dict[int, Channel] = field(default_factory=dict)
    messages: list[tuple[int, int, int, int]] = field(default_factory=list)
    whole: bool = False


@lru_cache(maxsize=4)
def _scan(path: Path, size: int, _modified_ns: int) -> _Index:
    """Cached, because a command opens its bag several times."""
    index, start, damaged = _Index(), MAGIC_SIZE, False
    with path.open("rb") as stream:
        while start + RECORD.size <= size:
            stream.seek(start)
            opcode, length = RECORD.unpack(stream.read(RECORD.size))
            if opcode in (Opcode.DATA_END, 0):  # After a power cut a file may end in zeros.
                index.whole = opcode == Opcode.DATA_END and not damaged
                break
            try:
                records = _records_at(stream, start)
            except Exception:  # A damaged chunk says nothing about the next one.
                records, damaged = [], True
            for place, record in enumerate(records):
                if isinstance(record, Schema):
                    index.schemas[record.id] = record
                elif isinstance(record, Channel):
                    index.channels[record.id] = record
                elif isinstance(record, Message) and record.channel_id in index.channels:
                    index.messages.append((record.log_time, start, place, record.channel_id))
            start += RECORD.size + length
    index.messages.sort()
    return index


def _read_scanned(
    stream: BinaryIO, index: _Index, topics: set[str], start_ns: int | None, stop_ns: int | None
) -> Messages:
    wanted = {key: c.topic for key, c in index.channels.items() if c.topic in topics and _is_ros(c)}
    records_at = lru_cache(maxsize=4)(partial(_records_at, stream))  # Chunks may overlap in time.
    first, last = (bisect_left(index.messages, (time_ns,)) for time_ns in (start_ns or 0, stop_ns or 2**64))
    for time_ns, start, place, channel in index.messages[first:last]:
        if channel in wanted and isinstance(message := records_at(start)[place], Message):
            yield wanted[channel], time_ns, message.data


def _records_at(stream: BinaryIO, start: int) -> list[McapRecord]:
    """The record at a byte of the file or, for a chunk, the whole records inside it."""
    left = stream.seek(0, io.SEEK_END) - start - RECORD.size
    stream.seek(start)
    prefix = stream.read(RECORD.size)
    opcode, length = RECORD.unpack(prefix)
    if opcode != Opcode.CHUNK:
        return list(_whole_records(prefix + stream.read(min(length, left))))
    chunk = Chunk.read(ReadDataStream(io.BytesIO(stream.read(min(length, left)))))
    if length <= left:
        return breakup_chunk(chunk, validate_crc=True)
    # The library gives up on a chunk that the file ends in, though it may hold many frames.
    if chunk.compression == "zstd":
        chunk.data = zstandard.ZstdDecompressor().decompressobj().decompress(chunk.data)
    elif chunk.compression == "lz4":
        chunk.data = lz4.frame.LZ4FrameDecompressor().decompress(chunk.data)
    return list(_whole_records(chunk.data))


def _whole_records(data: bytes) -> Iterator[McapRecord]:
    end = 0
    while end + RECORD.size <= len(data):
        after = end + RECORD.size + RECORD.unpack_from(data, end)[1]
        if after > len(data):
            break
        end = after
    with suppress(EndOfFile):
        yield from StreamReader(io.BytesIO(data[:end]), skip_magic=True).records
