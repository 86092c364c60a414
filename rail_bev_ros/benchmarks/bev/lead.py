"""Trains Rail-BEV and CenterPoint-Pillar from scratch on the same batches, scoring both as they learn."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn

from rail_bev_ros.benchmarks.bev.centerpoint import CenterPointPillar, baseline_losses
from rail_bev_ros.bev.boxes import distinct_boxes
from rail_bev_ros.bev.losses.detection import rail_bev_losses
from rail_bev_ros.bev.losses.silhouettes import ReplayBuffer
from rail_bev_ros.bev.losses.targets import Batch
from rail_bev_ros.bev.model.network import RailBev
from rail_bev_ros.evaluation.onboard import Sample, evaluate
from rail_bev_ros.geometry.scenes import Detections, Frame
from rail_bev_ros.io.report import Chart, Section, Table, write_metrics, write_report
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.training.bev.task import BevData

_FIGURES = ("mAP", "pedestrian AP past 100 m")


class Comparison:
    """A task for the training loop. Both networks go without the camera and without refinement."""

    def __init__(self, data: BevData, samples: list[Sample]) -> None:
        self.data, self.samples, self.steps, self.memory = data, samples, 0, ReplayBuffer()
        self.ours, self.baseline = RailBev(), CenterPointPillar().to(memory_format=torch.channels_last)
        self.model = nn.ModuleDict({"Rail-BEV": self.ours, "CenterPoint-Pillar": self.baseline})
        self.curves: dict[str, dict[str, list[float]]] = {
            name: {key: [] for key in ("steps", *_FIGURES)} for name in self.model
        }

    def batches(self, device: torch.device, seed: int) -> Iterator[Batch]:
        for batch in self.data.batches(device, seed):
            self.steps += 1
            yield batch

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        theirs = {f"baseline_{name}": loss for name, loss in baseline_losses(self.baseline, batch).items()}
        return rail_bev_losses(self.ours, batch, False, self.memory) | theirs

    def save(self, out: Path) -> None:
        for name, network in self.model.items():
            metrics = evaluate(self.samples, OnboardSettings(), detector=_boxes_of(network)).metrics()
            scores = self.steps, metrics["mAP"], metrics["classes"]["pedestrian"]["AP"]["100+"]
            for values, score in zip(self.curves[name].values(), scores, strict=True):
                values.append(score or 0)
        write_metrics(out / "metrics.json", self.curves)
        charts = [
            Chart(
                figure,
                "steps",
                figure,
                {name: (curve["steps"], curve[figure]) for name, curve in self.curves.items()},
            )
            for figure in _FIGURES
        ]
        table = Table(["", "Steps", *_FIGURES], self.final())
        summary = f"{len(self.samples)} simulated frames of unseen scenes."
        write_report(
            out / "report.html",
            "Rail-BEV beside CenterPoint-Pillar",
            summary,
            [Section("Learning curves", tables=[table], charts=charts)],
        )

    def final(self) -> list[list]:
        return [[name, *(values[-1] for values in curve.values())] for name, curve in self.curves.items()]


def _boxes_of(network: nn.Module) -> Callable[[Frame], Detections]:
    network, device = deepcopy(network).eval(), next(network.parameters()).device

    @torch.no_grad()
    def detect(frame: Frame) -> Detections:
        return Detections(
            [], distinct_boxes(network(torch.from_numpy(frame.points).to(device))[0].cpu().numpy())
        )

    return detect
