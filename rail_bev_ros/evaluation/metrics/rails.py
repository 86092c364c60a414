"""How well predicted rails lie on labelled ones: overlap from above, and the ego rails' error in metres."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from rail_bev_ros.evaluation.metrics.protocol import PROTOCOL
from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.geometry.tracks import Track

STATIONS_M = np.arange(PROTOCOL.first_station_m, PROTOCOL.ahead_m + 1)
# The bits of a cell.
TRUE, PREDICTED, PREDICTED_EGO, VOUCHED = 1, 2, 4, 8


class Overlap(NamedTuple):
    """Counts of cells. `whole_union` also holds the predicted cells that the protocol does not score."""

    intersection: int
    union: int
    whole_union: int


def rail_overlap(tracks: Sequence[Track], labels: Labels) -> Overlap:
    """A cell belongs to a rail if its centre is within half the drawn width of it.

    Predictions are not scored away from partial labels, nor on the ego track past its label where the line
    is known to go on: `rail_errors` scores that part.
    """
    cell_m = PROTOCOL.cell_m
    grid = np.zeros((round(PROTOCOL.ahead_m / cell_m), round(2 * PROTOCOL.aside_m / cell_m)), np.uint8)

    def draw(line: np.ndarray, half_width_m: float, bit: int) -> None:
        _draw_band(grid, (line[:, :2] + (0.0, PROTOCOL.aside_m)) / cell_m - 0.5, half_width_m / cell_m, bit)

    marked = [(t, TRUE) for t in labels.tracks] + [(t, PREDICTED_EGO if t.ego else PREDICTED) for t in tracks]
    for track, bit in marked:
        draw(track.left, PROTOCOL.rail_width_m / 2, bit)
        draw(track.right, PROTOCOL.rail_width_m / 2, bit)
    whole_union = np.count_nonzero(grid)
    ego = next((track for track in labels.tracks if track.ego), None)
    if ego is not None and labels.ego_ahead is not None:
        unseen = grid[max(round(ego.centre[-1, 0] / cell_m), 0) :]
        unseen &= np.where(unseen & TRUE, np.uint8(255), np.uint8(PREDICTED))
    if labels.partial:
        for track in labels.tracks:
            draw(track.centre, PROTOCOL.labelled_half_width_m, VOUCHED)
    cells = grid[grid > 0]
    true, predicted = cells & TRUE > 0, cells & (PREDICTED | PREDICTED_EGO) > 0
    if labels.partial:
        predicted &= true | (cells & VOUCHED > 0)
    return Overlap(int((true & predicted).sum()), int((true | predicted).sum()), int(whole_union))


@njit(cache=True)
def _draw_band(grid: np.ndarray, line: np.ndarray, half_width: float, bit: int) -> None:
    """Set `bit` within `half_width` of a polyline (N, 2), all in cells. Its two ends are cut square."""
    last = len(line) - 2
    for i in range(last + 1):
        x, y, dx, dy = line[i, 0], line[i, 1], line[i + 1, 0] - line[i, 0], line[i + 1, 1] - line[i, 1]
        squared = max(dx * dx + dy * dy, 1e-12)
        for row in range(
            max(int(x + min(dx, 0) - half_width), 0), min(int(x + max(dx, 0) + half_width) + 1, grid.shape[0])
        ):
            for column in range(
                max(int(y + min(dy, 0) - half_width), 0),
                min(int(y + max(dy, 0) + half_width) + 1, grid.shape[1]),
            ):
                share = ((row - x) * dx + (column - y) * dy) / squared
                if (share < 0 and i == 0) or (share > 1 and i == last):
                    continue
                share = min(max(share, 0.0), 1.0)
                if (row - x - share * dx) ** 2 + (column - y - share * dy) ** 2 < half_width**2:
                    grid[row, column] |= bit


def rail_errors(ego: Track | None, labels: Labels) -> np.ndarray:
    """Each ego rail's sideways error (2, stations) in metres, at `STATIONS_M` along the true track.

    It is NaN where there is no truth, and infinite where there is truth but no prediction.
    """
    errors = np.full((2, len(STATIONS_M)), np.nan)
    truth = labels.ego_ahead or next((track for track in labels.tracks if track.ego), None)
    if truth is None:
        return errors
    corridor = Corridor(truth, truth.centre[0, 0])
    known = (corridor.along[0] <= STATIONS_M) & (corridor.along[-1] >= STATIONS_M)
    errors[:, known] = np.inf
    if ego is not None:
        half = np.interp(
            STATIONS_M[known], corridor.along, np.linalg.norm(truth.left - truth.right, axis=1) / 2
        )
        for side, (rail, sign) in enumerate(((ego.left, 1), (ego.right, -1))):
            along, lateral, _ = corridor.locate(rail).T
            order = np.argsort(along)
            found = np.interp(STATIONS_M[known], along[order], lateral[order], left=np.inf, right=np.inf)
            errors[side, known] = np.abs(found - sign * half)
    return errors


def summarise_errors(errors: np.ndarray, near_m: float, far_m: float) -> dict[str, float | None]:
    """Percentiles of the errors (frames, 2, stations) in a range, and the share of stations that had one."""
    chosen = errors[:, :, (near_m < STATIONS_M) & (far_m >= STATIONS_M)]
    labelled, covered = int((~np.isnan(chosen)).sum()), chosen[np.isfinite(chosen)]
    p50, p95 = np.percentile(covered, (50, 95)).tolist() if len(covered) else (None, None)
    return {"p50_m": p50, "p95_m": p95, "covered": len(covered) / labelled if labelled else None}
