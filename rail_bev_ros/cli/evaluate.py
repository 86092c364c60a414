"""`rail-bev evaluate`."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rail_bev_ros.cli import options
from rail_bev_ros.cli.detect import report_notes
from rail_bev_ros.cli.options import given
from rail_bev_ros.cli.terminal import counted
from rail_bev_ros.errors import InputError
from rail_bev_ros.io.outputs import EVALUATE, SUBMISSION, claim_folder

if TYPE_CHECKING:
    from rail_bev_ros.evaluation.onboard import Evaluation
    from rail_bev_ros.onboard.settings import OnboardSettings
    from rail_bev_ros.sources.readings import SourceOptions

SIMULATED = "simulated"
BENCHMARK_FRAMES = 500


class Network(StrEnum):
    BEV = "bev"
    DLA = "dla"


def evaluate(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT",
            help="OSDaR23, a labelled bag, recorded results, labelled clouds, or the word `simulated`.",
        ),
    ],
    out: options.Out,
    network: Annotated[Network | None, typer.Option(help="Else the one that the labels are for.")] = None,
    split: Annotated[
        str | None, typer.Option(help="train, val, test, all, or OSDaR23 sequences: 1.1,3.2.")
    ] = None,
    labels: Annotated[Path | None, typer.Option(help="Ground truth kept apart from the input.")] = None,
    classes: Annotated[Path | None, typer.Option(help="YAML that maps the data's classes.")] = None,
    frames: Annotated[int | None, typer.Option(min=1, help="Score only so many frames, or surveys.")] = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Add the ablation and the robustness sweep.")
    ] = False,
    rerun: Annotated[
        bool, typer.Option("--rerun", help="Run the pipeline though the bag holds results.")
    ] = False,
    submission: Annotated[
        bool, typer.Option("--submission", help="Write WHU-Railway3D's submission.zip instead.")
    ] = False,
    image: options.Image = None,
    calibration: options.Calibration = None,
    lidar_pose: options.LidarPose = None,
    camera: options.CameraName = None,
    images: options.UseImages = True,
    topic: options.Topic = None,
    image_topic: options.ImageTopic = None,
    odometry_topic: options.OdometryTopic = None,
    model: options.Model = None,
    device: options.DeviceOverride = None,
    config: options.Config = None,
    node: options.Node = None,
) -> None:
    """Score either network on labelled data, and write metrics.json and report.html."""
    if str(source) != SIMULATED and not source.exists():
        raise InputError(f"{source}: no such file or folder")
    claim_folder(out, SUBMISSION if submission else EVALUATE)
    if (network or (Network.BEV if labels else _network_for(source))) == Network.DLA:
        if sweep:
            raise InputError(
                f"{source}: --sweep is for the onboard network, and this holds no ground truth for it"
            )
        return _evaluate_clouds(source, out, model, device or "auto", split, classes, frames, submission)
    if submission:
        raise InputError(f"{source}: --submission is for WHU-Railway3D's clouds")
    from rail_bev_ros.evaluation.reports.onboard import write_evaluation
    from rail_bev_ros.sources.readings import SourceOptions

    changes = {"lidar.pose": lidar_pose, "camera.calibration": calibration, "model": model, "device": device}
    settings, chosen = options.onboard_settings(config, node, changes)
    chosen |= given(topic=topic, image_topic=image_topic, odometry_topic=odometry_topic, camera=camera)
    parts = SourceOptions(
        **chosen, image=image, labels=labels, classes=classes, cache=True, use_images=images
    )
    notes: list[str] = []
    name, evaluation = _score(source, settings, parts, split, frames, sweep, rerun or bool(model), notes)
    metrics = write_evaluation(evaluation, name, out, notes)
    report_notes(Counter(notes).most_common())
    _print_tables(metrics)
    typer.echo(f"Wrote {out / 'metrics.json'} and {out / 'report.html'}")


def _network_for(source: Path) -> Network:
    if str(source) == SIMULATED:
        return Network.BEV
    from rail_bev_ros.io.ros.bags import is_bag
    from rail_bev_ros.sources.ground_truth import FILE_NAME
    from rail_bev_ros.sources.osdar23.sequences import find_sequences

    beside = (source if source.is_dir() else source.parent) / FILE_NAME
    onboard = source.suffix == ".jsonl" or beside.is_file() or is_bag(source) or find_sequences(source)
    return Network.BEV if onboard else Network.DLA


def _score(
    source: Path,
    settings: "OnboardSettings",
    parts: "SourceOptions",
    split: str | None,
    frames: int | None,
    sweep: bool,
    rerun: bool,
    notes: list[str],
) -> tuple[str, "Evaluation"]:
    """What was scored, in words, and how it did."""
    from itertools import islice

    from rail_bev_ros.evaluation import onboard, stored
    from rail_bev_ros.onboard.recordings import LabelledFrames

    if str(source) == SIMULATED:
        name, total = "Simulated scenes, OSDaR23 rig", frames or BENCHMARK_FRAMES
        samples = onboard.simulated_samples(total, parts.use_images)
    elif not (rerun or sweep) and stored.holds_results(source):
        return f"Results recorded in {source}", stored.evaluate_results(source, parts, settings, notes)
    else:
        data = LabelledFrames([source], settings, parts, split, default_split="test")
        notes += [f"{file}: missing" for file in data.missing]
        sequences = ", ".join(path.stem.removesuffix("_labels") for path in data.sources if path != source)
        name, total = (
            f"{source} ({sequences})" if sequences else str(source),
            min(len(data), frames or len(data)),
        )
        samples = islice(stored.stored_samples(data, notes), total)
    return name, onboard.evaluate(counted(samples, total, "Scoring"), settings, sweep)


def _print_tables(metrics: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Table

    from rail_bev_ros.evaluation.reports.onboard import class_table, error_table, headline, variant_table
    from rail_bev_ros.io.report import format_cell

    console = Console(markup=False, highlight=False, width=130)
    sweeps = [variant_table(metrics[title]) for title in ("ablation", "robustness") if title in metrics]
    for table in (class_table(metrics), error_table(metrics), *sweeps):
        shown = Table(*table.header)
        for row in table.rows:
            shown.add_row(*map(format_cell, row))
        console.print(shown)
    typer.echo(f"{metrics['source']}: {headline(metrics)}")


def _evaluate_clouds(
    source: Path,
    out: Path,
    model: Path | None,
    device: str,
    split: str | None,
    classes: Path | None,
    surveys: int | None,
    submission: bool,
) -> None:
    from rail_bev_ros.evaluation import segmentation
    from rail_bev_ros.evaluation.metrics.segmentation import summary

    if submission:
        return typer.echo(f"Wrote {segmentation.write_submission(source, out, model, device, split)}")
    if str(source) == SIMULATED:
        metrics = segmentation.evaluate_simulated(out, model, device, **given(surveys=surveys))
    else:
        metrics = segmentation.evaluate_labelled(source, out, model, device, split, classes)
    typer.echo(f"{summary(metrics)}\nWrote {out / 'metrics.json'} and {out / 'report.html'}")
