"""Training RailDLA-Net on the shared loop, from scratch or from trained weights."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
import yaml
from torch import Tensor, nn

from rail_bev_ros.dla.model.losses import LossSettings, Objective
from rail_bev_ros.dla.model.network import RailDlaNet
from rail_bev_ros.dla.model.pyramid import build_pyramid
from rail_bev_ros.dla.model_file import save_model
from rail_bev_ros.dla.settings import PRESETS, NetworkSettings, PointClass
from rail_bev_ros.errors import InputError
from rail_bev_ros.io.atomic import atomic_file
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.parameter_files import read_parameter_file
from rail_bev_ros.parameters import Settings, flatten, override, setting
from rail_bev_ros.training.dla.crops import CropSettings, ScanPool, TrainingCloud
from rail_bev_ros.training.dla.padding import Batch, fixed_shapes

MODEL_FILE = "rail_dla.pt"
PAPER_EPOCHS = 100
_FIRST_SCANS = 48


class Recipe(Settings):
    """Everything that an ablation may change. The defaults are the paper's."""

    network: NetworkSettings = field(default_factory=NetworkSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    crops: CropSettings = field(default_factory=CropSettings)
    optimiser: str = setting("adamw", "adamw or muon")
    learning_rate: float = setting(4e-3, "The peak, after warm-up", 0, 1)
    warmup: float = setting(0.1, "Share of the run over which the rate rises", 0, 1)
    frozen_norms: bool = setting(False, "Keep the starting weights' batch statistics, as small batches need")
    pool_scans: int = setting(32, "Scans kept on the device to cut crops from", 1, 10_000)
    steps_per_scan: float = setting(8.0, "Steps between two scans entering the pool", 0.01, 1e6)
    cuda_graph: bool = setting(False, "On a GPU, replay steps of a fixed size, which drops a few crops")

    def steps_for(self, epochs: float, points: int) -> int:
        """In an epoch the crops add up to as many points as the data holds."""
        return math.ceil(epochs * points / (self.crops.points * self.crops.per_batch))


def recipe_for(network: NetworkSettings) -> Recipe:
    """The paper's recipe for its own networks; for `compact`, one made for short runs and mixed sensors."""
    if not network.local_shape:
        return Recipe(network)
    return Recipe(
        network,
        LossSettings(semantic=0.4, spatial=0.05, class_balance=0.25, label_smoothing=0.02, overlap=1.0),
        CropSettings(
            points=60_000,
            size_spread=0.6,
            rare_centres=0.65,
            scale=0.1,
            tilt=0.02,
            jitter_m=0.002,
            blank_intensity=0.4,
        ),
        optimiser="muon",
        warmup=0.03,
        pool_scans=512,
        steps_per_scan=1.0,
    )


def fine_tuning_recipe(network: NetworkSettings, device: torch.device) -> Recipe:
    recipe = recipe_for(network)
    # The auxiliary heads are not saved, and untrained ones would pull at trained features.
    recipe = replace(recipe, learning_rate=1e-3, loss=replace(recipe.loss, semantic=0.0, spatial=0.0))
    if device.type == "cuda":
        return recipe
    # A full batch would take a core 20 s. Small ones teach more for the time, but their statistics are noise.
    crops = replace(recipe.crops, points=15_000, per_batch=5, size_spread=0.7)
    return replace(recipe, crops=crops, frozen_norms=True, steps_per_scan=2.5)


def preset_recipe(name: str) -> Recipe:
    if name not in PRESETS:
        raise InputError(f"preset {name!r}: expected one of {', '.join(PRESETS)}")
    return recipe_for(PRESETS[name])


def customised(recipe: Recipe, config: Path | None, changes: Sequence[str]) -> Recipe:
    """Apply a YAML file, then `name=value` pairs, each value in YAML."""
    values = read_parameter_file(config) if config else {}
    for change in changes:
        name, _, text = change.partition("=")
        if not text.strip():
            raise InputError(f"--set {change}: expected name=value")
        with blame(f"--set {change}", "a YAML value"):
            values[name.strip()] = yaml.safe_load(text)
    return override(recipe, values)


class ScanSource(Protocol):
    @property
    def classes(self) -> Sequence[PointClass]: ...

    def scans(self, device: torch.device, seed: int) -> Iterator[TrainingCloud | None]:
        """Scans on the device, without end. After the first, None means that the next is not ready."""


def adopt_weights(network: RailDlaNet, trained: RailDlaNet) -> None:
    """Copy everything but the classifier, and of that the rows of classes that keep their name."""
    weights, fresh = trained.state_dict(), network.state_dict()
    known = {kind.name: index for index, kind in enumerate(trained.classes)}
    try:
        for name in ("head.classify.weight", "head.classify.bias"):
            old = weights[name].unflatten(0, (-1, len(trained.classes)))
            new = fresh[name].unflatten(0, (-1, len(network.classes))).clone()
            for index, kind in enumerate(network.classes):
                if kind.name in known:
                    new[:, index] = old[:, known[kind.name]]
            weights[name] = new.flatten(0, 1)
        # Blocks start as the identity, so a trained network may be given more of them.
        network.load_state_dict(
            {name: value for name, value in fresh.items() if ".blocks." in name} | weights
        )
    except RuntimeError as error:
        raise InputError("the network settings give another shape than the weights to start from") from error


class SegmentationTask:
    def __init__(self, recipe: Recipe, source: ScanSource, start: RailDlaNet | None = None) -> None:
        self.recipe, self.source, self.static_shapes = recipe, source, recipe.cuda_graph
        self.network = RailDlaNet(recipe.network, source.classes)
        if start is not None:
            adopt_weights(self.network, start)
        self.objective = Objective(recipe.loss, recipe.network.widths, len(source.classes))
        self.model = nn.ModuleList([self.network, self.objective])

    def batches(self, device: torch.device, seed: int) -> Iterator[Batch]:
        batches = self._batches(device, seed)
        return fixed_shapes(batches, device) if self.static_shapes and device.type == "cuda" else batches

    def _batches(self, device: torch.device, seed: int) -> Iterator[Batch]:
        recipe, scans = self.recipe, self.source.scans(device, seed)
        pool = ScanPool(recipe.crops, recipe.pool_scans, np.random.default_rng(seed))
        # A graph's shapes are chosen from the first batches, so these must come from many scans.
        first = min(recipe.pool_scans, _FIRST_SCANS if device.type == "cuda" else recipe.crops.per_batch)
        for ready in itertools.islice(filter(None, scans), first):
            pool.add(ready)
        due = float(recipe.crops.per_batch)
        while True:
            while due >= 1 and (scan := next(scans)):
                pool.add(scan)
                due -= 1
            due += 1 / recipe.steps_per_scan
            points, labels, crop = pool.batch()
            pyramid = build_pyramid(points, recipe.network, crop)
            yield pyramid, labels[pyramid.order]

    def losses(self, batch: Batch, progress: float | Tensor) -> dict[str, Tensor]:
        pyramid, labels = batch
        return self.objective(*self.network(pyramid), pyramid, labels, progress)

    def save(self, out: Path) -> None:
        save_model(out / MODEL_FILE, self.network)
        with atomic_file(out / "recipe.yaml") as staged:
            staged.write_text(yaml.safe_dump(flatten(self.recipe), sort_keys=False, default_flow_style=None))
