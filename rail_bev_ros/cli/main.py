"""The `rail-bev` command. Each command imports its heavy libraries only when it runs."""

import sys

import typer

from rail_bev_ros.cli.bench.bev import bench
from rail_bev_ros.cli.bench.clearance import bench_clearance, bench_drives, bench_soak
from rail_bev_ros.cli.bench.dla import bench_dla
from rail_bev_ros.cli.bench.formats import bench_formats
from rail_bev_ros.cli.bench.mapping import bench_map, bench_scale
from rail_bev_ros.cli.calibrate import calibrate
from rail_bev_ros.cli.convert import convert
from rail_bev_ros.cli.detect import detect
from rail_bev_ros.cli.evaluate import evaluate
from rail_bev_ros.cli.map import map_command
from rail_bev_ros.cli.replay import bench_node, demo, replay
from rail_bev_ros.cli.segment import segment
from rail_bev_ros.cli.simulate import simulate
from rail_bev_ros.cli.train import export, train
from rail_bev_ros.cli.train_dla import train_dla
from rail_bev_ros.errors import InputError

app = typer.Typer(
    help="Railway perception from LiDAR and camera.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(detect)
app.command()(calibrate)
app.command()(segment)
app.command("map")(map_command)
app.command()(export)
app.command()(replay)
app.command()(demo)
app.command()(convert)
app.command()(evaluate)
app.add_typer(simulate, name="simulate")
app.add_typer(train, name="train")
app.add_typer(bench, name="bench")
train.command("dla")(train_dla)
bench.command("dla")(bench_dla)
bench.command("clearance")(bench_clearance)
bench.command("drives")(bench_drives)
bench.command("node")(bench_node)
bench.command("formats")(bench_formats)
bench.command("soak")(bench_soak)
bench.command("map")(bench_map)
bench.command("scale")(bench_scale)


def main() -> None:
    try:
        app()
    except InputError as error:
        sys.exit(f"rail-bev: {error}")
    except OSError as error:
        sys.exit(f"rail-bev: {error.filename}: {error.strerror}" if error.filename else f"rail-bev: {error}")
