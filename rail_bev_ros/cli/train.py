"""`rail-bev train`, its `bev` command, and `rail-bev export`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from rail_bev_ros.cli.options import Device, Node, onboard_settings
from rail_bev_ros.errors import InputError
from rail_bev_ros.io import outputs
from rail_bev_ros.io.faults import writing

train = Typer(help="Train or fine-tune a network.", no_args_is_help=True)

MODEL_SUFFIXES = (".pt", ".pth", ".ts", ".torchscript")


@train.command("bev")
def train_bev(
    out: Annotated[Path, Option(help="Folder for rail_bev.pt, and each stage's curves and checkpoint.")],
    data: Annotated[list[Path] | None, Argument(help="OSDaR23 or labelled bags; else the simulator.")] = None,
    stages: Annotated[
        str | None, Option(help="Of simulation,lidar,fusion. Default: all that suit the data.")
    ] = None,
    start: Annotated[str, Option("--from", help="A model file, `shipped` or `scratch`.")] = "shipped",
    minutes: Annotated[float | None, Option(min=0, help="Time for all stages together.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Steps for all stages together.")] = None,
    split: Annotated[
        str | None, Option(help="OSDaR23: train, val, test or sequences such as 1.2,3.1.")
    ] = None,
    classes: Annotated[Path | None, Option(help="YAML that maps OSDaR23's classes onto ours.")] = None,
    config: Annotated[Path | None, Option(help="The onboard parameter file, for the bags' mounts.")] = None,
    node: Node = None,
    learning_rate: Annotated[
        float | None, Option(min=0, help="Default: 0.005 from scratch, else 0.001.")
    ] = None,
    batch_size: Annotated[int | None, Option(min=1, help="Default: 24 on a GPU, 2 on a CPU.")] = None,
    balance: Annotated[float, Option(min=0, help="Exponent of class-balanced resampling.")] = 0.5,
    simulated_share: Annotated[
        float, Option(min=0, max=1, help="Simulated frames mixed into the data.")
    ] = 0.3,
    workers: Annotated[int | None, Option(min=0, help="Processes that simulate and read frames.")] = None,
    cuda_graph: Annotated[bool, Option(help="On one GPU, replay each step from a CUDA graph.")] = False,
    device: Device = "auto",
    seed: Annotated[int, Option(min=0, max=1_000_000)] = 0,
) -> None:
    """Train or fine-tune Rail-BEV, the onboard network. Run the same command again to resume."""
    names = stages.replace(" ", "").split(",") if stages else ["lidar" if data else "simulation", "fusion"]
    outputs.claim_folder(out, outputs.TRAIN_BEV)
    for stage in names:
        outputs.claim_folder(out / stage, outputs.TRAIN_BEV_STAGE)
    from rail_bev_ros.bev.runtime.model_file import load_for_training
    from rail_bev_ros.devices import choose_device
    from rail_bev_ros.onboard.recordings import LabelledFrames
    from rail_bev_ros.sources.readings import SourceOptions
    from rail_bev_ros.training.bev.task import FEWEST_FOR_NORMS, BevData, new_network, train_in_stages
    from rail_bev_ros.training.loop import LoopSettings

    settings, chosen = onboard_settings(config, node, {})
    options = SourceOptions(**chosen, cache=True, classes=classes)
    recorded = LabelledFrames(data, settings, options, split) if data else None
    for file in recorded.missing if recorded else ():
        print(f"{file}: missing", file=sys.stderr)
    network = (
        new_network()
        if start == "scratch"
        else load_for_training(None if start == "shipped" else Path(start))
    )
    rate = learning_rate or (5e-3 if start == "scratch" else 1e-3)
    fed = BevData(
        recorded or (),
        simulated_share,
        balance=balance,
        batch_size=batch_size,
        workers=workers,
        cuda_graph=cuda_graph,
    )
    frozen = start != "scratch" and fed.frames_per_step(choose_device(device)) < FEWEST_FOR_NORMS
    loop = LoopSettings(out, steps, minutes, rate, frozen_norms=frozen, device=device, seed=seed)
    with writing(out):
        print(train_in_stages(network, names, fed, loop))


def export(
    source: Annotated[Path, Argument(help="A training folder, finished or not, or a model file.")],
    out: Annotated[Path, Option(help="The model file to write.")],
) -> None:
    """Write a run's newest weights as one file in this release's format: TorchScript for Rail-BEV."""
    if out.suffix.lower() not in MODEL_SUFFIXES:
        raise InputError(f"{out}: export cannot write this format; it writes PyTorch files, named *.pt")
    from rail_bev_ros.bev.runtime import model_file as bev
    from rail_bev_ros.dla import model_file as dla

    models = [source] if source.is_file() else [*source.glob("rail_*.pt"), *source.glob("*/rail_*.pt")]
    if not models:
        raise InputError(
            f"{source}: holds no rail_bev.pt or rail_dla.pt; training writes one at each checkpoint"
        )
    newest = max(models, key=lambda path: path.stat().st_mtime)
    if bev.is_rail_bev(newest):
        outputs.claim_file(out, outputs.BEV_MODEL)
        bev.save_model(bev.load_for_training(newest), out)
    else:
        outputs.claim_file(out, outputs.DLA_MODEL)
        dla.save_model(out, dla.load_model(newest))
    print(out)
