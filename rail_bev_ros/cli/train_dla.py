"""`rail-bev train dla`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rail_bev_ros.cli.options import Device
from rail_bev_ros.errors import InputError
from rail_bev_ros.io.faults import writing
from rail_bev_ros.io.outputs import TRAIN_DLA, claim_folder


def train_dla(
    out: Annotated[Path, Option(help="Folder for rail_dla.pt, curves and the checkpoint to resume from.")],
    data: Annotated[
        Path | None,
        Argument(help="Rail3D, WHU-Railway3D or a folder of labelled clouds; else the simulator."),
    ] = None,
    preset: Annotated[str | None, Option(help="compact (the default), small, middle or large.")] = None,
    start: Annotated[
        str | None, Option("--from", help="Fine-tune this model file, or `shipped`; classes may differ.")
    ] = None,
    classes: Annotated[Path | None, Option(help="Class table, if not classes.yaml in the folder.")] = None,
    split: Annotated[str | None, Option(help="train (the default), val, test or all.")] = None,
    minutes: Annotated[float | None, Option(min=0, help="End after this time.")] = None,
    steps: Annotated[int | None, Option(min=1, help="End after this many steps.")] = None,
    epochs: Annotated[
        float | None, Option(min=0, help="Passes over the files; 100 if no end is given.")
    ] = None,
    config: Annotated[Path | None, Option(help="YAML file of settings.")] = None,
    changes: Annotated[
        list[str] | None, Option("--set", help="A setting, such as network.neighbours=16; may be repeated.")
    ] = None,
    workers: Annotated[int, Option(min=1, help="Processes that simulate surveys.")] = 2,
    device: Device = "auto",
    seed: Annotated[int, Option(min=0, max=1_000_000)] = 0,
) -> None:
    """Train or fine-tune RailDLA-Net, the network that labels clouds."""
    if preset and start:
        raise InputError("--preset and --from exclude each other: a model file brings its own shape")
    if data is None and (epochs or classes or split):
        raise InputError("--epochs, --classes and --split need a folder of labelled clouds")
    claim_folder(out, TRAIN_DLA)
    from rail_bev_ros.devices import choose_device
    from rail_bev_ros.dla.model_file import load_model
    from rail_bev_ros.sources.surveys.labelled_clouds import open_labelled
    from rail_bev_ros.training.dla.scans import SimulatedScans, StoredScans
    from rail_bev_ros.training.dla.task import (
        MODEL_FILE,
        PAPER_EPOCHS,
        ScanSource,
        SegmentationTask,
        customised,
        fine_tuning_recipe,
        preset_recipe,
    )
    from rail_bev_ros.training.loop import LoopSettings, train

    chosen = choose_device(device)
    trained = load_model(None if start == "shipped" else Path(start)) if start else None
    recipe = fine_tuning_recipe(trained.settings, chosen) if trained else preset_recipe(preset or "compact")
    recipe = customised(recipe, config, changes or [])
    source: ScanSource = SimulatedScans(workers)
    if data is not None:
        labelled = open_labelled(data, classes)
        source = stored = StoredScans(labelled, labelled.files(split, "train"), recipe.network.grids_m[0])
        if epochs or not (steps or minutes):
            steps = recipe.steps_for(epochs or PAPER_EPOCHS, stored.points)
    settings = LoopSettings(
        out,
        steps,
        minutes,
        recipe.learning_rate,
        warmup=recipe.warmup,
        optimiser=recipe.optimiser,
        frozen_norms=recipe.frozen_norms,
        device=device,
        seed=seed,
    )
    with writing(out):
        taken = train(SegmentationTask(recipe, source, trained), settings)
    print(f"{out / MODEL_FILE}: {taken} steps")
