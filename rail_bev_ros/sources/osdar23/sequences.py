"""OSDaR23 sequences as downloaded."""

import csv
import hashlib
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.io.atomic import atomic_file
from rail_bev_ros.io.calibration import camera_from_openlabel, fit_camera, read_calibration
from rail_bev_ros.io.clouds import Cloud, natural_order, read_cloud
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.formats.openlabel import OpenLabel, Stream
from rail_bev_ros.io.images import read_image
from rail_bev_ros.io.limits import MAX_LABEL_BYTES, check_limit
from rail_bev_ros.io.ros.mounting import Mounting
from rail_bev_ros.sources.ground_truth import nearest_stamp
from rail_bev_ros.sources.osdar23.labels import SPLITS, frame_labels, read_classes
from rail_bev_ros.sources.readings import PAIRING_S, Reading, Recording, Scan, SourceOptions

CACHE_VERSION = 1
LABELS_PATTERN = "[!.]*_labels.json"
# The Honeycombs (sensors 4 and 5) average 0.5 where the other LiDARs average 12 to 26, out of 255.
FIRST_HONEYCOMB, HONEYCOMB_GAIN = 4, 32.0
# The point times are left out: the clouds are already compensated for the train's motion.
POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity")])


def find_sequences(path: Path, split: str | None = None, default_split: str = "all") -> list[Path]:
    """The label files at or under `path`: a label file, a sequence, or a folder of sequences.

    `split` is train, val or test, or sequence numbers such as `1.2,3.1`; every one of them must be there.
    Without it, a folder of several gives those that it has of `default_split`, so that training never
    takes in the test sequences unasked.
    """
    if path.is_file():
        found = [path] if path.suffix.lower() == ".json" else []
    else:
        patterns = (LABELS_PATTERN, f"*/{LABELS_PATTERN}", f"*/*/{LABELS_PATTERN}")
        found = next(
            filter(None, (sorted(path.glob(pattern), key=natural_order) for pattern in patterns)), []
        )
    by_number = {file.stem.removesuffix("_labels").rpartition("_")[2]: file for file in found}
    if not split and len(found) > 1:
        found = [by_number[n] for n in SPLITS.get(default_split, "").split() if n in by_number] or found
    if not found or not split or split == "all":
        return found
    wanted = [name.rpartition("_")[2] for name in SPLITS.get(split, split).replace(",", " ").split()]
    if absent := [number for number in wanted if number not in by_number]:
        raise InputError(
            f"{path}: split {split!r} needs the sequences {', '.join(absent)}, which are not there"
        )
    return [by_number[number] for number in wanted]


class Entry(NamedTuple):
    stamp: float
    cloud: Path
    image: Path | None
    labels: Labels


