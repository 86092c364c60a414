"""`rail-bev bench clearance`, `rail-bev bench drives` and `rail-bev bench soak`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table

from rail_bev_ros.cli.options import Device, Figures, Model

if TYPE_CHECKING:
    from rail_bev_ros.benchmarks.clearance.figures import Figure


def bench_clearance(
    frames: Annotated[int, typer.Option(min=1, help="Scenes, one frame each.")] = 3400,
    device: Device = "auto",
    model: Model = None,
    camera: Annotated[bool, typer.Option(help="Give the pipeline the simulated image.")] = True,
    workers: Annotated[int | None, typer.Option(min=0, help="Processes that simulate.")] = None,
    first_seed: Annotated[int | None, typer.Option(min=0, help="Other scenes than the protocol's.")] = None,
    out: Figures = None,
) -> None:
    """Measure `blocked` and `clear` on simulated scenes that training never saw."""
    from rail_bev_ros.benchmarks.clearance import scores
    from rail_bev_ros.benchmarks.clearance.run import run_trials
    from rail_bev_ros.benchmarks.clearance.trials import FIRST_SEED
    from rail_bev_ros.onboard.pipeline import Pipeline
    from rail_bev_ros.onboard.settings import load_settings

    pipeline = Pipeline(load_settings(None, {"model": model, "device": device}))
    first = FIRST_SEED if first_seed is None else first_seed
    trials = run_trials(pipeline, range(first, first + frames), workers, camera)
    outcomes = list(track(trials, "Scanning", frames, console=Console(stderr=True)))
    _store(out, scores.report(outcomes))
    curve = Table(
        "Side", *(f"{near}-{far} m" for near, far in scores.RANGE_BANDS_M), title="Unseen shapes blocked"
    )
    for side, row in scores.range_by_size(outcomes).items():
        curve.add_row(f"{side} m", *map(_cell, row))
    Console(width=110).print(_summary(scores.figures(outcomes)), curve)


def bench_drives(
    empty: Annotated[int, typer.Option(min=0, help="Drives of 100 m over empty line.")] = 50,
    approaches: Annotated[int, typer.Option(min=0, help="Drives of 14 frames towards an object.")] = 210,
    device: Device = "auto",
    model: Model = None,
    first_seed: Annotated[int | None, typer.Option(min=0, help="Other scenes than the protocol's.")] = None,
    out: Figures = None,
) -> None:
    """Measure the status, the alarm, speed and ids on simulated drives at 90 km/h."""
    from rail_bev_ros.benchmarks.clearance import drive_scores
    from rail_bev_ros.benchmarks.clearance.drives import FIRST_SEED, draw_drives
    from rail_bev_ros.benchmarks.clearance.run import run_drive
    from rail_bev_ros.onboard.pipeline import Pipeline
    from rail_bev_ros.onboard.settings import load_settings

    pipeline = Pipeline(load_settings(None, {"model": model, "device": device}))
    drives = draw_drives(empty, approaches, FIRST_SEED if first_seed is None else first_seed)
    shown = track(drives, "Driving", console=Console(stderr=True))
    moments = [moment for drive in shown for moment in run_drive(pipeline, drive)]
    _store(out, drive_scores.report(moments))
    Console(width=110).print(_summary(drive_scores.figures(moments)))


def bench_soak(
    frames: Annotated[int, typer.Option(min=2, help="Frames to process.")] = 10_000,
    device: Device = "auto",
    model: Model = None,
) -> None:
    """Check that memory and latency stay flat over a long run. Fails if memory grows."""
    from rail_bev_ros.benchmarks.bev.soak import MAX_GROWTH, WINDOWS, memory_growth, soak
    from rail_bev_ros.devices import choose_device
    from rail_bev_ros.onboard.pipeline import Pipeline
    from rail_bev_ros.onboard.settings import load_settings

    pipeline = Pipeline(load_settings(None, {"model": model, "device": device}))
    run = soak(pipeline, frames, choose_device(device))
    windows = list(track(run, "Soaking", min(WINDOWS, frames), console=Console(stderr=True)))
    table = Table("Frames", "Resident MB", "GPU MB", "p50 ms", "p99 ms", "Unknown")
    for window in windows:
        table.add_row(*(f"{round(value, 1):g}" for value in window))
    growth = memory_growth(windows)
    Console().print(table, f"Memory grew {growth:.1%} after the first window; the limit is {MAX_GROWTH:.0%}.")
    if growth > MAX_GROWTH:
        raise typer.Exit(1)


def _store(out: Path | None, report: dict[str, Any]) -> None:
    from rail_bev_ros.io.atomic import atomic_file

    if out:
        with atomic_file(out) as staged:
            staged.write_text(json.dumps(report, indent=1))


def _summary(figures: "list[Figure]") -> Table:
    summary = Table("Simulated, OSDaR23 rig", "Result (cases)", "Target", "")
    for figure in figures:
        target = "" if figure.target is None else f"{'<' if figure.ceiling else '>='} {figure.target:g}"
        verdict = {True: "met", False: "MISSED", None: ""}[figure.met]
        summary.add_row(figure.name, _cell(figure), target, verdict)
    return summary


def _cell(figure: "Figure") -> str:
    return "-" if figure.value is None else f"{round(figure.value, 4):g} ({figure.frames})"
