"""Messages from an indexed MCAP file, copied once: the libraries copy each 12 MB image three times."""

import heapq
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from rail_bev_ros.errors import InputError

MESSAGE_OPCODE = 5
RECORD, MESSAGE = struct.Struct("<BQ"), struct.Struct("<HIQQ")
CHUNK_CRC_AT = RECORD.size + 24
MAX_CHUNK_BYTES = 2**31 - 2**12


def read_chunks(
    descriptor: int, chunks: list[Any], topics: Mapping[int, str], start_ns: int, stop_ns: int
) -> Iterator[tuple[str, int, memoryview]]:
    """The messages of the channels in `topics`, in time order. `chunks` are the summary's chunk indexes."""
    wanted = [
        chunk
        for chunk in chunks
        if chunk.message_start_time < stop_ns
        and chunk.message_end_time >= start_ns
        and (not chunk.message_index_offsets or not topics.keys().isdisjoint(chunk.message_index_offsets))
    ]
    waiting: list[tuple[int, int, int, str, memoryview]] = []
    for order, chunk in enumerate(sorted(wanted, key=lambda chunk: chunk.message_start_time)):
        # Chunks may overlap in time, but none to come holds anything earlier than this one's start.
        while waiting and waiting[0][0] <= chunk.message_start_time:
            time_ns, _, _, topic, data = heapq.heappop(waiting)
            yield topic, time_ns, data
        records, at = _chunk_records(descriptor, chunk), 0
        while at < len(records):
            opcode, length = RECORD.unpack_from(records, at)
            body, at = records[at + RECORD.size : at + RECORD.size + length], at + RECORD.size + length
            if opcode == MESSAGE_OPCODE:
                channel, _, time_ns, _ = MESSAGE.unpack_from(body)
                if channel in topics and start_ns <= time_ns < stop_ns:
                    heapq.heappush(waiting, (time_ns, order, at, topics[channel], body[MESSAGE.size :]))
        if at != len(records):
            raise InputError(f"the chunk at byte {chunk.chunk_start_offset:,} is damaged")
    for time_ns, _, _, topic, data in sorted(waiting):
        yield topic, time_ns, data


def _chunk_records(descriptor: int, chunk: Any) -> memoryview:
    if max(chunk.chunk_length, chunk.uncompressed_size) > MAX_CHUNK_BYTES:
        raise InputError(f"the chunk at byte {chunk.chunk_start_offset:,} is over the limit of 2 GB")
    stored = memoryview(os.pread(descriptor, chunk.chunk_length, chunk.chunk_start_offset))
    records = stored[len(stored) - chunk.compressed_size :]
    if chunk.compression == "zstd":
        import zstandard

        records = memoryview(zstandard.decompress(records, chunk.uncompressed_size))
    elif chunk.compression == "lz4":
        import lz4.frame

        records = memoryview(lz4.frame.decompress(records))
    (checksum,) = struct.unpack_from("<I", stored, CHUNK_CRC_AT)
    if len(records) != chunk.uncompressed_size or (checksum and zlib.crc32(records) != checksum):
        raise InputError(f"the chunk at byte {chunk.chunk_start_offset:,} is damaged")
    return records
