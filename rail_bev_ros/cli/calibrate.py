"""`rail-bev calibrate`."""

import shutil
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rail_bev_ros.cli import options
from rail_bev_ros.cli.terminal import counted
from rail_bev_ros.errors import InputError
from rail_bev_ros.io.atomic import atomic_file, nearest_folder
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.parameter_files import EVERY_NODE, full_name, parameter_file_text, with_numbers
from rail_bev_ros.onboard.settings import OnboardSettings, choose_node, load_settings
from rail_bev_ros.parameters import override

if TYPE_CHECKING:
    from rail_bev_ros.sources.readings import Scan, SourceOptions

POSE = "lidar.pose"
BESIDE_THE_TRACK_M = 1.7


def calibrate(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A cloud, a folder or a bag of straight track.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(help="The parameter file to write. In one that exists, only the pose changes."),
    ] = None,
    lidar_pose: options.LidarPose = None,
    topic: options.Topic = None,
    scans: Annotated[int, typer.Option(min=1, help="How many scans to use, spread over the input.")] = 12,
    config: options.Config = None,
    node: options.Node = None,
) -> None:
    """Estimate a LiDAR's mount from scans of straight track, and print it as a parameter file.

    A rough --lidar-pose is optional. Its x is kept, since straight track cannot show it.
    """
    from rail_bev_ros.geometry.frames import xyz_rpy_from_pose
    from rail_bev_ros.onboard import calibration
    from rail_bev_ros.sources.readings import SourceOptions

    existing = out if out and out.exists() and out.stat().st_size else None
    if out:
        nearest_folder(out.parent)
    if existing:
        _check_file(existing, node, topic)
    changes = {POSE: lidar_pose, "lidar.extra_topics": (), "lidar.extra_poses": ()}
    settings, choices = options.onboard_settings(config or existing, node, changes)
    chosen = _read_scans(source, settings, SourceOptions(**choices, topic=topic, use_images=False), scans)
    clouds = counted((scan.cloud.xyz for scan in chosen), len(chosen), "Calibrating")
    try:
        found = calibration.calibrate(clouds, chosen[0].mount, settings.clearance.gauge_m)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error

    pose = [round(float(value), 4) + 0.0 for value in xyz_rpy_from_pose(found.pose)]
    text = parameter_file_text({POSE: pose}, full_name(node or EVERY_NODE))
    typer.echo(
        f"# From {found.used} of {found.scans} scans; standard error {found.error_m:.3f} m, "
        f"{found.error_deg:.2f} degrees. x is not estimated.\n{text}",
        nl=False,
    )
    if out:
        with atomic_file(out.resolve()) as staged:  # A link stays a link.
            staged.write_bytes(_with_pose(existing, node, pose) if existing else text.encode())
            if existing:
                shutil.copymode(existing, staged)
    if not found.precise:
        typer.echo(
            "warning: this is less sure than 3 cm and 0.2 degrees; use more scans, on the move", err=True
        )
    if abs(pose[1]) > BESIDE_THE_TRACK_M:
        typer.echo(f"warning: the nearest track is {abs(pose[1]):.1f} m to the side of the LiDAR", err=True)


def _check_file(path: Path, node: str | None, topic: str | None) -> None:
    """Refuse, before any work, a file that is no parameter file or cannot take the pose."""
    extra_topics = load_settings(path, node=choose_node(path, node)).lidar.extra_topics
    if topic and full_name(topic) in map(full_name, extra_topics):
        raise InputError(
            f"{path}: {POSE} is the first LiDAR's, and {topic} is a further one; "
            "run without --out and copy the pose into lidar.extra_poses"
        )
    _with_pose(path, node, [0.123] * 6)


def _with_pose(path: Path, node: str | None, pose: list[float]) -> bytes:
    with blame(path):
        return with_numbers(path.read_bytes(), choose_node(path, node), POSE, pose)


def _read_scans(source: Path, settings: OnboardSettings, parts: "SourceOptions", count: int) -> list["Scan"]:
    """Scans with the mount that the settings or the bag give them, or else the identity."""
    if not settings.lidar.pose:
        with suppress(InputError):  # A fault other than a missing mount comes again below.
            return _mounted_scans(source, settings, parts, count)
        settings = override(settings, {POSE: (0,) * 6})
    return _mounted_scans(source, settings, parts, count)


def _mounted_scans(
    source: Path, settings: OnboardSettings, parts: "SourceOptions", count: int
) -> list["Scan"]:
    from rail_bev_ros.onboard.recordings import open_recordings

    recording = open_recordings(source, settings, parts)[0]
    places = islice(range(0, len(recording), max(len(recording) // count, 1)), count)
    readings = [recording[place] for place in places]
    if found := [reading.scans[0] for reading in readings if not reading.fault]:
        return found
    raise InputError(readings[0].fault if readings else f"{source}: holds no clouds")
