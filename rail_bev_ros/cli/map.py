"""`rail-bev map`."""

from pathlib import Path
from typing import Annotated

import typer

from rail_bev_ros.cli.options import Device, Model, Ray, ResumableOut, TilePoints, given
from rail_bev_ros.cli.terminal import exit_on, progress_bar

BAG = "For a bag"


def map_command(
    inputs: Annotated[list[Path], typer.Argument(help="Cloud files, folders of them, or one bag.")],
    out: ResumableOut,
    gauge: Annotated[
        float | None, typer.Option(help="Nominal gauge in metres; standard gauge if not given.")
    ] = None,
    profile: Annotated[str | None, typer.Option(help="Clearance profile: G2 (the default) or GC.")] = None,
    margin: Annotated[float | None, typer.Option(help="Metres by which to widen the profile.")] = None,
    keep_classes: Annotated[
        bool, typer.Option("--keep-classes", help="Map from the inputs' own rail_class; do not segment.")
    ] = False,
    model: Model = None,
    device: Device = "auto",
    ray: Ray = None,
    tile_points: TilePoints = None,
    topic: Annotated[str | None, typer.Option(help="The cloud topic.", rich_help_panel=BAG)] = None,
    odometry_topic: Annotated[str | None, typer.Option(help="The poses' topic.", rich_help_panel=BAG)] = None,
    fixed_frame: Annotated[
        str | None, typer.Option(help="Take poses from /tf, in this frame.", rich_help_panel=BAG)
    ] = None,
    lidar_pose: Annotated[
        tuple[float, float, float, float, float, float] | None,
        typer.Option(metavar="X Y Z ROLL PITCH YAW", help="The LiDAR in base_link.", rich_help_panel=BAG),
    ] = None,
    deskew: Annotated[
        bool | None,
        typer.Option(help="Off for clouds that are motion-compensated already.", rich_help_panel=BAG),
    ] = None,
    max_range: Annotated[
        float | None, typer.Option(help="Leave out points further than this, in metres.", rich_help_panel=BAG)
    ] = None,
) -> None:
    """Map the line: segmented clouds, map.gpkg, a plan picture and a report."""
    from rail_bev_ros.mapping.build import build_map
    from rail_bev_ros.mapping.export.summary import headline
    from rail_bev_ros.mapping.settings import MapSettings, SegmentSettings

    segment = SegmentSettings(**given(model=model, device=device, ray=ray, tile_points=tile_points))
    clearance = given(profile=profile, margin_m=margin)
    bag = given(topic=topic, odometry_topic=odometry_topic, fixed_frame=fixed_frame, lidar_pose=lidar_pose)
    options = given(gauge_m=gauge, keep_classes=keep_classes, max_range_m=max_range, deskew=deskew)
    with progress_bar() as progress:
        built = build_map(inputs, out, MapSettings(segment, **clearance, **bag, **options), progress)
    typer.echo(f"{' '.join(built.notes)}\n{headline(built.line)}\nWritten to {out / 'map.gpkg'}.")
    exit_on(built.segmented.failures)
