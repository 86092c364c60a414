"""The short report that goes with a map."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rail_bev_ros.io.report import Picture, Section, Table, write_report
from rail_bev_ros.mapping.export.geopackage import track_columns
from rail_bev_ros.mapping.features import LineMap
from rail_bev_ros.mapping.settings import MapSettings

LISTED = 50


def headline(line: LineMap) -> str:
    length = sum(track.chainage_m[-1] for track in line.tracks)
    return (
        f"Tracks: {len(line.tracks):,} ({length:,.0f} m). Masts: {len(line.masts):,}. "
        f"Wires: {len(line.wires):,}. Encroachments: {len(line.encroachments):,}."
    )


def write_summary(
    path: Path, line: LineMap, plan: np.ndarray, settings: MapSettings, notes: Sequence[str]
) -> None:
    columns = track_columns(line.tracks)
    tracks = Table(list(columns), list(zip(*(column.tolist() for column in columns.values()), strict=True)))
    deepest = sorted(line.encroachments, key=lambda found: -found.depth_m)[:LISTED]
    encroachments = Table(
        ["track", "chainage_m", "label", "depth_m", "lateral_m", "height_m"],
        [(e.track + 1, e.chainage_m, e.label, e.depth_m, e.lateral_m, e.height_m) for e in deepest],
    )
    explanation = (
        f"The deepest, of {len(line.encroachments):,}. Depth is measured into the {settings.profile} profile "
        f"widened by {settings.margin_m:g} m, so a greater depth than that lies inside the profile itself."
    )
    sections = [
        Section("Plan", " ".join(notes), pictures=[Picture("The line from above", plan)]),
        Section("Tracks", "Gauge and cant are n/a where the points are too sparse to give them.", [tracks]),
        Section("Encroachments", explanation, [encroachments]),
    ]
    write_report(path, "Map of the line", headline(line), sections)
