"""`rail-bev convert`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from rail_bev_ros.cli import options
from rail_bev_ros.cli.detect import report_notes
from rail_bev_ros.cli.options import given
from rail_bev_ros.cli.terminal import counted
from rail_bev_ros.errors import InputError


def convert(
    sequence: Annotated[Path, typer.Argument(help="An OSDaR23 sequence's folder, or its labels.")],
    out: Annotated[Path, typer.Option(help="The bag's folder.")],
    camera: options.CameraName = None,
    classes: options.Classes = None,
    storage: options.Storage = "mcap",
    jpeg: options.Jpeg = False,
) -> None:
    """Turn an OSDaR23 sequence into a bag with ground truth."""
    from rail_bev_ros.io.ros.mounting import Mounting
    from rail_bev_ros.onboard.recordings import read_ahead
    from rail_bev_ros.sources.bags.export import export_bag
    from rail_bev_ros.sources.osdar23.sequences import Osdar23Sequence, find_sequences
    from rail_bev_ros.sources.readings import Reading, SourceOptions

    found = find_sequences(sequence)
    if len(found) != 1:
        raise InputError(f"{sequence}: expected one OSDaR23 sequence (*_labels.json), found {len(found)}")
    recording = Osdar23Sequence(found[0], SourceOptions(**given(camera=camera), classes=classes), Mounting())
    faults: list[str] = []
    warnings: list[str] = []

    def readable() -> Iterator[Reading]:
        for reading in counted(read_ahead(recording), len(recording), "Converting"):
            warnings.extend(reading.warnings)
            if reading.fault:
                faults.append(reading.fault)
            else:
                yield reading
        if len(faults) == len(recording):
            raise InputError(faults[0] if faults else f"{sequence}: holds no frames")

    count = export_bag(readable(), out, storage, jpeg)
    report_notes([(note, 1) for note in dict.fromkeys(faults + warnings)])
    typer.echo(f"Wrote {count:,} of {len(recording):,} frames to {out}")
