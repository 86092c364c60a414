"""Reading PLY, LAS, KITTI and NumPy clouds. A format's library is imported only when it is needed."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.formats.text import join_columns, name_columns, read_declared_rows
from rail_bev_ros.io.limits import check_limit

PLY_ELEMENT = re.compile(rb"(?m)^(element\s+(\S+)\s+)(\d+)")


def read_ply(path: Path, max_points: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Fields, and the metadata `ply`: the `PlyData`, with its comments, encoding and other elements."""
    from plyfile import PlyData, PlyListProperty

    with path.open("rb") as stream:
        stored = re.match(rb"(?s).*?\bend_header[ \t]*\r?\n", stream.read(1 << 20))
        if stored is None:
            raise InputError("the PLY header has no end_header line")
        stream.seek(stored.end())
        # plyfile refuses the stray spaces, blank lines and non-ASCII comments that other tools write.
        lines = stored[0].decode("utf-8-sig", "replace").encode("ascii", "replace").splitlines()
        header = b"".join(line.strip() + b"\n" for line in lines if line.strip())
        counts = {name: int(count) for _, name, count in PLY_ELEMENT.findall(header)}
        if b"vertex" not in counts:
            raise InputError("the PLY file has no vertex element")
        check_limit(counts[b"vertex"], max_points, "points")
        if sum(counts.values()) > path.stat().st_size:
            raise InputError("cut short: the header declares more elements than the file has bytes")
        ply = PlyData.read(io.BytesIO(PLY_ELEMENT.sub(rb"\g<1>0", header)))
        vertex = ply["vertex"]
        has_lists = any(isinstance(entry, PlyListProperty) for entry in vertex.properties)
        if ply.text and ply.elements[0] is vertex and not has_lists:
            # plyfile parses text value by value in Python, which takes minutes on a survey.
            rows = read_declared_rows(stream, vertex.dtype(), counts[b"vertex"])
            ply = PlyData.read(io.BytesIO(PLY_ELEMENT.sub(rb"\g<1>0", header, 1) + stream.read()))
            ply.elements = [vertex.describe(rows, "vertex", comments=vertex.comments), *ply.elements[1:]]
        else:
            ply = PlyData.read(str(path) if header == stored[0] else io.BytesIO(header + stream.read()))
    return np.asarray(ply["vertex"].data), {"ply": ply}


def read_las(path: Path, max_points: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Every dimension, with x, y, z scaled to float64, and the metadata `header` (a `laspy.LasHeader`)."""
    import laspy

    with laspy.open(path) as reader:
        header, count = reader.header, reader.header.point_count
        check_limit(count, max_points, "points")
        size = header.offset_to_point_data + count * header.point_format.size
        if not header.are_points_compressed and path.stat().st_size < size:
            raise InputError(f"cut short: the header declares {count:,} points")
        las = reader.read()
    names = [name.lower() if name in ("X", "Y", "Z") else name for name in las.point_format.dimension_names]
    return join_columns({name: np.asarray(las[name]) for name in names}), {"header": las.header}


def read_kitti(path: Path, max_points: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Rows of float32 x, y, z and intensity; nuScenes' `.pcd.bin` adds the ring."""
    names = ["x", "y", "z", "intensity", *(["ring"] if path.name.lower().endswith(".pcd.bin") else [])]
    count, rest = divmod(path.stat().st_size, 4 * len(names))
    check_limit(count, max_points, "points")
    layout = f"rows of {len(names)} float32 values ({', '.join(names)})"
    if rest:
        raise InputError(f"its size is not a whole number of {layout}")
    table = np.asarray(np.memmap(path, "<f4", "r", shape=(count, len(names))))
    # The file has no header. With another row length, coordinates rotate through the intensity column.
    if np.mean(table[:100_000, 3] < 0) > 0.02:
        raise InputError(f"not {layout}: the fourth value is often negative")
    return name_columns(table, names), {}


def read_npy(path: Path, max_points: int) -> tuple[np.ndarray, dict[str, Any]]:
    """A structured array, a table (N, C), or an organised one (H, W, C)."""
    array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    if array.dtype.names is None and array.ndim == 3:
        array = array.reshape(-1, array.shape[2])
    check_limit(array.size if array.dtype.names else len(array), max_points, "points")
    return array.reshape(-1) if array.dtype.names else name_columns(array), {}
