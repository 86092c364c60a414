"""`rail-bev calibrate`."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rail_bev_ros.cli import options
from rail_bev_ros.cli.terminal import counted
from rail_bev_ros.errors import InputError

if TYPE_CHECKING:
    from rail_bev_ros.onboard.settings import OnboardSettings
    from rail_bev_ros.sources.readings import Scan

BESIDE_THE_TRACK_M = 1.7


def calibrate(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A cloud, a folder or a bag of straight track.")
    ],
    out: Annotated[Path | None, typer.Option(help="Write the parameter file here as well.")] = None,
    lidar_pose: options.LidarPose = None,
    topic: options.Topic = None,
    scans: Annotated[int, typer.Option(min=1, help="How many scans to use, spread over the input.")] = 12,
    config: options.Config = None,
) -> None:
    """Estimate a LiDAR's mount from scans of straight track, and print it as a parameter file.

    A rough --lidar-pose is optional. Its x is kept, since straight track cannot show it.
    """
    from rail_bev_ros.geometry.frames import xyz_rpy_from_pose
    from rail_bev_ros.io.atomic import atomic_file
    from rail_bev_ros.io.parameter_files import parameter_file_text
    from rail_bev_ros.onboard import calibration
    from rail_bev_ros.onboard.settings import load_settings

    settings = load_settings(
        config, {"lidar.pose": lidar_pose, "lidar.extra_topics": (), "lidar.extra_poses": ()}
    )
    chosen = _read_scans(source, settings, topic, scans)
    clouds = counted((scan.cloud.xyz for scan in chosen), len(chosen), "Calibrating")
    try:
        found = calibration.calibrate(clouds, chosen[0].mount, settings.clearance.gauge_m)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error

    pose = xyz_rpy_from_pose(found.pose)
    text = (
        f"# From {found.used} of {found.scans} scans; standard error {found.error_m:.3f} m, "
        f"{found.error_deg:.2f} degrees. x is not estimated.\n"
    ) + parameter_file_text({"lidar.pose": [round(value, 4) + 0.0 for value in pose]})
    if out:
        with atomic_file(out) as staged:
            staged.write_text(text, "utf-8")
    typer.echo(text, nl=False)
    if not found.precise:
        typer.echo(
            "warning: this is less sure than 3 cm and 0.2 degrees; use more scans, on the move", err=True
        )
    if abs(pose[1]) > BESIDE_THE_TRACK_M:
        typer.echo(f"warning: the nearest track is {abs(pose[1]):.1f} m to the side of the LiDAR", err=True)


def _read_scans(source: Path, settings: "OnboardSettings", topic: str | None, count: int) -> list["Scan"]:
    """Scans with the mount that the settings or the bag give them, or else the identity."""
    from rail_bev_ros.onboard.recordings import open_recordings
    from rail_bev_ros.parameters import override
    from rail_bev_ros.sources.readings import SourceOptions

    recording = open_recordings(source, settings, SourceOptions(topic=topic, use_images=False))[0]
    places = islice(range(0, len(recording), max(len(recording) // count, 1)), count)
    readings = [recording[place] for place in places]
    if found := [reading.scans[0] for reading in readings if not reading.fault]:
        return found
    if not settings.lidar.pose:
        return _read_scans(source, override(settings, {"lidar.pose": (0,) * 6}), topic, count)
    raise InputError(readings[0].fault if readings else f"{source}: holds no clouds")
