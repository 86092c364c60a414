"""From tables and columns to the structured array that a cloud holds."""

from collections.abc import Mapping

import numpy as np

from rail_bev_ros.errors import InputError

# In order of preference. Case, and CloudCompare's `scalar_` prefix, are ignored.
INTENSITY_NAMES = ("intensity", "intensities", "i", "reflectivity", "reflectance", "remission", "signal")
MAX_COLUMNS = 256
BLOCK_ROWS = 8192  # So many rows stay in the cache while their fields are filled one by one.


def default_names(width: int) -> list[str]:
    """Unnamed columns are x, y, z, intensity, `column_5` and so on.

    Six unnamed columns are coordinates with colours or normals, so they have no intensity.
    """
    names = ["x", "y", "z", *(f"column_{index + 1}" for index in range(3, width))]
    if width > 3 and width != 6:
        names[3] = "intensity"
    return names


def name_columns(table: np.ndarray, names: list[str] | None = None) -> np.ndarray:
    """View a table (N, C) as fields."""
    if table.ndim != 2 or not 3 <= table.shape[1] <= MAX_COLUMNS or table.dtype.kind not in "fiu":
        raise InputError(
            f"expected one row of numbers per point (N, 3 or more), not {table.dtype} {table.shape}"
        )
    layout = [(name, table.dtype) for name in names or default_names(table.shape[1])]
    return np.ascontiguousarray(table).view(layout)[:, 0]


def join_columns(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Arrays (N,) or (N, K) as one structured array."""
    layout = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
    fields = np.empty(len(next(iter(columns.values()))), layout)
    for start in range(0, len(fields), BLOCK_ROWS):
        block = fields[start : start + BLOCK_ROWS]
        for name, values in columns.items():
            block[name] = values[start : start + BLOCK_ROWS]
    return fields
