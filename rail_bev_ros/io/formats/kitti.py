"""Reading `.bin` files: rows of float32 with no header, as KITTI and nuScenes have them."""

from pathlib import Path
from typing import Any

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.formats.columns import name_columns
from rail_bev_ros.io.limits import check_limit
from rail_bev_ros.io.units import REACH_M

KITTI_WIDTH = 4
NUSCENES_NAMES = ["x", "y", "z", "intensity", "ring"]
WIDTHS = range(3, 13)
SAMPLE_RUNS, RUN_VALUES, BINS = 12, 840, 16
MIN_INFORMATION = 0.05  # In nats. Real scans have about 1.
NEAR_BEST = 0.75  # Two rows taken as one tell a little more than one, where beams alternate.


def read_kitti(path: Path, max_points: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Rows of x, y, z and any further values. nuScenes' `.pcd.bin` has five; other files show how many."""
    size = path.stat().st_size
    if size % 4:
        raise InputError("its size is not a whole number of float32 values")
    values = np.asarray(np.memmap(path, "<f4", "r"))
    names = NUSCENES_NAMES if path.name.lower().endswith(".pcd.bin") else None
    width = len(names) if names else _row_width(values)
    if len(values) % width:
        raise InputError(f"cut short: its size is not a whole number of rows of {width} float32 values")
    check_limit(len(values) // width, max_points, "points")
    table = values.reshape(-1, width)
    sample = np.abs(table[:: len(table) // 1000 + 1, :3])
    # Bytes of another type have exponents of any size. Stand-ins for "no return" are few values.
    far = sample[np.isfinite(sample).all(axis=1) & (sample > REACH_M).any(axis=1)]
    if len(far) and len(np.unique(far, axis=0)) > len(sample) / 20 + 1:
        raise InputError(f"not float32 coordinates in metres: many values exceed {REACH_M:.0e}")
    return name_columns(table, names), {}


def _row_width(values: np.ndarray) -> int:
    """The shortest row in which a value's place tells the most about its size.

    With the right width each column has its own spread. With a wrong one, x, y, z and the rest rotate
    through the columns, which then look alike. The order of the points does not matter.
    """
    starts = np.arange(0, len(values), max(RUN_VALUES, len(values) // SAMPLE_RUNS))
    places = (starts[:, None] + np.arange(RUN_VALUES)).ravel()
    places = places[places < len(values)]
    places = places[np.isfinite(values[places])]
    sample = values[places]
    ordered = np.sort(sample)
    bins = ordered[:: len(sample) // BINS + 1][1:].searchsorted(sample)
    distinct = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
    # Less what chance gives, which is most of it in a file of few values.
    scores = np.array([_information(places % w, bins, w) - w * BINS / distinct for w in WIDTHS])
    if scores.max() > MIN_INFORMATION:
        return WIDTHS[int(np.argmax(scores >= NEAR_BEST * scores.max()))]
    # With nothing else to go by, a negative fourth value may be a coordinate of a row of another length.
    if len(values) % KITTI_WIDTH or (sample[places % KITTI_WIDTH == 3] < 0).any():
        raise InputError(
            "not rows of 4 float32 values (x, y, z, intensity), and the length of its rows cannot be told; "
            "save it as .npy or .pcd, or name it .pcd.bin if a row has five values"
        )
    return KITTI_WIDTH


def _information(columns: np.ndarray, bins: np.ndarray, width: int) -> float:
    """The mutual information of a value's column and its bin."""
    counts = np.bincount(columns * BINS + bins, minlength=width * BINS).reshape(width, BINS)
    expected = counts.sum(axis=1)[:, None] * counts.sum(axis=0) / max(len(bins), 1)
    seen = counts > 0
    return float((counts[seen] * np.log(counts[seen] / expected[seen])).sum() / max(len(bins), 1))
