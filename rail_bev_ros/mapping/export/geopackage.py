"""The map as a GeoPackage with 3D layers, in the input's own CRS."""

import struct
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.errors
import pyogrio.raw

from rail_bev_ros.io.crs import MetricFrame
from rail_bev_ros.mapping.features import LineMap, MappedTrack, chainage
from rail_bev_ros.mapping.tiling.jobs import FORMAT_VERSION

WKB_POINT_Z, WKB_LINE_Z = 1001, 1002
Columns = dict[str, np.ndarray]


def write_geopackage(path: Path, line: LineMap, frame: MetricFrame, metadata: dict[str, str]) -> None:
    """Geometry is in the CRS's units; every attribute is in metres, and NaN becomes null."""
    crs = frame.source.crs.to_wkt() if frame.source.crs else None

    def layer(name: str, kind: str, shapes: Sequence[np.ndarray] | np.ndarray, columns: Columns) -> None:
        if kind == "Point":
            points = frame.from_metres(np.reshape(shapes, (-1, 3)))
            wkb = [struct.pack("<BI3d", 1, WKB_POINT_Z, *point) for point in points]
        else:
            lines = map(frame.from_metres, shapes)
            wkb = [
                struct.pack("<BII", 1, WKB_LINE_Z, len(xyz)) + xyz.astype("<f8").tobytes() for xyz in lines
            ]
        values = [column.round(4) if column.dtype.kind == "f" else column for column in columns.values()]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write(
                str(path),
                np.array(wkb, object),
                values,
                list(columns),
                layer=name,
                driver="GPKG",
                geometry_type=f"{kind} Z",
                crs=crs,
                dataset_metadata={"format_version": str(FORMAT_VERSION), **metadata},
                dataset_options={"VERSION": "1.2"},  # older QGIS warns of newer ones
            )

    tracks, wires, masts, found = line.tracks, line.wires, line.masts, line.encroachments
    numbers = np.arange(1, len(tracks) + 1)
    rails = [rail for track in tracks for rail in (track.left, track.right)]
    sides = np.array(["left", "right"] * len(tracks), object)
    try:
        layer("tracks", "LineString", [track.centre for track in tracks], track_columns(tracks))
        layer("rails", "LineString", rails, {"track": numbers.repeat(2), "side": sides})
        stations = np.concatenate([np.empty((0, 3)), *(track.centre for track in tracks)])
        layer("stations", "Point", stations, _station_columns(tracks))
        layer("wires", "LineString", [wire.line for wire in wires], _wire_columns(line))
        layer(
            "masts", "Point", [mast.foot for mast in masts], _columns(masts, "chainage_m height_m distance_m")
        )
        columns = _columns(found, "chainage_m depth_m lateral_m height_m length_m")
        columns["label"] = np.array([each.label for each in found], object)
        layer("encroachments", "Point", [each.place for each in found], columns)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(f"{path.name} cannot be written: {' '.join(str(error).split())[-200:]}") from error


def track_columns(tracks: Sequence[MappedTrack]) -> Columns:
    """One row for each track, numbered from 1."""

    def each(
        statistic: Callable[[np.ndarray], Any], values: Callable[[MappedTrack], np.ndarray]
    ) -> np.ndarray:
        known = [array[~np.isnan(array)] for array in map(values, tracks)]
        return np.array([statistic(array) if len(array) else np.nan for array in known], float)

    return {
        "track": np.arange(1, len(tracks) + 1),
        "length_m": each(np.max, lambda track: track.chainage_m),
        "seen_share": each(np.mean, lambda track: track.seen),
        "gauge_m": each(np.median, lambda track: track.gauge_m),
        "max_cant_m": each(np.max, lambda track: np.abs(track.cant_m)),
        "min_radius_m": each(np.min, lambda track: track.radius_m),
        "max_gradient_permille": each(np.max, lambda track: 1000 * np.abs(track.gradient)),
    }


def _station_columns(tracks: Sequence[MappedTrack]) -> Columns:
    def joined(name: str) -> np.ndarray:
        return np.concatenate([np.empty(0), *(getattr(track, name) for track in tracks)])

    return {
        "track": np.arange(1, len(tracks) + 1).repeat([len(track.left) for track in tracks]),
        **{name: joined(name) for name in ("chainage_m", "gauge_m", "cant_m", "radius_m")},
        "curvature_per_km": 1000 * joined("curvature"),
        "gradient_permille": 1000 * joined("gradient"),
        **{name: joined(name) for name in ("wire_height_m", "stagger_m")},
        "seen": joined("seen").astype(bool),
    }


def _wire_columns(line: LineMap) -> Columns:
    return {
        "kind": np.array(["contact" if wire.contact else "other" for wire in line.wires], object),
        "track": np.array([0 if wire.track is None else wire.track + 1 for wire in line.wires], int),
        "length_m": np.array([chainage(wire.line)[-1] for wire in line.wires], float),
        "height_m": np.array([wire.height_m for wire in line.wires], float),
        "stagger_m": np.array([wire.stagger_m for wire in line.wires], float),
    }


def _columns(features: Sequence[Any], names: str) -> Columns:
    measures = {
        name: np.array([getattr(feature, name) for feature in features], float) for name in names.split()
    }
    return {"track": np.array([feature.track + 1 for feature in features], int), **measures}
