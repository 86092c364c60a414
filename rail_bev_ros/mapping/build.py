"""Building a map from cloud files or a bag, and writing everything that belongs to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.geometry.profiles import choose_profile
from rail_bev_ros.io.ros.bags import is_bag
from rail_bev_ros.mapping.export.geopackage import write_geopackage
from rail_bev_ros.mapping.export.plan import draw_plan
from rail_bev_ros.mapping.export.preview import preview_of
from rail_bev_ros.mapping.export.summary import write_summary
from rail_bev_ros.mapping.features import LineMap
from rail_bev_ros.mapping.line import map_line
from rail_bev_ros.mapping.segment import Segmented, segment_stores
from rail_bev_ros.mapping.settings import MapSettings
from rail_bev_ros.mapping.tiling.batch import list_clouds, output_paths
from rail_bev_ros.mapping.tiling.cells import CellStore
from rail_bev_ros.mapping.tiling.jobs import Job, Progress, open_job
from rail_bev_ros.mapping.tiling.labellers import open_labeller
from rail_bev_ros.mapping.tiling.labelling import adopt_classes, read_clouds
from rail_bev_ros.mapping.tiling.survey import Survey


@dataclass(frozen=True, eq=False)
class Built:
    """`line` is in metres, in the frame that `segmented.preview.origin` is given in."""

    segmented: Segmented
    line: LineMap
    notes: list[str]


def build_map(
    inputs: Sequence[Path],
    out: Path,
    settings: MapSettings = MapSettings(),  # noqa: B008
    progress: Progress | None = None,
    cancelled: Callable[[], bool] | None = None,
) -> Built:
    """Write the segmented clouds, `map.gpkg`, `plan.png` and `report.html`. It resumes as segmenting does."""
    inputs, out = [Path(path) for path in inputs], Path(out)
    choose_profile(settings.profile, settings.custom_profile)  # a typo should not cost hours
    bags = [path for path in inputs if is_bag(path)]
    if bags and (len(inputs) > 1 or settings.keep_classes):
        raise InputError(f"{bags[0]}: a bag is mapped on its own, and has no classes to keep")
    with open_job(inputs, out, progress, cancelled) as job:
        if settings.keep_classes:
            segmented, survey, notes = _as_labelled(list_clouds(inputs), settings, job)
        else:
            segmented, survey, notes = _segmented(inputs, bool(bags), out, settings, job)
        if not survey.clouds:
            raise InputError((segmented.failures or [f"{inputs[0]}: holds no finite point"])[0])
        frame = survey.clouds[0].store.frame
        notes += [f"{survey.count:,} points; {frame.source.name}."]
        line = map_line(survey, settings, job)
        plan = draw_plan(segmented.preview, line)
        left_out = [f"Left out: {failure}." for failure in segmented.failures]
        used = {"profile": settings.profile, "margin_m": str(settings.margin_m)}
        write_geopackage(job.scratch / "map.gpkg", line, frame, used)
        (job.scratch / "plan.png").write_bytes(cv2.imencode(".png", plan)[1].data)
        write_summary(job.scratch / "report.html", line, plan, settings, notes + left_out)
        for name in ("plan.png", "report.html", "map.gpkg"):
            (job.scratch / name).replace(out / name)
    return Built(segmented, line, notes)


def _segmented(
    inputs: list[Path], from_bag: bool, out: Path, settings: MapSettings, job: Job
) -> tuple[Segmented, Survey, list[str]]:
    targets, notes = {} if from_bag else output_paths(list_clouds(inputs), out), []
    with open_labeller(settings.segment) as labeller:
        for kind in (RailClass.GROUND, RailClass.RAIL):
            if labeller.needs.classes.get(kind, "").lower() != kind.name.lower():
                raise InputError(f"{labeller.model}: mapping needs class {kind:d} to be {kind.name.lower()}")
        if from_bag:
            from rail_bev_ros.mapping.accumulation import accumulate

            cloud, note = accumulate(inputs[0], settings, job)
            targets, notes = {cloud: out / f"{inputs[0].resolve().stem}.laz"}, [note]
        stores, failures = _read(list(targets), settings, job)
        return *segment_stores(stores, failures, targets, labeller, settings.segment, job), notes


def _as_labelled(paths: list[Path], settings: MapSettings, job: Job) -> tuple[Segmented, Survey, list[str]]:
    stores, failures = _read(paths, settings, job)
    survey = Survey([adopt_classes(store, settings.segment) for store in stores])
    return (
        Segmented([], failures, survey.count, preview_of(survey)),
        survey,
        ["The classes are the input's own."],
    )


def _read(paths: list[Path], settings: MapSettings, job: Job) -> tuple[list[CellStore], list[str]]:
    stores, failures = read_clouds(paths, settings.segment, job)
    for store in stores:
        if store.frame is not stores[0].frame:
            raise InputError(
                f"{store.stream.path}: has {store.frame.source.name} but {stores[0].stream.path.name} has "
                f"{stores[0].frame.source.name}; one map needs one CRS"
            )
    return stores, failures
