"""Time and peak memory of segmenting and mapping, LAZ to LAZ, as a survey grows."""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np
import pyproj

from rail_bev_ros.benchmarks.memory import peak_bytes
from rail_bev_ros.mapping.line import map_line
from rail_bev_ros.mapping.segment import segment_stores
from rail_bev_ros.mapping.settings import MapSettings
from rail_bev_ros.mapping.tiling.batch import list_clouds, output_paths
from rail_bev_ros.mapping.tiling.jobs import open_job
from rail_bev_ros.mapping.tiling.labellers import TileInput, open_labeller
from rail_bev_ros.mapping.tiling.labelling import read_clouds

SECTION_M = 100.0
ORIGIN = np.array([500_000.0, 5_400_000.0, 300.0])


class Run(NamedTuple):
    """Seconds, with the network loaded and warm; `peak_gb` is the whole process's resident memory."""

    points: int
    files: int
    reading_s: float
    segmenting_s: float
    mapping_s: float
    peak_gb: float
    track_m: float

    @property
    def points_per_s(self) -> float:
        """From LAZ in to LAZ out."""
        return self.points / (self.reading_s + self.segmenting_s)


def simulated_section() -> np.ndarray:
    """(N, 4): a straight, level double track at 1,000 points per m², which can be laid end to end."""
    from rail_bev_ros.sim.spec import SceneSpec
    from rail_bev_ros.sim.surveys.survey import SurveySpec, simulate_survey

    scene = SceneSpec(np.inf, 0.0, tracks=2, switch=False, tunnel=False, electrified=True, empty_gauge=True)
    survey = simulate_survey(7100, SurveySpec(length_m=SECTION_M + 20, scene=scene))
    points = np.column_stack([survey.xyz - [10, 0, 0], np.asarray(survey.intensity)])
    return points[(points[:, 0] >= 0) & (points[:, 0] < SECTION_M)]


def write_survey(folder: Path, section: np.ndarray, points: int, one_file: bool) -> None:
    """Repeat `section` to make `points`, in one LAZ file or in one for each repeat."""
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = np.full(3, 0.001), ORIGIN
    header.add_crs(pyproj.CRS("EPSG:25832"))
    records = laspy.ScaleAwarePointRecord.zeros(len(section), header=header)
    records.x, records.y, records.z = (section[:, :3] + ORIGIN).T
    records.intensity = section[:, 3] / section[:, 3].max() * 65535
    records.return_number[:] = records.number_of_returns[:] = 1
    records.gps_time = np.arange(len(section)) * 1e-6
    folder.mkdir()
    for number, starts in groupby(range(0, points, len(section)), lambda start: 0 if one_file else start):
        with laspy.open(folder / f"{number:012d}.laz", "w", header=header) as writer:
            for start in starts:
                writer.write_points(records[: points - start])
                records.X += round(SECTION_M * 1000)
                records.gps_time += len(section) * 1e-6


def measure(folder: Path, out: Path, settings: MapSettings, mapping: bool) -> Run:
    """Run one job in a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_job, folder, out, settings, mapping).result()


def _job(folder: Path, out: Path, settings: MapSettings, mapping: bool) -> Run:
    def laps() -> Iterator[float]:
        previous = time.perf_counter()
        while True:
            yield -previous + (previous := time.perf_counter())

    targets, clock = output_paths(list_clouds([folder]), out), laps()
    with open_job([folder], out) as job, open_labeller(settings.segment) as labeller:
        warming = np.random.default_rng(0).uniform(0, [30, 30, 1], (50_000, 3)).astype(np.float32)
        list(labeller.run([TileInput(warming, None, len(warming))]))
        next(clock)
        stores, failures = read_clouds(list(targets), settings.segment, job)
        reading_s = next(clock)
        segmented, survey = segment_stores(stores, failures, targets, labeller, settings.segment, job)
        segmenting_s = next(clock)
        tracks = map_line(survey, settings, job).tracks if mapping else []
        mapping_s = next(clock) if mapping else np.nan
    length = sum(track.chainage_m[-1] for track in tracks)
    return Run(segmented.points, len(targets), reading_s, segmenting_s, mapping_s, peak_bytes() / 1e9, length)
