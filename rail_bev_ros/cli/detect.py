"""`rail-bev detect`."""

from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rail_bev_ros.cli import options
from rail_bev_ros.cli.terminal import counted
from rail_bev_ros.errors import InputError
from rail_bev_ros.io.outputs import DETECT, claim_folder, replacing
from rail_bev_ros.io.parameter_files import parameter_file_text
from rail_bev_ros.parameters import flatten

RESULTS, SETTINGS, PICTURE, VIDEO = "frames.jsonl", "settings.yaml", "detections.png", "detections.mp4"
REPORT = "report.html"
MOST_NOTES = 8


def detect(
    source: Annotated[
        Path,
        typer.Argument(metavar="INPUT", help="A cloud, a folder of clouds, an OSDaR23 sequence or a bag."),
    ],
    out: options.Out,
    image: options.Image = None,
    calibration: options.Calibration = None,
    lidar_pose: options.LidarPose = None,
    intensity_max: options.IntensityMax = None,
    camera: options.CameraName = None,
    images: options.UseImages = True,
    topic: options.Topic = None,
    image_topic: options.ImageTopic = None,
    odometry_topic: options.OdometryTopic = None,
    rate: Annotated[
        float | None,
        typer.Option(
            min=0.1, max=100, help="Take clouds with no time in their names as a sequence at this many Hz."
        ),
    ] = None,
    model: options.Model = None,
    device: options.DeviceOverride = None,
    config: options.Config = None,
    node: options.Node = None,
    render: Annotated[
        bool, typer.Option(help="Draw a picture or a video, and the report's pictures.")
    ] = True,
) -> None:
    """Find the rails, the obstacles and the clear distance in stored data."""
    claim_folder(out, DETECT)
    from rail_bev_ros.evaluation.reports.run import event_picture, write_run_report
    from rail_bev_ros.evaluation.run_log import RunLog
    from rail_bev_ros.onboard.recordings import open_recordings, perceive, result_line
    from rail_bev_ros.sources.readings import SourceOptions
    from rail_bev_ros.viz.film import write_film

    sensors = {
        "lidar.pose": lidar_pose,
        "lidar.intensity_max": intensity_max,
        "camera.calibration": calibration,
    }
    settings, chosen = options.onboard_settings(config, node, {**sensors, "model": model, "device": device})
    chosen |= options.given(
        topic=topic, image_topic=image_topic, odometry_topic=odometry_topic, camera=camera
    )
    recordings = open_recordings(
        source, settings, SourceOptions(**chosen, image=image, rate_hz=rate, use_images=images)
    )
    total = sum(map(len, recordings))
    film = PICTURE if total == 1 else VIDEO
    log = RunLog(partial(event_picture, settings) if render else None)
    faults: Counter[str] = Counter()
    warnings: Counter[str] = Counter()
    with (
        replacing(out, DETECT) as staged,
        (staged / RESULTS).open("w", encoding="utf-8") as lines,
        write_film(staged / film, settings, rate or 10.0) if render else nullcontext() as add_picture,
    ):
        for reading, frame, result in counted(perceive(recordings, settings), total, "Detecting"):
            print(result_line(reading, result), file=lines)
            log.add(reading, frame, result)
            faults.update(filter(None, [reading.fault]))
            warnings.update(result.warnings)
            if add_picture:
                add_picture(frame, result)
        if faults.total() == log.frames:
            raise InputError(next(iter(faults), f"{source}: holds no frames"))
        (staged / SETTINGS).write_text(parameter_file_text(flatten(settings)), "utf-8")
        write_run_report(staged / REPORT, source.resolve().name, log)

    report_notes([*faults.items(), *warnings.most_common()])
    status, counts = (
        result.status,
        ", ".join(f"{count:,} {state}" for state, count in log.states.most_common()),
    )
    one = f"{status.state}, clear_m {status.clear_m:.1f}: {status.reason}"
    found = f"Tracks: {len(result.tracks)}. Obstacles: {len(result.obstacles)}"
    typer.echo(f"{one}. {found}." if total == 1 else f"{log.frames:,} frames: {counts}.")
    typer.echo(f"Wrote {out / RESULTS}{f', {out / film}' if render else ''} and {out / REPORT}")


def report_notes(notes: list[tuple[str, int]]) -> None:
    """Print the first few faults that a run survived, with the number of frames that had each."""
    for note, count in notes[:MOST_NOTES]:
        typer.echo(f"warning: {note}" + (f" ({count:,} frames)" if count > 1 else ""), err=True)
    if len(notes) > MOST_NOTES:
        typer.echo(f"warning: and {len(notes) - MOST_NOTES:,} more", err=True)
