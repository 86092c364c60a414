"""Training examples as tensors of fixed size."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from rail_bev_ros.bev.model.raster import CELL_M, FIRST_X_M, FIRST_Y_M, ROWS
from rail_bev_ros.bev.model.trunk import STATION_M, STATIONS
from rail_bev_ros.geometry.boxes import LABELS
from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.geometry.tracks import Track

MOST_BOXES, MOST_TRACKS = 112, 10
IGNORED, PADDING = len(LABELS), len(LABELS) + 1
STATION_X_M = FIRST_X_M + (np.arange(STATIONS) + 0.5) * STATION_M


class Batch(NamedTuple):
    """`points` (B, N, 4), padded with NaN. `boxes` (B, MOST_BOXES, 8): centre, size, yaw, and the label's
    index, IGNORED or PADDING. `tracks` (B, MOST_TRACKS, STATIONS, 4): y, z, roll and whether it is in sight;
    NaN where there is none, with the ego track first. `partial` (B,). `image` (B, H, W, 3) and `projection`
    (B, 3, 4), which is zero for a frame with no image.
    """

    points: Tensor
    boxes: Tensor
    tracks: Tensor
    partial: Tensor
    image: Tensor
    projection: Tensor


def on_grid(xy: np.ndarray) -> np.ndarray:
    """Which of (N, 2+) lie on the grid."""
    return (xy[:, 0] > FIRST_X_M) & (xy[:, 0] < FIRST_X_M + ROWS * CELL_M) & (abs(xy[:, 1]) < -FIRST_Y_M)


def box_targets(labels: Labels) -> np.ndarray:
    """A train is left out, not ignored: the network must learn that it is no lorry."""
    rows = [(*box.center, *box.size, box.yaw, LABELS.index(box.label)) for box in labels.boxes]
    rows += [(*box.center, *box.size, box.yaw, IGNORED) for box in labels.ignored if box.label != "train"]
    table = np.array(rows, np.float32).reshape(-1, 8)
    table = table[on_grid(table)][:MOST_BOXES]
    return np.vstack(
        [table, np.tile(np.array([0, 0, 0, 1, 1, 1, 0, PADDING], np.float32), (MOST_BOXES - len(table), 1))]
    )


def track_targets(labels: Labels) -> np.ndarray:
    targets = np.full((MOST_TRACKS, STATIONS, 4), np.nan, np.float32)
    others = [track for track in labels.tracks if not track.ego]
    for slot, track in enumerate(others[: MOST_TRACKS - 1], 1):
        targets[slot] = _stations(track)
    if ego := next((track for track in labels.tracks if track.ego), None):
        targets[0] = _stations(labels.ego_ahead or ego)
        targets[0, ego.centre[:, 0].max() < STATION_X_M, 3] = 0
    return targets


def _stations(track: Track) -> np.ndarray:
    order = np.argsort(track.centre[:, 0])
    x, y, z = track.centre[order].T
    across = (track.left - track.right)[order]
    roll = np.arcsin(across[:, 2] / np.linalg.norm(across, axis=1))
    values = np.column_stack([np.interp(STATION_X_M, x, field) for field in (y, z, roll, np.ones_like(x))])
    # Labels start at the train; the stations just behind it take the first value, so that shifts have one.
    first = FIRST_X_M if x[0] < 1 else x[0]
    values[(first > STATION_X_M) | (x[-1] < STATION_X_M)] = np.nan
    return values
