"""From files to labelled clouds on disk. A tile that an earlier run finished is not run again."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.cloud_stream import open_cloud
from rail_bev_ros.io.crs import Georeference, MetricFrame
from rail_bev_ros.io.writing.fields import CLASS_FIELD
from rail_bev_ros.mapping.settings import SegmentSettings
from rail_bev_ros.mapping.tiling.cells import CellStore, sort_into_cells
from rail_bev_ros.mapping.tiling.jobs import Job, digest, fingerprint, in_background
from rail_bev_ros.mapping.tiling.labellers import Labeller, TileInput
from rail_bev_ros.mapping.tiling.survey import LabelledStore
from rail_bev_ros.mapping.tiling.tiles import CORE_SHARE, Tile, cut_tiles, find_neighbours, read_with_context


def read_clouds(
    paths: Sequence[Path], settings: SegmentSettings, job: Job
) -> tuple[list[CellStore], list[str]]:
    """Sort each file into cells. A file that cannot be used gives a line in the second list."""
    stores, failures = [], []
    frames: dict[Georeference, MetricFrame] = {}
    for index, path in enumerate(paths):
        job.report("Reading", index, len(paths))
        try:
            stream = open_cloud(path)
            advance = job.tally("Reading", stream.count * len(paths), stream.count * index)
            file = job.scratch / f"{index}.points"
            stores.append(sort_into_cells(stream, file, settings.chunk_points, frames, advance))
        except InputError as error:
            failures.append(str(error))
    return stores, failures


def label_clouds(
    stores: Sequence[CellStore],
    labeller: Labeller,
    settings: SegmentSettings,
    job: Job,
    advance: Callable[[float], None],
) -> Iterator[LabelledStore]:
    """Yield each cloud, in order, as its last tile is stored. `advance` is told of each tile's points."""
    needs = labeller.needs
    limit = settings.tile_points or needs.tile_points
    neighbours = dict(zip(stores, find_neighbours(stores, needs.context_m), strict=True))
    clouds, resumed = {}, set()
    for store in stores:
        sources = [fingerprint(each.stream.path) for each in (store, *neighbours[store])]
        key = digest(sources, fingerprint(labeller.model), limit, settings.chunk_points)
        clouds[store] = LabelledStore(store, job.work / f"{key}.labels")
        if clouds[store].file.exists():
            resumed.add(store)
        clouds[store].reserve()

    def unfinished() -> Iterator[Tile]:
        for store in stores:
            for tile in cut_tiles(store, int(limit * CORE_SHARE)):
                if store in resumed and _is_finished(tile, clouds[store]):
                    advance(tile.count)
                else:
                    yield tile

    def read(tile: Tile) -> tuple[Tile, TileInput, np.ndarray]:
        xyz, intensity, places = read_with_context(
            tile, neighbours[tile.store], needs.context_m, needs.align_m, limit
        )
        return tile, TileInput(xyz, intensity, len(places)), places

    sent: deque[tuple[Tile, np.ndarray]] = deque()

    def inputs() -> Iterator[TileInput]:
        for tile, points, places in in_background(read, unfinished()):
            sent.append((tile, places))
            yield points

    waiting = deque(stores)
    for labels in labeller.run(inputs()):
        tile, places = sent.popleft()
        clouds[tile.store].labels(writable=True)[places] = labels.view("<u2")[:, 0]
        advance(len(places))
        while waiting[0] is not tile.store:
            yield clouds[waiting.popleft()]
    yield from (clouds[store] for store in waiting)


def _is_finished(tile: Tile, cloud: LabelledStore) -> bool:
    """The labels are their own record of progress, so a kill at any instant leaves nothing inconsistent."""
    places = tile.store.read(tile.runs, tile.origin(), tile.stride, tile.phase)[2]
    return bool((cloud.labels()[places] >> 8).all())


def adopt_classes(store: CellStore, settings: SegmentSettings) -> LabelledStore:
    """Take the labels from the input's own `rail_class`."""
    if CLASS_FIELD not in store.stream.names:
        raise InputError(f"{store.stream.path}: has no {CLASS_FIELD} field to keep; segment it first")
    cloud = LabelledStore(store, store.file.with_suffix(".labels"))
    with cloud.file.open("wb") as file:
        for index, records in enumerate(store.stream.chunks(settings.chunk_points)):
            order = store.order(index * settings.chunk_points, len(records))
            file.write(records[CLASS_FIELD][order].astype("<u2").data)
    return cloud
