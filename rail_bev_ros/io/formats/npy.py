"""Reading NumPy's `.npy` files."""

from pathlib import Path
from typing import Any

import numpy as np

from rail_bev_ros.io.formats.columns import name_columns
from rail_bev_ros.io.limits import check_limit


def read_npy(path: Path, max_points: int) -> tuple[np.ndarray, dict[str, Any]]:
    """A structured array, a table (N, C), or an organised one (H, W, C)."""
    array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    if array.dtype.names is None and array.ndim == 3:
        array = array.reshape(-1, array.shape[2])
    check_limit(array.size if array.dtype.names else len(array), max_points, "points")
    return array.reshape(-1) if array.dtype.names else name_columns(array), {}
