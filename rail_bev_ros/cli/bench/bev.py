"""`rail-bev bench`: the group of all benchmarks, and those of Rail-BEV and its simulator."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from rail_bev_ros.cli.options import Device, Model
from rail_bev_ros.cli.terminal import counted
from rail_bev_ros.errors import InputError
from rail_bev_ros.io.faults import writing
from rail_bev_ros.io.outputs import BENCH_LEAD, claim_folder

bench = typer.Typer()


@bench.callback(invoke_without_command=True)
def bench_onboard(
    context: typer.Context,
    device: Device = "auto",
    model: Model = None,
    points: Annotated[int, typer.Option(min=5_000, max=5_000_000, help="Points per frame.")] = 210_000,
    people: Annotated[int, typer.Option(min=0, max=2_000, help="People added to each scene.")] = 0,
    frames: Annotated[int, typer.Option(min=1, help="Frames to time.")] = 200,
    baseline_frames: Annotated[int, typer.Option(min=0, help="Frames to time the baseline on.")] = 8,
) -> None:
    """Measure speed, memory and accuracy. With no command: whole onboard frames beside CenterPoint-Pillar."""
    if context.invoked_subcommand:
        return
    from rail_bev_ros.benchmarks.bev.speed import time_onboard

    table = Table(f"{points:,} points, simulated", "p50 ms", "p99 ms", "")
    with Console(stderr=True).status("Timing"):
        for timing in time_onboard(device, model, points, people, frames, baseline_frames):
            table.add_row(timing.name, f"{timing.p50_ms:.1f}", f"{timing.p99_ms:.1f}", timing.note)
    Console().print(table)


@bench.command("realism")
def bench_realism(
    frames: Annotated[int, typer.Option(min=50, help="Scenes, one frame each.")] = 300,
) -> None:
    """Compare the simulated OSDaR23 rig's points by range with the data set's."""
    from rail_bev_ros.benchmarks.realism import compare_with_osdar23

    table = Table("", "Simulated", "Real", "Ratio")
    with Console(stderr=True).status("Scanning"):
        for what, simulated, real in compare_with_osdar23(frames):
            table.add_row(what, f"{simulated:.0f}", f"{real:.0f}", f"{simulated / real:.2f}")
    Console().print(table)


@bench.command("precision")
def bench_precision(
    frames: Annotated[int, typer.Option(min=1, help="Benchmark frames to score on.")] = 500,
    device: Device = "auto",
    model: Model = None,
) -> None:
    """Score the same frames in float32 and in this device's 16-bit format."""
    from rail_bev_ros.benchmarks.bev.precision import scores_by_format
    from rail_bev_ros.evaluation.onboard import simulated_samples
    from rail_bev_ros.evaluation.reports.onboard import headline

    samples = counted(simulated_samples(frames), frames, "Scoring")
    for name, metrics in scores_by_format(samples, model, device).items():
        print(f"{name}: {headline(metrics)}")


@bench.command("lead")
def bench_lead(
    out: Annotated[Path, typer.Option(help="A new folder for the curves.")],
    minutes: Annotated[float, typer.Option(min=0, help="Time to train and score.")] = 20,
    frames: Annotated[int, typer.Option(min=1, help="Benchmark frames to score on.")] = 500,
    batch_size: Annotated[int, typer.Option(min=1)] = 8,
    workers: Annotated[int | None, typer.Option(min=0, help="Processes that simulate frames.")] = None,
    device: Device = "auto",
) -> None:
    """Train Rail-BEV and CenterPoint-Pillar from scratch on the same batches, and compare their accuracy."""
    from rail_bev_ros.benchmarks.bev.lead import Comparison
    from rail_bev_ros.evaluation.onboard import simulated_samples
    from rail_bev_ros.training.bev.task import BevData
    from rail_bev_ros.training.loop import LoopSettings, train

    if (out / "checkpoint.pt").exists():
        raise InputError(f"{out}: holds an earlier run, and curves cannot be resumed; use a new --out")
    claim_folder(out, BENCH_LEAD)
    comparison = Comparison(
        BevData(batch_size=batch_size, workers=workers), list(simulated_samples(frames, images=False))
    )
    with writing(out):
        train(
            comparison, LoopSettings(out, minutes=minutes, device=device, checkpoint_every_s=minutes * 60 / 3)
        )
    for name, steps, mean_ap, far_ap in comparison.final():
        print(f"{name}: {steps} steps, mAP {mean_ap:.3f}, pedestrian AP past 100 m {far_ap:.3f}")
