"""Reading `.bin` files: rows of float32 with no header, as KITTI and nuScenes have them."""

from pathlib import Path
from typing import Any

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.formats.columns import name_columns
from rail_bev_ros.io.limits import check_limit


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
