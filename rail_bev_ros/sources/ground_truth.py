"""Ground truth as JSON: one object per frame, on a bag's `/ground_truth` topic or a line of a file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.boxes import LABELS, Box
from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.limits import MAX_LABEL_BYTES, check_limit
from rail_bev_ros.io.ros.bags import STRING, Bag, is_bag

FORMAT_VERSION = 1
TOPIC = "/ground_truth"
FILE_NAME = "ground_truth.jsonl"
STAMP_TOLERANCE_S = 0.005
VERTEX_SPACING_M = 1.0
FARTHEST_M = 2000.0
_KEYS = ("version", "stamp", "file", "partial", "tracks", "boxes", "ignored", "ego_ahead", "note")


class GroundTruth:
    """Labels, found by a frame's stamp or by its cloud's file name."""

    def __init__(self, source: Path, by_stamp: dict[float, Labels], by_file: dict[str, Labels]) -> None:
        self.source, self.by_stamp, self.by_file = source, by_stamp, by_file
        self._stamps = np.array(sorted(by_stamp))

    def __len__(self) -> int:
        return len(self.by_stamp) + len(self.by_file)

    def find(self, stamp: float, name: str = "") -> Labels | None:
        if Path(name).stem in self.by_file:
            return self.by_file[Path(name).stem]
        index = nearest_stamp(self._stamps, stamp, STAMP_TOLERANCE_S)
        return None if index is None else self.by_stamp[self._stamps[index]]


def nearest_stamp(stamps: np.ndarray, stamp: float, tolerance_s: float) -> int | None:
    """The index of the nearest of some sorted stamps, if it is near enough."""
    after = int(np.searchsorted(stamps, stamp))
    near = [i for i in (after - 1, after) if 0 <= i < len(stamps) and abs(stamps[i] - stamp) <= tolerance_s]
    return min(near, key=lambda i: abs(stamps[i] - stamp), default=None)


def json_lines(path: Path, topic_ending: str) -> Iterator[tuple[str, str]]:
    """The lines of a file, or the strings on a bag's topic, each after a name for its place."""
    if is_bag(path):
        with Bag(path) as bag:
            topics = [name for name in bag.topics_of(STRING) if name.endswith(topic_ending)]
            for topic, _, message in bag.messages(topics):
                yield f"{path}: {topic}", message.data
    elif path.is_file():
        with blame(path):
            check_limit(path.stat().st_size, MAX_LABEL_BYTES, "bytes")
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            yield from ((f"{path}: line {n}", line) for n, line in enumerate(stream, 1) if line.strip())
    elif not path.exists():
        raise InputError(f"{path}: no such file or folder")


def read_ground_truth(path: Path) -> GroundTruth:
    """From a file, from a folder's `ground_truth.jsonl`, or else from a bag's topic. It may be empty."""
    path = path / FILE_NAME if (path / FILE_NAME).is_file() else path
    by_stamp: dict[float, Labels] = {}
    by_file: dict[str, Labels] = {}
    for place, line in json_lines(path, TOPIC):
        with blame(place, "ground truth"):
            record = json.loads(line)
            labels = _labels(record)
            key = Path(record["file"]).stem if "file" in record else float(record["stamp"])
            if isinstance(key, float) and not 0 <= key < 2**32:
                raise InputError(f"the stamp {key} is not in seconds")
            table: dict[Any, Labels] = by_file if "file" in record else by_stamp
            # A bag that was recorded from a looping replay repeats its labels.
            if table.setdefault(key, labels) is not labels and not place.endswith(TOPIC):
                raise InputError(f"frame {key} is labelled twice")
    return GroundTruth(path, by_stamp, by_file)


def labels_to_json(stamp: float, labels: Labels) -> str:
    def track(value: Track) -> dict[str, Any]:
        rails = {"left": value.left.round(4).tolist(), "right": value.right.round(4).tolist()}
        spread = {} if value.sigma_m is None else {"sigma_m": value.sigma_m.max(0).tolist()}
        return {"ego": bool(value.ego), **rails, **spread}

    def box(value: Box) -> dict[str, Any]:
        numbers = np.round([*value.center, *value.size, value.yaw], 4).tolist()
        return {"label": value.label, "center": numbers[:3], "size": numbers[3:6], "yaw": numbers[6]}

    return json.dumps(
        {
            "version": FORMAT_VERSION,
            "stamp": stamp,
            "partial": labels.partial,
            "tracks": [track(value) for value in labels.tracks],
            "boxes": [box(value) for value in labels.boxes],
            "ignored": [box(value) for value in labels.ignored],
            "ego_ahead": labels.ego_ahead and track(labels.ego_ahead),
        }
    )


