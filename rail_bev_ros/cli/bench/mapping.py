"""`rail-bev bench map` and `rail-bev bench scale`."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from rail_bev_ros.cli.options import Device, Figures, Model, TilePoints, given
from rail_bev_ros.io.faults import writing
from rail_bev_ros.mapping.settings import MapSettings, SegmentSettings


def bench_map(
    surveys: Annotated[int, typer.Option(min=1, help="Simulated surveys of 120 m.")] = 16,
    true_classes: Annotated[bool, typer.Option("--true-classes", help="Leave the network out.")] = False,
    device: Device = "auto",
    model: Model = None,
    out: Figures = None,
) -> None:
    """Measure the map's accuracy on simulated surveys that training never saw."""
    from rich.console import Console
    from rich.progress import track
    from rich.table import Table

    from rail_bev_ros.benchmarks.mapping.accuracy import FIRST_SEED, score_surveys
    from rail_bev_ros.benchmarks.mapping.scores import figures
    from rail_bev_ros.io.report import write_metrics

    settings = MapSettings(SegmentSettings(**given(model=model, device=device)), keep_classes=true_classes)
    workers = min(max((os.cpu_count() or 2) - 2, 1), 8, surveys)
    scores = score_surveys(range(FIRST_SEED, FIRST_SEED + surveys), settings, workers)
    samples = list(track(scores, "Mapping", surveys, console=Console(stderr=True)))
    table = Table("Simulated, 1,000 points/m², 5 mm noise", "Result", "Samples", "Target", "")
    for figure in figures(samples):
        verdict = {True: "met", False: "MISSED", None: ""}[figure.met]
        table.add_row(
            figure.name, f"{figure.value:.3f}", f"{figure.samples:,}", f"{figure.target or ''}", verdict
        )
    Console(width=110).print(table)
    if out:
        each = [{figure.name: figure.value for figure in figures([survey])} for survey in samples]
        write_metrics(out, {"figures": [figure._asdict() for figure in figures(samples)], "surveys": each})


def bench_scale(
    millions: Annotated[
        list[float] | None, typer.Option(min=0.01, help="Million points; repeat it. 10 and 100 if not given.")
    ] = None,
    mapping: Annotated[bool, typer.Option(help="Trace the line too, after segmenting.")] = True,
    device: Device = "auto",
    model: Model = None,
    tile_points: TilePoints = None,
    out: Figures = None,
) -> None:
    """Measure time and peak memory from LAZ to LAZ, for one large file and for many small ones."""
    from rail_bev_ros.benchmarks.mapping.scale import measure, simulated_section, write_survey
    from rail_bev_ros.io.report import write_metrics

    settings = MapSettings(SegmentSettings(**given(model=model, device=device, tile_points=tile_points)))
    section, runs = simulated_section(), []
    with tempfile.TemporaryDirectory() as scratch, writing(Path(scratch)):
        folder, results = Path(scratch) / "in", Path(scratch) / "out"
        # The first, small run only fills the kernels' caches.
        cases = [(0.3, True), *((size, one) for size in millions or (10, 100) for one in (True, False))]
        for number, (size, one_file) in enumerate(cases):
            write_survey(folder, section, round(size * 1e6), one_file)
            run = measure(folder, results, settings, mapping)
            shutil.rmtree(folder)
            shutil.rmtree(results)
            if number:
                runs.append({**run._asdict(), "points_per_s": run.points_per_s})
                typer.echo(
                    f"{run.points:>11,} points, {run.files:>3} files: read {run.reading_s:.1f} s, "
                    f"label and write {run.segmenting_s:.1f} s "
                    f"({run.points_per_s / 1e6:.2f} M points/s in all), map "
                    f"{run.mapping_s:.1f} s ({run.track_m:,.0f} m of track), peak {run.peak_gb:.2f} GB"
                )
    if out:
        write_metrics(out, {"runs": runs})