class Osdar23Sequence(Recording):
    """One sequence, by its label file. The calibration comes from the labels: `calibration.txt` is wrong."""

    def __init__(self, path: Path, options: SourceOptions, mounting: Mounting) -> None:
        self.path, self._options, self._mounting = path, options, mounting
        classes = read_classes(options.classes)
        with blame(path, "OSDaR23 labels"):
            check_limit(path.stat().st_size, MAX_LABEL_BYTES, "bytes")
            content = json.loads(path.read_bytes())["openlabel"]
            self._camera = camera_from_openlabel(content, options.camera)
            scene = msgspec.convert(content, OpenLabel, str_keys=True)
            self.entries = [
                Entry(
                    float(streams["lidar"].stream_properties.sync.timestamp),
                    self._file(streams["lidar"]),
                    self._file(streams[options.camera]) if options.camera in streams else None,
                    frame_labels(frame, scene.objects, classes),
                )
                for _, frame in sorted(scene.frames.items())
                if "lidar" in (streams := frame.frame_properties.streams)
            ]
        if mounting.calibration:
            self._camera = read_calibration(
                mounting.calibration, None, mounting.camera, camera_name=options.camera
            )
        self._notes: tuple[str, ...] = ()
        try:
            self._speeds = _read_speeds(path.parent / "novatel_oem7_inspva")
        except InputError as error:
            self._speeds, self._notes = np.zeros((0, 2)), (f"speed left out: {error}",)

    def _file(self, stream: Stream) -> Path:
        """A stream's file. Its `uri` starts with a slash, yet is relative to the sequence."""
        return self.path.parent.joinpath(*Path(stream.uri).parts[-2:])

    def __len__(self) -> int:
        return len(self.entries)

    def labels(self) -> list[Labels | None]:
        return [entry.labels if entry.cloud.is_file() else None for entry in self.entries]

    def missing(self) -> list[Path]:
        images = [entry.image for entry in self.entries if entry.image and self._options.use_images]
        return [file for file in [entry.cloud for entry in self.entries] + images if not file.is_file()]

    def __getitem__(self, index: int) -> Reading:
        entry = self.entries[index]
        name = f"{self.path.stem.removesuffix('_labels')}/{entry.cloud.name}"
        reading = Reading(name, entry.stamp, labels=entry.labels, warnings=self._notes, consecutive=index > 0)
        try:
            reading = replace(
                reading, scans=[Scan(Cloud(self._points(entry.cloud)), self._mounting.lidars[0])]
            )
        except InputError as error:
            return replace(reading, fault=str(error))
        if (row := nearest_stamp(self._speeds[:, 0], entry.stamp, PAIRING_S)) is not None:
            reading = replace(reading, rates=(float(self._speeds[row, 1]), 0.0))
        if entry.image is None or not self._options.use_images:
            return reading
        try:
            image = read_image(entry.image)
            with blame(entry.image):
                return replace(reading, image=image, camera=fit_camera(self._camera, image))
        except InputError as error:
            return replace(reading, warnings=(*self._notes, f"camera left out: {error}"))

    def _points(self, file: Path) -> np.ndarray:
        if not (self._options.cache and file.is_file()):
            return _read_points(file, self._mounting.max_points)
        status = file.stat()
        key = hashlib.sha256(
            os.fsencode(f"{file.resolve()} {status.st_size} {status.st_mtime_ns}")
        ).hexdigest()
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        cached = root / "rail_bev_ros" / f"osdar23-v{CACHE_VERSION}" / f"{key[:32]}.npy"
        try:
            return np.load(cached)
        except (OSError, ValueError, EOFError):
            points = _read_points(file, self._mounting.max_points)
        try:
            with atomic_file(cached) as staged:
                np.save(staged, points)
        except (OSError, InputError):
            pass  # A full or read-only disk only costs time.
        return points


def _read_points(file: Path, max_points: int) -> np.ndarray:
    """The cloud with every LiDAR's intensity on one scale."""
    cloud = read_cloud(file, max_points)
    table = np.zeros((len(cloud), 4), np.float32)
    table[:, :3] = cloud.xyz_view
    if cloud.intensity is not None:
        table[:, 3] = cloud.intensity
    if (sensor := cloud.column("sensor_index")) is not None:
        weak = sensor >= FIRST_HONEYCOMB
        table[weak, 3] = np.minimum(table[weak, 3] * HONEYCOMB_GAIN, 255)
    return table.view(POINT)[:, 0]


def _read_speeds(folder: Path) -> np.ndarray:
    """Stamps and forward speeds (N, 2) from the inertial navigation, where the sequence has it."""
    speeds = []
    for file in sorted(folder.glob("*.csv")):
        with blame(file, "an INSPVA table"), file.open(encoding="utf-8-sig", newline="") as stream:
            for row in csv.DictReader(stream, skipinitialspace=True):
                heading = np.radians(float(row["azimuth"]))
                north, east = float(row["north_velocity"]), float(row["east_velocity"])
                speeds.append((float(row["timestamp"]), north * np.cos(heading) + east * np.sin(heading)))
    return np.array(sorted(speeds)).reshape(-1, 2)
