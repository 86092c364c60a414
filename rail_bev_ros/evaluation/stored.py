"""Labelled recordings and stored results, as what the onboard evaluation scores."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.evaluation.onboard import Evaluation, Sample
from rail_bev_ros.evaluation.variants import AS_CONFIGURED
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.ros.bags import STRING, Bag, is_bag
from rail_bev_ros.io.ros.mounting import Mounting
from rail_bev_ros.onboard.recordings import LabelledFrames, merge_reading, read_ahead
from rail_bev_ros.onboard.results import Perception
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.onboard.sweeps import SweepMerger
from rail_bev_ros.sources import ground_truth
from rail_bev_ros.sources.osdar23.sequences import Osdar23Sequence, find_sequences
from rail_bev_ros.sources.readings import SourceOptions

RESULT_TOPIC = "/output/result"


def stored_samples(frames: LabelledFrames, notes: list[str]) -> Iterator[Sample]:
    """A frame that cannot be read is scored as empty, so it counts as missed; `notes` gets the cause."""
    merger = SweepMerger(frames.settings)
    for reading, labels in zip(
        read_ahead(map(frames.reading, range(len(frames)))), frames.labels, strict=True
    ):
        merger = merger if reading.consecutive else SweepMerger(frames.settings)
        frame, fault = merge_reading(reading, merger)
        notes.extend(filter(None, (fault, *reading.warnings)))
        yield Sample(reading.name, frame, labels, reading.consecutive)


def holds_results(path: Path) -> bool:
    """Whether this is a `frames.jsonl`, or a bag with the node's results in it."""
    if path.suffix == ".jsonl" or not is_bag(path):
        return path.suffix == ".jsonl"
    with Bag(path) as bag:
        return any(topic.endswith(RESULT_TOPIC) for topic in bag.topics_of(STRING))


def evaluate_results(
    path: Path, options: SourceOptions, settings: OnboardSettings, notes: list[str]
) -> Evaluation:
    """Score stored results against the ground truth in `options.labels`, or else in the same bag."""
    truth = _read_truth(options.labels or (path if is_bag(path) else path.parent), options)
    evaluation, scored, no_points = Evaluation(settings), set(), np.zeros((0, 4), np.float32)
    for place, line in ground_truth.json_lines(path, RESULT_TOPIC):
        with blame(place, "a line of frames.jsonl"):
            result = Perception.from_json(line)
            name = json.loads(line).get("source", "")
            labels = truth.find(result.stamp, name)
            if labels is not None and labels not in scored:
                scored.add(labels)
                sample = Sample(
                    name or f"frame at {result.stamp:.3f}", Frame(result.stamp, no_points), labels
                )
                evaluation.add(sample, {AS_CONFIGURED.name: result})
    if not scored:
        raise InputError(
            f"{path}: no result has the stamp of any ground truth in {truth.source}; see --labels"
        )
    if is_bag(path):
        with Bag(path) as bag:
            notes.extend(bag.warnings)
    if unanswered := len(truth) - len(scored):
        notes.append(f"{unanswered:,} of {len(truth):,} labelled frames have no result, and are not scored")
    return evaluation


def _read_truth(path: Path, options: SourceOptions) -> ground_truth.GroundTruth:
    sequences = [] if is_bag(path) else find_sequences(path)
    if not sequences:
        return ground_truth.read_ground_truth(path)
    labelled = {
        entry.stamp: entry.labels
        for file in sequences
        for entry in Osdar23Sequence(file, options, Mounting()).entries
    }
    return ground_truth.GroundTruth(path, labelled, {})
