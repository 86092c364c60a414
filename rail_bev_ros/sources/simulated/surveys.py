"""Simulated surveys as a data set: widely varied ones to train on, and fixed unseen ones to measure on."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rail_bev_ros.dla.intensity import normalise, robust_limits
from rail_bev_ros.dla.settings import UNLABELLED
from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.sim.chance import pick
from rail_bev_ros.sim.spec import SceneSpec
from rail_bev_ros.sim.surveys.survey import Survey, SurveySpec, simulate_survey
from rail_bev_ros.sources.surveys.labelled_clouds import OWN_TABLE, LabelledPoints
from rail_bev_ros.sources.surveys.thinning import thin_ground, voxel_means, voxel_picks

FIRST_TRAINING_SEED = 2**32
BENCHMARK_SURVEYS = 16
_FIRST_BENCHMARK_SEED = 5000


def benchmark_surveys(count: int = BENCHMARK_SURVEYS, threads: int = 1) -> Iterator[LabelledPoints]:
    """100 m each from a profile scanner, at 1,000 points per square metre with 5 mm noise.

    Every second survey has no intensity.
    """

    def survey(index: int) -> LabelledPoints:
        return as_labelled(
            simulate_survey(_FIRST_BENCHMARK_SEED + index, SurveySpec(intensity=index % 2 == 0))
        )

    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, count, threads):
            yield from pool.map(survey, range(first, min(first + threads, count)))


def as_labelled(survey: Survey) -> LabelledPoints:
    intensity = normalise(survey.intensity, robust_limits(survey.intensity))
    return LabelledPoints(survey.xyz, intensity, OWN_TABLE.indices(survey.rail_class))


def training_survey(seed: int) -> LabelledPoints:
    """A survey by any scanner, spoilt as real ones are. No test or benchmark has its scene."""
    rng = np.random.default_rng(seed)
    while True:
        spec = _draw_spec(rng)
        cloud = as_labelled(simulate_survey(FIRST_TRAINING_SEED + int(rng.integers(2**60)), spec))
        # A scanner that stood in a bush saw nothing worth learning.
        if (cloud.labels == RailClass.GROUND - 1).sum() > 2000 and np.isfinite(cloud.xyz).all():
            return _degrade(rng, cloud, spec)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _draw_spec(rng: np.random.Generator) -> SurveySpec:
    scanner, densities, noises = [
        ("profile", (500, 1600), (0.002, 0.01)),
        ("profile", (12, 500), (0.003, 0.025)),
        ("accumulated", (60, 500), (0.01, 0.035)),
        ("airborne", (6, 120), (0.01, 0.04)),
        ("frame", (1, 1), (0.01, 0.01)),
    ][rng.choice(5, p=[0.33, 0.17, 0.06, 0.07, 0.37])]
    density = _log_uniform(rng, *densities)
    length_m = np.clip((4000 if scanner == "airborne" else 16_000) / density, 36, 110)
    scene = SceneSpec(
        gauge_m=pick(rng, [1.435, 1.0, 1.067, 1.52, 1.668], p=[0.82, 0.05, 0.04, 0.05, 0.04]),
        street=rng.random() < (0.42 if scanner == "frame" else 0.1),
        empty_gauge=scanner != "frame" or rng.random() < 0.7,
        actors=rng.uniform(0.3, 1.2),
        # A shorter scene holds as many things, closer together.
        ahead_m=_log_uniform(rng, 70, 330),
        behind_m=70 if scanner == "frame" else 45,
    )
    clutter = rng.random() < (0.5 if density > 500 else 0.85)
    return SurveySpec(
        scanner,
        40 if scanner == "frame" else length_m,
        density,
        _log_uniform(rng, *noises),
        True,
        clutter,
        scene,
    )


def _degrade(rng: np.random.Generator, cloud: LabelledPoints, spec: SurveySpec) -> LabelledPoints:
    assert cloud.intensity is not None
    points, labels = np.column_stack([cloud.xyz, cloud.intensity]), cloud.labels
    if rng.random() < 0.5:
        # Real ground is never as even as the scene's.
        for wavelength_m in (3.0, 9.0, 30.0):
            waves = rng.normal(0, 4 / wavelength_m, (2, 2)).astype(np.float32)
            points[:, 2] += rng.uniform(0, 0.004) * wavelength_m * np.sin(points[:, :2] @ waves + 1).prod(1)
    if spec.scanner != "frame" and rng.random() < 0.12:
        # A second trip that is not quite registered with the first.
        points[rng.random(len(points)) < rng.uniform(0.2, 0.5), :3] += rng.normal(0, 0.015, 3)
    if rng.random() < 0.3:
        outliers = rng.integers(len(points), size=int(len(points) * _log_uniform(rng, 1e-5, 1e-3)))
        points[outliers, :3] += rng.normal(0, _log_uniform(rng, 0.2, 4), (len(outliers), 3))
        labels[outliers] = UNLABELLED
    shade = points[:, 3] ** np.float32(_log_uniform(rng, 0.4, 1.8))
    shade += rng.standard_normal(len(points), np.float32) * pick(rng, [0, 0.05, 0.15])
    points[:, 3] = shade.clip(0, 1)

    if (
        spec.scanner != "frame"
        and spec.density > 60
        and rng.random() < (0.12 if spec.density > 500 else 0.45)
    ):
        points, labels = thin_ground(points, labels, _log_uniform(rng, 15 / spec.density, 0.5), rng)
    if rng.random() < (0.33 if spec.scanner == "frame" else 0.15):
        thin = voxel_means if rng.random() < 0.65 else voxel_picks
        points, labels = thin(points, labels, rng.uniform(0.08, 0.32), rng)
    elif len(points) > 150_000 and rng.random() < 0.75:
        # A crop of fewer points to a cell reaches farther.
        points, labels = voxel_picks(points, labels, rng.uniform(0.04, 0.08), rng)
    return LabelledPoints(points[:, :3], points[:, 3], labels)
