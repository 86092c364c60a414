"""Segmenting cloud files of any size: read into cells, label tile by tile, write each file again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.atomic import move_files
from rail_bev_ros.io.faults import DiskFull, writing
from rail_bev_ros.io.outputs import LABELLED_CLOUD, claim_file
from rail_bev_ros.io.writing.labelled import labelled_file
from rail_bev_ros.mapping.export.preview import Preview, preview_of
from rail_bev_ros.mapping.settings import SegmentSettings
from rail_bev_ros.mapping.tiling.batch import list_clouds, output_paths
from rail_bev_ros.mapping.tiling.cells import CellStore
from rail_bev_ros.mapping.tiling.jobs import Job, Progress, digest, fingerprint, in_background, open_job
from rail_bev_ros.mapping.tiling.labellers import Labeller, open_labeller
from rail_bev_ros.mapping.tiling.labelling import label_clouds, read_clouds
from rail_bev_ros.mapping.tiling.survey import LabelledStore, Survey

WRITING_SHARE = 0.25  # of the progress shown, beside 1 for labelling


@dataclass(frozen=True, eq=False)
class Segmented:
    """`failures` has one line for each input that could not be used."""

    outputs: list[Path]
    failures: list[str]
    points: int
    preview: Preview


def segment_files(
    inputs: Sequence[Path],
    out: Path,
    settings: SegmentSettings = SegmentSettings(),  # noqa: B008
    progress: Progress | None = None,
    cancelled: Callable[[], bool] | None = None,
) -> Segmented:
    """Write each cloud in `inputs` (files or folders) to `out`, with a class for every point.

    Raises `jobs.Cancelled` once `cancelled()` is true. The same call then resumes, as it does after a kill.
    """
    targets = output_paths(list_clouds(inputs), Path(out))
    with open_job(inputs, Path(out), progress, cancelled) as job, open_labeller(settings) as labeller:
        stores, failures = read_clouds(list(targets), settings, job)
        return segment_stores(stores, failures, targets, labeller, settings, job)[0]


def segment_stores(
    stores: list[CellStore],
    failures: list[str],
    targets: Mapping[Path, Path],
    labeller: Labeller,
    settings: SegmentSettings,
    job: Job,
) -> tuple[Segmented, Survey]:
    """Label and write clouds that have been read; the survey holds those in the first one's CRS."""
    advance = job.tally("Segmenting", (1 + WRITING_SHARE) * sum(store.stream.count for store in stores))
    failures, written = list(failures), []

    def write(cloud: LabelledStore) -> None:
        try:
            target, classes = targets[cloud.store.stream.path], labeller.needs.classes
            _write_cloud(cloud, target, classes, settings, job, lambda count: advance(WRITING_SHARE * count))
            written.append(cloud)
        except DiskFull:
            raise
        except InputError as error:
            failures.append(str(error))

    # A finished file is written while the network labels the next.
    for _ in in_background(write, label_clouds(stores, labeller, settings, job, advance), ahead=1):
        pass
    survey = Survey([cloud for cloud in written if cloud.store.frame is written[0].store.frame])
    streams = [cloud.store.stream for cloud in written]
    outputs = [targets[stream.path] for stream in streams]
    return Segmented(outputs, failures, sum(stream.count for stream in streams), preview_of(survey)), survey


def _write_cloud(
    cloud: LabelledStore,
    target: Path,
    classes: Mapping[int, str],
    settings: SegmentSettings,
    job: Job,
    advance: Callable[[float], None],
) -> None:
    stream, receipt = cloud.store.stream, cloud.file.with_suffix(".written")
    if target.exists() and receipt.exists() and receipt.read_text() == digest(fingerprint(target)):
        advance(stream.count)
        return
    output = labelled_file(stream, classes)

    def label(chunk: tuple[int, np.ndarray]) -> np.ndarray:
        index, records = chunk
        advance(len(records))
        return output.label(records, *cloud.chunk(index * settings.chunk_points, len(records)))

    # Staged in the job's own folder, which a resumed job empties: a kill leaves no litter among the outputs.
    staged = job.scratch / f"partial-{cloud.file.stem}"
    staged.mkdir(exist_ok=True)
    with writing(staged, target.parent):
        output.write(
            staged / target.name, in_background(label, enumerate(stream.chunks(settings.chunk_points)))
        )
    claim_file(target, LABELLED_CLOUD)  # Hours may have passed since the job's start.
    move_files(staged, target.parent)
    receipt.write_text(digest(fingerprint(target)))
