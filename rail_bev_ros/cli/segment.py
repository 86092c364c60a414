"""`rail-bev segment`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rail_bev_ros.mapping.jobs import Progress

Out = Annotated[Path, typer.Option(help="Folder for the results. Run again with the same one to resume.")]
Model = Annotated[Path | None, typer.Option(help="RailDLA-Net checkpoint instead of the shipped weights.")]
Device = Annotated[str | None, typer.Option(help="auto (the default), cpu, cuda or cuda:N.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Label the tiles on this Ray cluster.")]
TilePoints = Annotated[
    int | None, typer.Option(help="Points in one call of the network; fewer need less memory.")
]


def segment(
    inputs: Annotated[list[Path], typer.Argument(help="Cloud files, or folders of them.")],
    out: Out,
    model: Model = None,
    device: Device = None,
    ray: Ray = None,
    tile_points: TilePoints = None,
) -> None:
    """Write each cloud again, with a class for every point."""
    from rail_bev_ros.mapping.segment import segment_files
    from rail_bev_ros.mapping.settings import SegmentSettings

    settings = SegmentSettings(**given(model=model, device=device, ray=ray, tile_points=tile_points))
    with progress_bar() as progress:
        result = segment_files(inputs, out, settings, progress)
    if result.outputs:
        typer.echo(f"Clouds written to {out}: {len(result.outputs):,} ({result.points:,} points).")
    exit_on(result.failures)


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave; the settings hold the defaults."""
    return {name: value for name, value in options.items() if value is not None}


def exit_on(failures: list[str]) -> None:
    for failure in failures:
        typer.echo(f"rail-bev: {failure}", err=True)
    if failures:
        raise typer.Exit(1)


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """A bar on a terminal. A log gets a line now and then instead, once the job has run for a while."""
    from rich.console import Console
    from rich.progress import Progress as Bar

    console = Console(stderr=True)
    bar = Bar(console=console, transient=True)
    task, shown, logged = bar.add_task("Starting", total=1), "", time.monotonic()

    def show(stage: str, fraction: float) -> None:
        nonlocal shown, logged
        if stage != shown:
            bar.reset(task, description=(shown := stage))
        bar.update(task, completed=fraction)
        if not console.is_terminal and time.monotonic() - logged > 15:
            logged = time.monotonic()
            typer.echo(f"{stage} {fraction:.0%}", err=True)

    with bar if console.is_terminal else nullcontext():
        yield show
