"""Progress and failures, as the commands show them."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from rail_bev_ros.mapping.tiling.jobs import Progress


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


def counted[Item](items: Iterable[Item], total: int, stage: str) -> Iterator[Item]:
    """Pass the items through, showing progress."""
    with progress_bar() as progress:
        for index, item in enumerate(items):
            progress(stage, index / max(total, 1))
            yield item
