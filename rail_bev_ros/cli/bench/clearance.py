"""`rail-bev bench clearance` and `rail-bev bench soak`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table

from rail_bev_ros.cli.options import Device, Figures, Model

if TYPE_CHECKING:
    from rail_bev_ros.benchmarks.clearance.scores import Figure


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
    from rail_bev_ros.io.atomic import atomic_file
    from rail_bev_ros.onboard.pipeline import Pipeline
    from rail_bev_ros.onboard.settings import load_settings

    pipeline = Pipeline(load_settings(None, {"model": model, "device": device}))
    first = FIRST_SEED if first_seed is None else first_seed
    trials = run_trials(pipeline, range(first, first + frames), workers, camera)
    outcomes = list(track(trials, "Scanning", frames, console=Console(stderr=True)))
    if out:
        with atomic_file(out) as staged:
            staged.write_text(json.dumps(scores.report(outcomes), indent=1))

    summary = Table("Simulated, OSDaR23 rig", "Result (frames)", "Target", "")
    for figure in scores.figures(outcomes):
        target = "" if figure.target is None else f"{'<' if figure.ceiling else '>='} {figure.target:g}"
        summary.add_row(
            figure.name, _cell(figure), target, {True: "met", False: "MISSED", None: ""}[figure.met]
        )
    curve = Table(
        "Side", *(f"{near}-{far} m" for near, far in scores.RANGE_BANDS_M), title="Unseen shapes blocked"
    )
    for side, row in scores.range_by_size(outcomes).items():
        curve.add_row(f"{side} m", *map(_cell, row))
    Console(width=110).print(summary, curve)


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


def _cell(figure: "Figure") -> str:
    return "-" if figure.value is None else f"{round(figure.value, 3):g} ({figure.frames})"
