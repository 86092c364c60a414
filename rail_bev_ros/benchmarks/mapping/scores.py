"""Scoring a map against the true tracks, masts and wires."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from rail_bev_ros.geometry.tracks import RAIL_HEAD_WIDTH_M, Track
from rail_bev_ros.mapping.features import LineMap, MappedTrack, resampled

SAMPLE_M = 0.25
FOUND_M = 0.1  # true track counts as found with a mapped centre line this near
VIEW_M = 10.0  # more than half of the longest gap, so that gaps count as in view
MAST_MATCH_M = 0.5
WIRE_MATCH_M = 0.3


@dataclass(frozen=True, eq=False)
class Truth:
    """`masts` (M, 4) are feet and heights. Only what `scored` accepts has to be found."""

    tracks: list[Track]
    masts: np.ndarray
    contact_wires: list[np.ndarray]
    line: np.ndarray
    scored_on_line: np.ndarray
    rail_points: np.ndarray

    def scored(self, xyz: np.ndarray) -> np.ndarray:
        """Whether the nearest vertex of `line` (N, 3) is one of `scored_on_line` (N,)."""
        return self.scored_on_line[cKDTree(self.line[:, :2]).query(xyz[:, :2])[1]]


class Figure(NamedTuple):
    """`target` is a ceiling for an error in millimetres, and a floor for a share."""

    name: str
    value: float
    samples: int
    target: float | None = None

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        return bool(self.value <= self.target if "mm" in self.name else self.value >= self.target)


def compare(line: LineMap, truth: Truth) -> dict[str, np.ndarray]:
    """Samples of each quantity: hits as booleans, errors in metres."""
    samples: dict[str, list[np.ndarray]] = defaultdict(list)
    centres = [track.centre for track in line.tracks]
    for track in truth.tracks:
        points = resampled(track.centre, SAMPLE_M)
        scored = truth.scored(points)
        found = _offsets(centres, points[scored])[0] < FOUND_M
        samples["found"].append(found)
        samples["found_in_view"].append(found[_in_view(track, truth.rail_points, points[scored])])
    for mapped in line.tracks:
        for name, values in _track_errors(mapped, truth.tracks).items():
            samples[name].append(values)
    feet = np.array([mast.foot for mast in line.masts]).reshape(-1, 3)
    wanted, claimed = truth.masts[truth.scored(truth.masts)], truth.scored(feet)
    samples["mast_found"].append(cKDTree(feet[:, :2]).query(wanted[:, :2])[0] < MAST_MATCH_M)
    distance, nearest = cKDTree(truth.masts[:, :2]).query(feet[claimed, :2])
    true = (distance < MAST_MATCH_M) & np.isin(
        np.arange(len(nearest)), np.unique(nearest, return_index=True)[1]
    )
    heights = np.array([mast.height_m for mast in line.masts])[claimed]
    samples["mast_true"].append(true)
    samples["mast_height"].append(np.abs(heights[true] - truth.masts[nearest[true], 3]))
    wires = [wire.line for wire in line.wires if wire.contact]
    for wire in truth.contact_wires:
        points = resampled(wire, SAMPLE_M)
        samples["wire_found"].append(_offsets(wires, points[truth.scored(points)])[0] < WIRE_MATCH_M)
    for wire in wires:
        offset = _offsets(truth.contact_wires, wire)[1]
        samples["wire_height"].append(np.abs(offset[:, 2]))
        samples["stagger"].append(np.hypot(offset[:, 0], offset[:, 1]))
    return {name: np.concatenate(parts) for name, parts in samples.items()}


def figures(surveys: list[dict[str, np.ndarray]]) -> list[Figure]:
    """Pool the samples of several surveys."""

    def pooled(name: str) -> np.ndarray:
        return np.concatenate([np.empty(0), *(survey[name] for survey in surveys if name in survey)])

    def share(title: str, name: str, target: float | None = None) -> Figure:
        hits = pooled(name)
        return Figure(title, float(hits.mean()) if len(hits) else np.nan, len(hits), target)

    def error(title: str, name: str, percent: int, target: float | None = None) -> Figure:
        errors = np.sort(pooled(name))
        value = 1000 * errors[len(errors) * percent // 100] if len(errors) else np.nan
        return Figure(
            f"{title}, {'median' if percent == 50 else f'p{percent}'} (mm)", value, len(errors), target
        )

    return [
        share("Track length found", "found", 0.98),
        share("The same, where the scanner saw both rails", "found_in_view"),
        share("Mapped length that is track", "true"),
        error("Centre line", "centre", 50),
        error("Centre line", "centre", 95, 20),
        share("Stations with a gauge", "gauge_given"),
        error("Gauge", "gauge", 50, 5),
        error("Gauge", "gauge", 95),
        error("Cant", "cant", 50, 5),
        error("Cant", "cant", 95),
        share("Mast precision", "mast_true", 0.95),
        share("Mast recall", "mast_found", 0.95),
        error("Mast height", "mast_height", 50),
        share("Contact wire length found", "wire_found"),
        error("Wire height", "wire_height", 50),
        error("Wire height", "wire_height", 95, 20),
        error("Stagger", "stagger", 50),
    ]


def _in_view(track: Track, rail_points: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Whether both rails' heads have points near each place; a platform can hide a whole track."""
    tree, seen = cKDTree(rail_points), np.ones(len(places), bool)
    for rail in (track.left, track.right):
        samples = resampled(rail, 0.05)
        seen &= (
            cKDTree(samples[tree.query(samples, distance_upper_bound=0.06)[0] < 1]).query(places)[0] < VIEW_M
        )
    return seen


def _track_errors(mapped: MappedTrack, tracks: list[Track]) -> dict[str, np.ndarray]:
    distance = _offsets([track.centre for track in tracks], mapped.centre)[0]
    centres = np.concatenate([track.centre for track in tracks])
    across = np.concatenate([track.left - track.right for track in tracks])[
        cKDTree(centres).query(mapped.centre)[1]
    ]
    way = np.sign((across * (mapped.left - mapped.right)).sum(axis=1))
    gauge = np.abs(mapped.gauge_m - np.linalg.norm(across, axis=1) + RAIL_HEAD_WIDTH_M)
    cant = np.abs(mapped.cant_m - way * across[:, 2])
    return {
        "true": distance < FOUND_M,
        "centre": distance,
        "gauge_given": ~np.isnan(gauge),
        "gauge": gauge[~np.isnan(gauge)],
        "cant": cant[~np.isnan(cant)],
    }


def _offsets(lines: list[np.ndarray], points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance (N,) and the vector (N, 3) from the nearest place on any line to each point.

    Errors in height count too, and Shapely measures only in plan.
    """
    if not lines:
        return np.full(len(points), np.inf), np.full((len(points), 3), np.inf)
    fine = [resampled(line, 0.05) for line in lines]
    starts, steps = (
        np.concatenate([line[:-1] for line in fine]),
        np.concatenate([np.diff(f, axis=0) for f in fine]),
    )
    nearest = cKDTree(starts + steps / 2).query(points)[1]
    offset, step = points - starts[nearest], steps[nearest]
    offset -= step * ((offset * step).sum(axis=1) / (step**2).sum(axis=1)).clip(0, 1)[:, None]
    return np.linalg.norm(offset, axis=1), offset
