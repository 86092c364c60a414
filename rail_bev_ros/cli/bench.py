"""`rail-bev bench`: the group that every benchmark registers in, and the onboard frame that it times by default."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Model = Annotated[Path | None, typer.Option(help="Model file instead of the shipped weights.")]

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
    from rail_bev_ros.evaluation.onboard_speed import time_onboard

    table = Table(f"{points:,} points, simulated", "p50 ms", "p99 ms", "")
    with Console(stderr=True).status("Timing"):
        for timing in time_onboard(device, model, points, people, frames, baseline_frames):
            table.add_row(timing.name, f"{timing.p50_ms:.1f}", f"{timing.p99_ms:.1f}", timing.note)
    Console().print(table)


@bench.command("realism")
def bench_realism(
    frames: Annotated[int, typer.Option(min=50, help="Scenes, one frame each.")] = 300,
    device: Device = "auto",
) -> None:
    """Compare the simulated OSDaR23 rig's points by range with the data set's."""
    from rail_bev_ros.devices import choose_device
    from rail_bev_ros.evaluation.realism import compare_with_osdar23

    table = Table("", "Simulated", "Real", "Ratio")
    with Console(stderr=True).status("Scanning"):
        for what, simulated, real in compare_with_osdar23(frames, choose_device(device)):
            table.add_row(what, f"{simulated:.0f}", f"{real:.0f}", f"{simulated / real:.2f}")
    Console().print(table)
