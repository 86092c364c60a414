"""`rail-bev bench dla`."""

from typing import Annotated

from typer import Option

from rail_bev_ros.cli.options import Device, Figures


def bench_dla(
    device: Device = "auto",
    kernels: Annotated[bool, Option(help="Check and time the kernels instead of the networks.")] = False,
    out: Figures = None,
) -> None:
    """Measure RailDLA-Net's speed and memory against the equations as printed."""
    from rail_bev_ros.benchmarks.dla.speed import kernel_rows, speed_rows
    from rail_bev_ros.devices import choose_device
    from rail_bev_ros.io.report import write_metrics

    rows = []
    for row in (kernel_rows if kernels else speed_rows)(choose_device(device)):
        figure = f"{row.value:,.0f}" if row.value >= 1000 else f"{row.value:.3g}"
        target = f"target {row.target}" if row.target else ""
        print(f"{row.name:52}{figure:>12} {row.unit:15}{target}".rstrip(), flush=True)
        rows.append(row._asdict())
    if out:
        write_metrics(out, {"device": str(choose_device(device)), "rows": rows})
