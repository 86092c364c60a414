"""Rail-BEV on the training loop."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from rail_bev_ros.bev.losses.detection import rail_bev_losses
from rail_bev_ros.bev.losses.silhouettes import ReplayBuffer
from rail_bev_ros.bev.losses.targets import Batch
from rail_bev_ros.bev.model.fusion import PRETRAINED
from rail_bev_ros.bev.model.network import RailBev
from rail_bev_ros.bev.runtime.model_file import save_model
from rail_bev_ros.errors import InputError
from rail_bev_ros.training.bev.batches import pooled_batches
from rail_bev_ros.training.bev.examples import Examples, Recorded
from rail_bev_ros.training.loop import LoopSettings, train

# With fewer frames a step, batch statistics are too noisy to replace those of trained weights.
FEWEST_FOR_NORMS = 8
_MODEL_FILE = "rail_bev.pt"
_STAGE_SHARES = {"simulation": 2, "lidar": 2, "fusion": 1}
_SIMULATED_IMAGE, _RECORDED_IMAGE = (448, 256), (1232, 800)


@dataclass(frozen=True)
class BevData:
    """What one stage learns from: `recorded` frames with a share of simulated ones, or simulation alone.

    `balance` is the exponent of class-balanced resampling. Sizes left as None suit the device.
    """

    recorded: Recorded = ()
    simulated_share: float = 0.3
    camera: bool = False
    balance: float = 0.5
    batch_size: int | None = None
    workers: int | None = None
    cuda_graph: bool = False

    def frames_per_step(self, device: torch.device) -> int:
        return self.batch_size or (24 if device.type == "cuda" else 2)

    def batches(self, device: torch.device, seed: int) -> Iterator[Batch]:
        on_gpu = device.type == "cuda"
        image_size = (_RECORDED_IMAGE if self.recorded else _SIMULATED_IMAGE) if self.camera else None
        cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = max(1, cores - 2) if self.workers is None else self.workers
        examples = Examples(self.recorded, self.simulated_share, image_size, seed)
        loader = DataLoader(
            examples, batch_size=None, num_workers=workers, pin_memory=on_gpu, in_order=not workers
        )
        capacity = (512 if self.recorded else 4096) if on_gpu else 256
        return pooled_batches(loader, device, self.frames_per_step(device), capacity, self.balance)


@dataclass(frozen=True)
class BevTask:
    network: RailBev
    data: BevData
    memory: ReplayBuffer = field(default_factory=ReplayBuffer)

    @property
    def model(self) -> nn.Module:
        return self.network

    @property
    def static_shapes(self) -> bool:
        return self.data.cuda_graph

    def batches(self, device: torch.device, seed: int) -> Iterator[Batch]:
        return self.data.batches(device, seed)

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        return rail_bev_losses(self.network, batch, self.data.camera, self.memory)

    def save(self, out: Path) -> None:
        save_model(self.network, out / _MODEL_FILE)


def train_in_stages(network: RailBev, stages: Sequence[str], data: BevData, settings: LoopSettings) -> Path:
    """Run the stages in turn, each in its own folder on its share of the budget. Returns the model."""
    if not stages or list(stages) != [stage for stage in _STAGE_SHARES if stage in stages]:
        raise InputError(
            f"stages {','.join(stages)!r}: expected some of {','.join(_STAGE_SHARES)}, in that order"
        )
    if "lidar" in stages and not data.recorded:
        raise InputError("the lidar stage needs labelled data: name an OSDaR23 folder or a bag")
    for index, stage in enumerate(stages):
        share = _STAGE_SHARES[stage] / sum(_STAGE_SHARES[name] for name in stages)
        budget = replace(
            settings,
            out=settings.out / stage,
            steps=settings.steps and max(1, round(settings.steps * share)),
            minutes=settings.minutes and settings.minutes * share,
            learning_rate=settings.learning_rate / 3**index,
            seed=settings.seed * len(_STAGE_SHARES) + index,
        )
        fed = replace(data, recorded=() if stage == "simulation" else data.recorded, camera=stage == "fusion")
        print(f"Stage {stage}", flush=True)
        train(BevTask(network, fed), budget)
    if os.environ.get("RANK", "0") == "0":
        save_model(network, settings.out / _MODEL_FILE)
    return settings.out / _MODEL_FILE


def new_network() -> RailBev:
    """Random weights, but for the image features, which are downloaded."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    network = RailBev()
    pretrained = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
    features = network.fusion.features
    features.load_state_dict({name: pretrained[name] for name in features.state_dict()})
    return network
