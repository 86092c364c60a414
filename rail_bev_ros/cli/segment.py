"""`rail-bev segment`."""

from pathlib import Path
from typing import Annotated

import typer

from rail_bev_ros.cli.options import Device, Model, Ray, ResumableOut, TilePoints, given
from rail_bev_ros.cli.terminal import exit_on, progress_bar
from rail_bev_ros.mapping.settings import SegmentSettings


def segment(
    inputs: Annotated[list[Path], typer.Argument(help="Cloud files, or folders of them.")],
    out: ResumableOut,
    model: Model = None,
    device: Device = "auto",
    ray: Ray = None,
    tile_points: TilePoints = None,
) -> None:
    """Write each cloud again, with a class for every point."""
    from rail_bev_ros.mapping.segment import segment_files

    settings = SegmentSettings(**given(model=model, device=device, ray=ray, tile_points=tile_points))
    with progress_bar() as progress:
        result = segment_files(inputs, out, settings, progress)
    if result.outputs:
        typer.echo(f"Clouds written to {out}: {len(result.outputs):,} ({result.points:,} points).")
    exit_on(result.failures)
