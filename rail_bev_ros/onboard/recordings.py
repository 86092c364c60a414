"""Stored data through the pipeline: `detect`, `calibrate`, `evaluate` and training all read it this way."""

import json
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY, pose_from_xyz_rpy
from rail_bev_ros.geometry.scenes import Frame, Labels
from rail_bev_ros.io.ros.bags import is_bag
from rail_bev_ros.io.ros.mounting import Mounting
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.results import Perception, unknown
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.onboard.sweeps import Motion, Sweep, SweepMerger
from rail_bev_ros.sources.bags.recording import BagRecording
from rail_bev_ros.sources.folders import CloudFolder
from rail_bev_ros.sources.osdar23.sequences import Osdar23Sequence, find_sequences
from rail_bev_ros.sources.readings import Reading, Recording, Scan, SourceOptions


def mounting_of(settings: OnboardSettings) -> Mounting:
    lidar, camera = settings.lidar, settings.camera
    return Mounting(
        tuple(lidar.mount(index) for index in range(1 + len(lidar.extra_topics))),
        lidar.extra_topics,
        pose_from_xyz_rpy(camera.pose) @ OPTICAL_IN_BODY if camera.pose else None,
        Path(camera.calibration) if camera.calibration else None,
        lidar.max_points,
    )


def sweep_of(scan: Scan, stamp: float, moving: bool) -> Sweep:
    """`stamp` serves a cloud that has none. Point times are decoded only for a train that is `moving`."""
    cloud, mount, name = scan
    return Sweep(
        cloud.stamp or stamp, mount, cloud.xyz_view, cloud.intensity, cloud.times if moving else None, name
    )


def open_recordings(
    path: Path,
    settings: OnboardSettings,
    options: SourceOptions | None = None,
    split: str | None = None,
    default_split: str = "all",
) -> list[Recording]:
    """A cloud file, a folder of them or a bag as one recording; OSDaR23 as one for each sequence."""
    path, options, mounting = Path(path), options or SourceOptions(), mounting_of(settings)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    sequences = [] if is_bag(path) else find_sequences(path, split, default_split)
    if options.image is not None and (sequences or is_bag(path)):
        raise InputError(f"{path}: brings its own images; --image is for cloud files")
    if sequences:
        return [Osdar23Sequence(file, options, mounting) for file in sequences]
    if not is_bag(path):
        return [CloudFolder(path, options, mounting)]
    recording = BagRecording(path, options, mounting)
    recording.check_mount()
    return [recording]


def merge_reading(reading: Reading, merger: SweepMerger) -> tuple[Frame, str]:
    """The reading's frame; or an empty one, and why."""
    fault, motion = reading.fault, reading.rates and Motion(*reading.rates)
    if not fault:
        sweeps = [sweep_of(scan, reading.stamp, bool(motion)) for scan in reading.scans]
        try:
            return merger.merge(sweeps, motion, reading.image, reading.camera, reading.warnings), ""
        except InputError as error:
            fault = f"{reading.name}: {error}"
    return Frame(reading.stamp, np.zeros((0, 4), np.float32)), fault


def frames_of(recordings: Sequence[Recording], settings: OnboardSettings) -> Iterator[tuple[Reading, Frame]]:
    """Every reading with its frame, read one ahead. Heed the reading's `fault` and `consecutive`."""

    def merged() -> Iterator[tuple[Reading, Frame]]:
        for recording in recordings:
            for index, reading in enumerate(recording):
                consecutive = reading.consecutive and index > 0
                if not consecutive:
                    merger = SweepMerger(settings)
                frame, fault = merge_reading(reading, merger)
                yield replace(reading, fault=fault, consecutive=consecutive), frame

    return read_ahead(merged())


def perceive(
    recordings: Sequence[Recording], settings: OnboardSettings
) -> Iterator[tuple[Reading, Frame, Perception]]:
    """Run the pipeline over every reading. One that cannot be read is `unknown`, with the reason."""
    pipeline = None
    for reading, frame in frames_of(recordings, settings):
        if pipeline and not reading.consecutive:
            pipeline.reset()
        if reading.fault and pipeline:
            yield reading, frame, pipeline.refuse(reading.stamp, reading.fault)
        elif reading.fault:
            yield reading, frame, unknown(reading.stamp, reading.fault, settings)
        else:
            pipeline = pipeline or Pipeline(settings)  # Not before, so that a bad input is refused quickly.
            yield reading, frame, pipeline.process(frame)


def result_line(reading: Reading, result: Perception) -> str:
    """The frame's line of `frames.jsonl`, with the `source` that it came from."""
    return f'{{"source": {json.dumps(reading.name)}, {result.to_json()[1:]}'


def read_ahead[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Prepare the next item on a thread while the caller works on this one. No item may be None."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, iterator, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, iterator, None)
            yield item


class LabelledFrames:
    """The labelled frames of OSDaR23, bags or cloud folders, by index, merged as the node would merge them.

    `labels` holds them all. A frame whose cloud is missing is left out; `missing` names every absent file.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        settings: OnboardSettings | None = None,
        options: SourceOptions | None = None,
        split: str | None = None,
        default_split: str = "train",
    ) -> None:
        self.settings = settings or OnboardSettings()
        options = options or SourceOptions(cache=True)
        self.labels: list[Labels] = []
        self.missing: list[Path] = []
        self.sources: list[Path] = []
        self._places: list[tuple[Recording, int]] = []
        for path in paths:
            recordings, before = (
                open_recordings(path, self.settings, options, split, default_split),
                len(self),
            )
            missing = [file for recording in recordings for file in recording.missing()]
            self.missing += missing
            self.sources += [recording.path for recording in recordings]
            for recording in recordings:
                for index, labels in enumerate(recording.labels()):
                    if labels is not None:
                        self.labels.append(labels)
                        self._places.append((recording, index))
            if len(self) == before:
                cause = (
                    f"{missing[0]} is missing" if missing else "no ground truth has a cloud's stamp or name"
                )
                raise InputError(f"{path}: no labelled frames: {cause}")

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> tuple[Frame, Labels]:
        frame, fault = merge_reading(self.reading(index), SweepMerger(self.settings))
        if fault:
            raise InputError(fault)
        return frame, self.labels[index]

    def reading(self, index: int) -> Reading:
        """The frame before merging. It is `consecutive` only if the frame before it is labelled too."""
        recording, place = self._places[index]
        reading = recording[place]
        follows = index > 0 and self._places[index - 1] == (recording, place - 1)
        return replace(reading, labels=self.labels[index], consecutive=reading.consecutive and follows)
