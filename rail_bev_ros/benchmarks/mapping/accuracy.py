"""The map's accuracy on simulated surveys with curves, switches and gaps, which no training saw."""

import multiprocessing
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

from rail_bev_ros.benchmarks.mapping.scores import Truth, compare
from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.mapping.features import LineMap
from rail_bev_ros.mapping.line import map_line
from rail_bev_ros.mapping.settings import MapSettings
from rail_bev_ros.mapping.tiling.jobs import open_job
from rail_bev_ros.mapping.tiling.labellers import Labeller, open_labeller
from rail_bev_ros.mapping.tiling.labelling import adopt_classes, label_clouds, read_clouds
from rail_bev_ros.mapping.tiling.survey import Survey

FIRST_SEED = 7000
LENGTH_M = 120.0
RUN_IN_M = 10.0  # at each end, where a slanted scanner has not yet swept the other tracks
GAP_M = (4.0, 15.0)  # every survey loses all of its points over such a length
FIELDS = np.dtype([(name, "f4") for name in ("x", "y", "z", "intensity", "rail_class")])


def save_survey(folder: Path, seed: int) -> tuple[Path, Truth]:
    """A survey of 1,000 points per m² with 5 mm noise. Even seeds have a switch, odd ones a canted curve."""
    import torch

    from rail_bev_ros.sim.spec import SceneSpec
    from rail_bev_ros.sim.surveys.survey import SurveySpec, simulate_survey

    if multiprocessing.parent_process():
        torch.set_num_threads(1)
    rng = np.random.default_rng([seed, 6])
    radius = rng.choice([-1, 1]) * rng.uniform(250, 1200) if seed % 2 else None
    scene = SceneSpec(
        radius, switch=seed % 2 == 0, electrified=True, trains=False, empty_gauge=True, ahead_m=90
    )
    survey = simulate_survey(seed, SurveySpec(length_m=LENGTH_M, scene=scene))
    alignment = survey.scene.layout.alignment
    gap_at, gap_m = rng.uniform(0.3, 0.7) * LENGTH_M, rng.uniform(*GAP_M)
    pose = alignment.pose(gap_at)
    kept = np.abs((survey.xyz - pose[:3, 3]) @ pose[:3, 0]) > gap_m / 2
    columns = np.column_stack([survey.xyz, np.asarray(survey.intensity), survey.rail_class])
    np.save(path := folder / f"{seed}.npy", unstructured_to_structured(columns[kept], FIELDS))
    masts = np.reshape(survey.masts, (-1, 4))
    # Track must be carried across the gap, but a mast with no points cannot be asked for.
    masts = masts[np.abs((masts[:, :3] - pose[:3, 3]) @ pose[:3, 0]) > gap_m / 2 - 0.2]
    scored = (alignment.s > RUN_IN_M) & (alignment.s < LENGTH_M - RUN_IN_M)
    rails = survey.xyz[kept & (survey.rail_class == RailClass.RAIL)]
    return path, Truth(survey.tracks, masts, survey.contact_wires, alignment.centre, scored, rails)


def map_file(path: Path, labeller: Labeller | None, settings: MapSettings) -> LineMap:
    """What `rail-bev map` computes, without its files. With no labeller, from the file's own classes."""
    with open_job([path], path.parent) as job:
        stores, _ = read_clouds([path], settings.segment, job)
        if labeller is None:
            clouds = [adopt_classes(store, settings.segment) for store in stores]
        else:
            clouds = list(label_clouds(stores, labeller, settings.segment, job, lambda _: None))
        return map_line(Survey(clouds), settings, job)


def score_surveys(
    seeds: Sequence[int], settings: MapSettings, workers: int
) -> Iterator[dict[str, np.ndarray]]:
    """`map_scores.compare` for each seed's survey, while `workers` processes simulate the next."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool,
    ):
        surveys = pool.map(partial(save_survey, Path(folder)), seeds)
        with nullcontext() if settings.keep_classes else open_labeller(settings.segment) as labeller:
            for path, truth in surveys:
                yield compare(map_file(path, labeller, settings), truth)
                path.unlink()
