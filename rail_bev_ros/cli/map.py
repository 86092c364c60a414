"""`rail-bev map`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rail_bev_ros.cli.options import (
    POSE,
    Device,
    Model,
    Pose,
    Ray,
    ResumableOut,
    TilePoints,
    given,
    option_for,
)
from rail_bev_ros.cli.terminal import exit_on, progress_bar
from rail_bev_ros.mapping.settings import MapSettings, SegmentSettings

bag_option = partial(option_for, MapSettings, rich_help_panel="For a bag")


def map_command(
    inputs: Annotated[list[Path], typer.Argument(help="Cloud files, folders of them, or one bag.")],
    out: ResumableOut,
    gauge: Annotated[float | None, option_for(MapSettings, "gauge_m")] = None,
    profile: Annotated[str | None, option_for(MapSettings, "profile")] = None,
    margin: Annotated[float | None, option_for(MapSettings, "margin_m")] = None,
    keep_classes: Annotated[bool | None, option_for(MapSettings, "keep_classes", "--keep-classes")] = None,
    model: Model = None,
    device: Device = "auto",
    ray: Ray = None,
    tile_points: TilePoints = None,
    topic: Annotated[str | None, bag_option("topic")] = None,
    odometry_topic: Annotated[str | None, bag_option("odometry_topic")] = None,
    fixed_frame: Annotated[str | None, bag_option("fixed_frame")] = None,
    lidar_pose: Annotated[Pose | None, bag_option("lidar_pose", metavar=POSE)] = None,
    deskew: Annotated[bool | None, bag_option("deskew")] = None,
    max_range: Annotated[float | None, bag_option("max_range_m")] = None,
) -> None:
    """Map the line: segmented clouds, map.gpkg, a plan picture and a report."""
    from rail_bev_ros.mapping.build import build_map
    from rail_bev_ros.mapping.export.summary import headline

    segment = SegmentSettings(**given(model=model, device=device, ray=ray, tile_points=tile_points))
    clearance = given(profile=profile, margin_m=margin)
    bag = given(topic=topic, odometry_topic=odometry_topic, fixed_frame=fixed_frame, lidar_pose=lidar_pose)
    options = given(gauge_m=gauge, keep_classes=keep_classes, max_range_m=max_range, deskew=deskew)
    with progress_bar() as progress:
        built = build_map(inputs, out, MapSettings(segment, **clearance, **bag, **options), progress)
    typer.echo(f"{' '.join(built.notes)}\n{headline(built.line)}\nWritten to {out / 'map.gpkg'}.")
    exit_on(built.segmented.failures)
