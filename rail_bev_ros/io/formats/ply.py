"""Reading PLY files."""

import io
import re
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.limits import check_limit

PLY_HEADER = re.compile(rb"(?s)\W*ply\b.*?[\r\n][ \t]*end_header[ \t]*\r?\n")
PLY_ELEMENT = re.compile(rb"(?m)^(element\s+(\S+)\s+)(\d+)")


def read_ply(path: Path, max_points: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Fields, and the metadata `ply`: the `PlyData`, with its comments, encoding and other elements."""
    from plyfile import PlyData, PlyListProperty

    with path.open("rb") as stream:
        stored = PLY_HEADER.match(np.memmap(path, np.uint8, "r").data)
        if stored is None:
            raise InputError("no PLY header, from a line `ply` to a line `end_header`")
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
            from rail_bev_ros.io.formats.rows import read_declared_rows

            count = counts[b"vertex"]
            alone = count == sum(counts.values())
            body = stream.read() if alone else b"".join(islice((row for row in stream if row.strip()), count))
            rows = read_declared_rows(memoryview(body), len(lines) + 1, vertex.dtype(), count)
            ply = PlyData.read(io.BytesIO(PLY_ELEMENT.sub(rb"\g<1>0", header, 1) + stream.read()))
            ply.elements = [vertex.describe(rows, "vertex", comments=vertex.comments), *ply.elements[1:]]
        else:
            ply = PlyData.read(str(path) if header == stored[0] else io.BytesIO(header + stream.read()))
    return np.asarray(ply["vertex"].data), {"ply": ply}
