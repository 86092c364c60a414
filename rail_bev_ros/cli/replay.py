"""`rail-bev replay`, `demo` and `bench node`: the commands that need ROS 2."""

import json
import time
from pathlib import Path
from typing import Annotated

import typer

from rail_bev_ros.cli.options import Device
from rail_bev_ros.cli.terminal import progress_bar
from rail_bev_ros.errors import InputError
from rail_bev_ros.nodes.main import require_ros
from rail_bev_ros.nodes.signals import exit_on_stop, stop_flag


def replay(
    bag: Annotated[Path, typer.Argument(help="A bag folder, or an MCAP or sqlite3 file.")],
    rate: Annotated[float, typer.Option(help="Times the recorded pace.")] = 1.0,
    loop: Annotated[bool, typer.Option(help="Start again at the end, until Ctrl-C.")] = False,
    wait: Annotated[bool, typer.Option(help="Start only once something subscribes to a cloud.")] = False,
    clock: Annotated[bool, typer.Option(help="Publish /clock, for nodes with use_sim_time.")] = False,
) -> None:
    """Publish a bag over ROS 2, for machines without `ros2 bag`."""
    require_ros()
    exit_on_stop()
    from rail_bev_ros.io.ros.bags import Bag
    from rail_bev_ros.nodes.clients.local import client_node
    from rail_bev_ros.nodes.clients.replay import Player, pause_until

    if not rate > 0:
        raise InputError(f"--rate {rate}: expected more than 0")
    with Bag(bag) as source, stop_flag() as stopped, client_node("replay") as node:
        player = Player(node, source, clock)
        for line in source.warnings:
            typer.echo(f"warning: {line}", err=True)
        for topic in player.skipped:
            typer.echo(f"Left out, as its type is not installed: {topic}", err=True)
        typer.echo(f"Publishing {', '.join(player.publishers)}{', once subscribed to' * wait}", err=True)
        while wait and not (player.heard or stopped()):
            time.sleep(0.1)
        pause_until(time.monotonic() + 1, stopped)  # Subscribers must discover the topics first.
        total = sum(source.topics[topic].count for topic in player.publishers)
        with progress_bar() as progress:
            for number in player.play(rate, loop, stopped):
                progress("Replaying", number / total)


def demo(
    out: Annotated[Path, typer.Option(help="Folder for the video, the summary and the bag.")] = Path(
        "out/demo"
    ),
    frames: Annotated[int, typer.Option(min=1, help="End after this many frames, at 5 Hz.")] = 100,
    speed: Annotated[float, typer.Option(min=0.1, max=40, help="The train's first speed in m/s.")] = 12.0,
    person: Annotated[float, typer.Option(min=5, max=250, help="Metres to the person at the start.")] = 100.0,
    model: Annotated[Path | None, typer.Option(help="Rail-BEV model instead of the shipped one.")] = None,
) -> None:
    """Film a simulated train that nears a person, and brakes when the onboard node says so."""
    require_ros()
    from rail_bev_ros.nodes.clients.demo import run_demo

    with progress_bar() as progress:
        typer.echo(run_demo(out, frames, speed, person, model, progress))


def bench_node(
    frames: Annotated[int, typer.Option(min=10, help="Frames in each measurement.")] = 1000,
    model: Annotated[Path | None, typer.Option(help="Rail-BEV model instead of the shipped one.")] = None,
    device: Device = "cpu",
    camera: Annotated[bool, typer.Option(help="Send a 2464 x 1600 image with each cloud.")] = True,
) -> None:
    """Time frames through the onboard node over DDS, beside the pipeline alone."""
    require_ros()
    from rail_bev_ros.benchmarks.node import measure_node
    from rail_bev_ros.nodes.clients.probe import probe_node

    with progress_bar() as progress:
        typer.echo(json.dumps(measure_node(probe_node, frames, model, device, camera, progress), indent=2))
