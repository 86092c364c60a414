"""Reading PCD files, with the padding fields that PCL writes and general readers refuse."""

import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.limits import check_limit

PADDING = "_"
MAX_HEADER_LINES = 200


def read_pcd(path: Path, max_points: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Fields, and the metadata `width`, `height`, `viewpoint` (7 floats) and `encoding`."""
    with path.open("rb") as stream:
        header = _read_header(stream)
        height = int(header.get("HEIGHT", ["1"])[0])
        count = int(header["POINTS"][0]) if "POINTS" in header else int(header["WIDTH"][0]) * height
        if count < 0:
            raise InputError(f"the header declares {count} points")
        check_limit(count, max_points, "points")
        padded = _point_type(header)
        encoding = header["DATA"][0].lower()
        if encoding == "ascii":
            fields = _read_ascii(stream, padded, count)
        elif encoding == "binary":
            fields = np.frombuffer(_read_bytes(stream, count * padded.itemsize), padded)
        elif encoding == "binary_compressed":
            fields = _read_compressed(stream, padded, count)
        else:
            raise InputError(f"DATA {encoding!r} is none of ascii, binary and binary_compressed")
    if height < 1 or count % height:
        height = 1
    viewpoint = tuple(map(float, header.get("VIEWPOINT", (0, 0, 0, 1, 0, 0, 0))))
    metadata = {"width": count // height, "height": height, "viewpoint": viewpoint, "encoding": encoding}
    return fields[_named(padded)], metadata


def _read_header(stream: BinaryIO) -> dict[str, list[str]]:
    header = {}
    for _ in range(MAX_HEADER_LINES):
        words = stream.readline(1 << 16).decode("utf-8-sig", "replace").split()
        if words and not words[0].startswith("#"):
            header[words[0].upper()] = words[1:]
        if "DATA" in header:
            return header
    raise InputError("the PCD header has no DATA line")


def _point_type(header: dict[str, list[str]]) -> np.dtype:
    """One point's bytes. Padding gets a name with a space in it, which no real field can have."""
    names = header["FIELDS"]
    columns = (names, header["TYPE"], header["SIZE"], header.get("COUNT", ["1"] * len(names)))
    if any(len(column) != len(names) for column in columns):
        raise InputError("FIELDS, SIZE, TYPE and COUNT differ in length")
    layout = []
    for index, (name, kind, size, count) in enumerate(zip(*columns, strict=True)):
        if kind.upper() not in ("F", "I", "U"):
            raise InputError(f"field {name!r} has TYPE {kind!r}, not F, I or U")
        if int(count):
            shape = () if int(count) == 1 else (int(count),)
            layout.append(
                (f"{PADDING} {index}" if name == PADDING else name, f"<{kind.lower()}{size}", shape)
            )
    return np.dtype(layout)


def _named(point: np.dtype) -> list[str]:
    return [name for name in point.names or () if " " not in name]


def _read_bytes(stream: BinaryIO, size: int) -> np.ndarray:
    left = Path(stream.name).stat().st_size - stream.tell()
    if left < size:
        raise InputError(f"cut short: {left:,} bytes of points where the header declares {size:,}")
    return (
        np.asarray(np.memmap(stream, np.uint8, "r", stream.tell(), size)) if size else np.zeros(0, np.uint8)
    )


def _read_ascii(stream: BinaryIO, padded: np.dtype, count: int) -> np.ndarray:
    from rail_bev_ros.io.formats.rows import read_declared_rows  # Only text needs pyarrow.

    start = stream.tell()
    data = np.memmap(stream, np.uint8, "r").data
    tail = bytes(data[start:][-(1 << 16) :])
    end = len(data) - len(tail) + len(tail.rstrip(b"\0"))  # Some writers fill the last page with zeros.
    return read_declared_rows(data[start:end], bytes(data[:start]).count(b"\n") + 1, padded, count)


def _read_compressed(stream: BinaryIO, padded: np.dtype, count: int) -> np.ndarray:
    """The compressed layout holds one field after another, and PCL leaves its padding out."""
    from imagecodecs import lzf_decode

    if count == 0:
        return np.zeros(0, padded)
    packed_size, size = struct.unpack("<II", stream.read(8))
    names = list(padded.names or ()) if size == count * padded.itemsize else _named(padded)
    if size != count * sum(padded[name].itemsize for name in names):
        raise InputError(f"{size:,} bytes of compressed points do not match the header's {count:,} points")
    data = lzf_decode(_read_bytes(stream, packed_size), out=bytearray(size))
    if len(data) != size:
        raise InputError("the compressed points are damaged")
    fields, offset = np.zeros(count, padded), 0
    for name in names:
        fields[name] = np.frombuffer(data, padded[name], count, offset)
        offset += count * padded[name].itemsize
    return fields
