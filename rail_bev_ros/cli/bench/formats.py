"""`rail-bev bench formats`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from rail_bev_ros.io.faults import writing

# Points in a cloud, an image's width and height, and objects in a picture.
SIZES = {
    "small": (20_000, 640, 480, 10),
    "usual": (210_000, 2464, 1600, 30),
    "large": (2_000_000, 4112, 2504, 300),
}


def bench_formats(
    size: Annotated[
        list[str] | None, typer.Option(help="small, usual or large; all three by default.")
    ] = None,
) -> None:
    """Time each cloud and image format, bag reading and video, beside the plain library call."""
    if unknown := set(size or ()) - SIZES.keys():
        raise typer.BadParameter(f"{min(unknown)!r} is none of {', '.join(SIZES)}")
    from itertools import chain

    from rail_bev_ros.benchmarks.formats import bag_rows, cloud_rows, image_rows, picture_rows

    typer.echo(f"{'':26}{'size':38}{'ms':>9}  {'beside':16}{'ms':>9}{'ratio':>8}")
    for points, width, height, objects in (SIZES[name] for name in size or SIZES):
        with tempfile.TemporaryDirectory() as scratch, writing(Path(scratch)):
            folder = Path(scratch)
            for row in chain(
                cloud_rows(points, folder),
                image_rows(width, height),
                bag_rows(points, width, height, folder),
                picture_rows(points, objects, folder),
            ):
                beside = (
                    f"  {row.library:16}{row.library_ms:9.2f}{row.library_ms / row.ours_ms:7.1f}x"
                    if row.library_ms
                    else ""
                )
                typer.echo(f"{row.name:26}{row.size:38}{row.ours_ms:9.2f}{beside}")
