"""Reading a LAS or LAZ file whole."""

from pathlib import Path
from typing import Any

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.formats.columns import join_columns
from rail_bev_ros.io.limits import check_limit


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
