"""Building a map from cloud files or a bag, and writing everything that belongs to it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import pyogrio

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.geometry.profiles import choose_profile
from rail_bev_ros.io.atomic import move_files
from rail_bev_ros.io.faults import blame, writing
from rail_bev_ros.io.outputs import LABELLED_CLOUD, MAP, bears, claim_file, claim_folder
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
    sources = bags or list_clouds(inputs)
    if bags:
        targets = {bags[0]: out / f"{bags[0].resolve().stem}.laz"}
        claim_file(targets[bags[0]], LABELLED_CLOUD)
    else:
        targets = {} if settings.keep_classes else output_paths(sources, out)
    claim_folder(out, MAP)
    _refuse_other_clouds(out, [*sources, *targets.values()])
    with open_job(inputs, out, progress, cancelled) as job:
        if settings.keep_classes:
            segmented, survey, notes = _as_labelled(sources, settings, job)
        else:
            segmented, survey, notes = _segmented(targets, bool(bags), settings, job)
        if not survey.clouds:
            raise InputError((segmented.failures or [f"{inputs[0]}: holds no finite point"])[0])
        frame = survey.clouds[0].store.frame
        notes += [f"{survey.count:,} points; {frame.source.name}."]
        line = map_line(survey, settings, job)
        plan = draw_plan(segmented.preview, line)
        left_out = [f"Left out: {failure}." for failure in segmented.failures]
        clouds = json.dumps([str(path.relative_to(out)) for path in segmented.outputs])
        used = {"profile": settings.profile, "margin_m": str(settings.margin_m), "clouds": clouds}
        (staged := job.scratch / "map").mkdir()
        with writing(staged, out):
            write_geopackage(staged / "map.gpkg", line, frame, used)
            (staged / "plan.png").write_bytes(cv2.imencode(".png", plan)[1].data)
            write_summary(staged / "report.html", line, plan, settings, notes + left_out)
        claim_folder(out, MAP)
        move_files(staged, out)
    return Built(segmented, line, notes)


def _refuse_other_clouds(out: Path, own: list[Path]) -> None:
    """Segmented clouds that are no part of this map would be taken for part of it."""
    found = set(out.glob("*"))
    if bears(earlier := out / "map.gpkg", MAP["map.gpkg"]):  # It lists its clouds, which may lie in folders.
        with blame(earlier):
            recorded = pyogrio.read_info(earlier, "tracks")["dataset_metadata"]
        found |= {out / name for name in json.loads(recorded.get("clouds", "[]"))}
    ours = {path.resolve() for path in own}
    for path in sorted(found):
        if path.resolve() not in ours and bears(path, LABELLED_CLOUD):
            raise InputError(
                f"{path}: is no part of this map, and a folder holds one map; move it or write elsewhere"
            )


def _segmented(
    targets: dict[Path, Path], from_bag: bool, settings: MapSettings, job: Job
) -> tuple[Segmented, Survey, list[str]]:
    notes = []
    with open_labeller(settings.segment) as labeller:
        for kind in (RailClass.GROUND, RailClass.RAIL):
            if labeller.needs.classes.get(kind, "").lower() != kind.name.lower():
                raise InputError(f"{labeller.model}: mapping needs class {kind:d} to be {kind.name.lower()}")
        if from_bag:
            from rail_bev_ros.mapping.accumulation import accumulate

            [(bag, target)] = targets.items()
            cloud, note = accumulate(bag, settings, job)
            targets, notes = {cloud: target}, [note]
        stores, failures = _read(list(targets), settings, job)
        read = {store.stream.path for store in stores}
        for target, failure in zip(
            (targets[path] for path in targets if path not in read), failures, strict=True
        ):
            if target.exists():
                raise InputError(f"{failure}; so {target} would stay from an earlier run: move it first")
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
