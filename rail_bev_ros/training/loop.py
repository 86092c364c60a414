"""The training loop of both networks: schedule, mixed precision, checkpoints, resume and `torchrun`."""

import atexit
import math
import os
import pickle
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, distributed, nn

from rail_bev_ros.devices import choose_device, keep_freed_memory
from rail_bev_ros.errors import InputError
from rail_bev_ros.io.atomic import atomic_file
from rail_bev_ros.training.optimisers import make_optimisers
from rail_bev_ros.training.steps import GraphedStep, Step

CHECKPOINT_VERSION = 2


class Task(Protocol):
    """What a network brings to the loop. One that sets `static_shapes` is run as a `GraphedStep` on a GPU."""

    @property
    def model(self) -> nn.Module: ...

    def batches(self, device: torch.device, seed: int) -> Iterator[Any]:
        """Batches on the device, without end. The seed differs by process and after a resume."""

    def losses(self, batch: Any, progress: float) -> dict[str, Tensor]:
        """Weighted scalar terms, which the loop sums. Runs under autocast; `progress` goes from 0 to 1."""

    def save(self, out: Path) -> None:
        """Write the model as users load it, leaving it ready to train on. Called at each checkpoint."""


@dataclass(frozen=True)
class LoopSettings:
    """Training ends after `steps` or `minutes`, whichever comes first; the schedule fits that end.

    `frozen_norms` keeps the statistics of trained weights: those of a small batch are mostly noise.
    """

    out: Path
    steps: int | None = None
    minutes: float | None = None
    learning_rate: float = 4e-3
    weight_decay: float = 0.05
    warmup: float = 0.03
    optimiser: str = "muon"
    frozen_norms: bool = False
    device: str = "auto"
    seed: int = 0
    checkpoint_every_s: float = 120.0
    report_every_s: float = 10.0

    def progress(self, step: int, elapsed_s: float) -> float:
        by_steps = step / self.steps if self.steps else 0.0
        return max(by_steps, elapsed_s / (60 * self.minutes) if self.minutes else 0.0)

    def rate(self, progress: float) -> float:
        """Linear warm-up, then a cosine to nothing."""
        ramp = min(1.0, 0.02 + progress / self.warmup) if self.warmup else 1.0
        return self.learning_rate * ramp * (1 + math.cos(math.pi * progress)) / 2


def train(task: Task, settings: LoopSettings) -> int:
    """Train, resuming from `checkpoint.pt` in the output folder if it is there. Returns the steps taken."""
    if not (settings.steps or settings.minutes):
        raise InputError("training needs an end: give --steps or --minutes")
    device, rank = _join_processes(settings.device)
    keep_freed_memory()
    torch.backends.cudnn.benchmark = True
    model = task.model.to(device).train()
    if settings.frozen_norms:
        _freeze_norms(model)
    optimisers = make_optimisers(model, settings.optimiser, settings.weight_decay)
    checkpoint = settings.out / "checkpoint.pt"
    step, elapsed_s = _resume(checkpoint, model, optimisers) if checkpoint.exists() else (0, 0.0)
    if distributed.is_initialized():
        for tensor in model.state_dict().values():
            distributed.broadcast(tensor, 0)
    seed = (settings.seed * 1024 + rank) * 10_000_019 + step
    torch.manual_seed(seed)
    batches = task.batches(device, seed)
    graphed = (
        device.type == "cuda" and getattr(task, "static_shapes", False) and not distributed.is_initialized()
    )
    stepper = (GraphedStep if graphed else Step)(model, optimisers, task.losses)
    report = _Report(settings) if rank == 0 else None
    started, saved_s = None, elapsed_s

    while (progress := _agreed(settings.progress(step, elapsed_s), device)) < 1:
        losses = stepper(next(batches), progress, settings.rate(progress))
        # The clock starts after the first step, which waits for workers and compilers.
        started = started or time.monotonic() - elapsed_s
        step, elapsed_s = step + 1, time.monotonic() - started
        if report:
            report.add(losses, step, elapsed_s)
            if elapsed_s - saved_s > settings.checkpoint_every_s or settings.progress(step, elapsed_s) >= 1:
                task.save(settings.out)
                _write_checkpoint(checkpoint, model, optimisers, step, elapsed_s)
                saved_s = elapsed_s

    if report:
        report.curves.close()
    return step


def _freeze_norms(model: nn.Module) -> None:
    """A layer with buffers of its own and no parts is a norm."""
    for module in model.modules():
        if list(module.buffers()) and not list(module.children()):
            module.eval()


def _join_processes(device_name: str) -> tuple[torch.device, int]:
    device = choose_device(device_name)
    if "WORLD_SIZE" not in os.environ:
        return device, 0
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    return device, distributed.get_rank()


def _agreed(progress: float, device: torch.device) -> float:
    """The first process's progress: clocks differ, and all must stop on the same step."""
    if not distributed.is_initialized():
        return progress
    shared = torch.tensor(progress, dtype=torch.float64, device=device)
    distributed.broadcast(shared, 0)
    return shared.item()


def _write_checkpoint(
    path: Path, model: nn.Module, optimisers: list[torch.optim.Optimizer], step: int, elapsed_s: float
) -> None:
    state = {
        "version": CHECKPOINT_VERSION,
        "model": model.state_dict(),
        "optimisers": [optimiser.state_dict() for optimiser in optimisers],
        "step": step,
        "elapsed_s": elapsed_s,
    }
    with atomic_file(path) as staged:
        torch.save(state, staged)


def _resume(path: Path, model: nn.Module, optimisers: list[torch.optim.Optimizer]) -> tuple[int, float]:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        if state["version"] > CHECKPOINT_VERSION:
            raise InputError(f"{path}: checkpoint format {state['version']} is newer than this release")
        _migrate(state, model, optimisers)
        model.load_state_dict(state["model"])
        for optimiser, saved in zip(optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
    except (RuntimeError, KeyError, ValueError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"{path}: damaged, or from another network or stage; use a new --out") from error
    return state["step"], state["elapsed_s"]


def _migrate(state: dict[str, Any], model: nn.Module, optimisers: list[torch.optim.Optimizer]) -> None:
    """Bring a checkpoint to today's format. Nothing else knows the older ones."""
    if state["version"] == 1:  # It lacks Rail-BEV's silhouette head, whose weights come last in every group.
        state["model"] = model.state_dict() | state["model"]
        for optimiser, saved in zip(optimisers, state["optimisers"], strict=True):
            for group, old in zip(optimiser.param_groups, saved["param_groups"], strict=True):
                old["params"] += [id(weight) for weight in group["params"][len(old["params"]) :]]


class _Report:
    """Mean losses since the last report, as a printed line and as TensorBoard curves."""

    def __init__(self, settings: LoopSettings) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.settings = settings
        self.curves = SummaryWriter(str(settings.out))
        self.pending: list[dict[str, Tensor]] = []
        self.last_s = 0.0

    def add(self, losses: dict[str, Tensor], step: int, elapsed_s: float) -> None:
        self.pending.append({name: loss.detach() for name, loss in losses.items()})
        progress = self.settings.progress(step, elapsed_s)
        if elapsed_s - self.last_s < self.settings.report_every_s and progress < 1:
            return
        line = f"{min(progress, 1):4.0%} step {step} {elapsed_s:.0f} s"
        for name in losses:
            mean = torch.stack([past[name] for past in self.pending if name in past]).nanmean().item()
            self.curves.add_scalar(f"loss/{name}", mean, step)
            line += f"  {name} {mean:.3f}"
        print(line, flush=True)
        self.pending, self.last_s = [], elapsed_s