def pair_rails(left: np.ndarray, right: np.ndarray, ego: bool) -> Track | None:
    """A track with a vertex every metre where two separately drawn rails (N, 3), (M, 3) run side by side."""
    left, other = _resample(_onward(left)), shapely.LineString(_onward(right))
    along = shapely.line_locate_point(other, shapely.points(left))
    # Past the end of the other rail, the nearest point stops being the one straight across.
    inside = (along > 0) & (along < other.length)
    if not inside.any():
        return None
    right = shapely.get_coordinates(shapely.line_interpolate_point(other, along), include_z=True)
    distance = np.hypot(*(left - right)[:, :2].T)
    beside = (inside | (distance < np.median(distance[inside]) + 0.01)) & (left[:, 0] >= 0)
    left, right = left[beside], right[beside]
    if len(left) < 2:
        return None
    (x, y), (across_x, across_y) = left[1, :2] - left[0, :2], left[0, :2] - right[0, :2]
    return Track(left, right, ego) if x * across_y > y * across_x else Track(right, left, ego)


def _onward(rail: np.ndarray) -> np.ndarray:
    """The rail from its near end."""
    if (length_m := np.linalg.norm(np.diff(rail, axis=0), axis=1).sum()) > 2 * FARTHEST_M:
        raise InputError(f"a rail is {length_m:.0f} m long")
    return rail if rail[0, 0] <= rail[-1, 0] else rail[::-1]


def _resample(rail: np.ndarray) -> np.ndarray:
    line = shapely.LineString(rail)
    stations = np.linspace(0, line.length, round(line.length / VERTEX_SPACING_M) + 2)
    return shapely.get_coordinates(shapely.line_interpolate_point(line, stations), include_z=True)


def _labels(record: dict[str, Any]) -> Labels:
    if not isinstance(record, dict):
        raise InputError("expected one JSON object for each frame")
    if record.get("version", 1) > FORMAT_VERSION:
        raise InputError(f"ground truth format {record['version']} is newer than this rail_bev_ros reads")
    if unknown := record.keys() - set(_KEYS):
        raise InputError(f"unknown key {min(unknown)!r}; expected {', '.join(_KEYS)}")
    boxes = [_box(entry) for entry in record.get("boxes", ())]
    if strange := {box.label for box in boxes} - set(LABELS):
        raise InputError(f"label {min(strange)!r} is none of {', '.join(LABELS)}; list it under `ignored`")
    tracks = [_track(entry) for entry in record.get("tracks", ())]
    if sum(track.ego for track in tracks) > 1:
        raise InputError("more than one track is marked ego")
    ego_ahead = _track(record["ego_ahead"]) if record.get("ego_ahead") else None
    ignored = [_box(entry) for entry in record.get("ignored", ())]
    return Labels(tracks, boxes, ignored, _flag(record, "partial", True), ego_ahead)


def _flag(record: dict[str, Any], key: str, default: bool) -> bool:
    if not isinstance(record.get(key, default), bool):
        raise InputError(f"`{key}` is {record[key]!r}, not true or false")
    return record.get(key, default)


def _metres(record: dict[str, Any], key: str, dimensions: int) -> np.ndarray:
    values = np.array(record[key], np.float64)
    if values.ndim != dimensions or values.shape[-1] != 3 or not (np.abs(values) < FARTHEST_M).all():
        raise InputError(f"`{key}` must hold x, y, z in metres in the train frame")
    return values


def _box(entry: dict[str, Any]) -> Box:
    center, size, yaw = _metres(entry, "center", 1), _metres(entry, "size", 1), float(entry.get("yaw", 0))
    if size.min() <= 0 or not abs(yaw) < 2 * np.pi + 0.01:
        raise InputError("a box needs a positive `size`, and a `yaw` in radians")
    return Box(str(entry.get("label", "")), 1.0, tuple(center.tolist()), tuple(size.tolist()), yaw)


def _track(entry: dict[str, Any]) -> Track:
    left, right, ego = _metres(entry, "left", 2), _metres(entry, "right", 2), _flag(entry, "ego", False)
    steps = np.diff(left[:, 0])
    paired = len(left) == len(right) > 2 and steps.min() > 0 and steps.max() < 2.5
    track = Track(left, right, ego) if paired else pair_rails(left, right, ego)
    if track is None or not 0.5 < np.median(np.linalg.norm(track.left - track.right, axis=1)) < 2.2:
        raise InputError(
            "a track's `left` and `right` must run side by side ahead of the train, a gauge apart"
        )
    sigma_m = np.tile(np.array(entry["sigma_m"], float), (len(track.left), 1)) if "sigma_m" in entry else None
    return Track(track.left, track.right, ego, sigma_m=sigma_m)
