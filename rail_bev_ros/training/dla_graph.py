"""Training steps replayed from one CUDA graph.

A step of `compact` is 2,500 small kernels, and launching them takes several times as long as running them. A
graph needs fixed shapes, so each batch keeps the crops that fit and fills up with copies of its own cells.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from rail_bev_ros.dla.pyramid import MAX_CLOUDS, Pyramid, Stage

Batch = tuple[Pyramid, Tensor]
_CALIBRATION_BATCHES = 24
_WARM_UP_STEPS = 2


def capacities_for(batches: Iterator[Batch]) -> list[int]:
    """Rows for the input points and for each stage. Coarse stages are cheap, so they get more room."""
    sizes = np.array(
        [[len(labels), *(len(stage.points) for stage in pyramid.stages)] for pyramid, labels in batches]
    )
    room = np.r_[1.05, np.linspace(0.86, 1.15, sizes.shape[1] - 1)]
    return (np.ceil(sizes.mean(0) * room / 64).astype(int) * 64).tolist()


def fitted(batch: Batch, capacities: list[int]) -> Batch | None:
    """The leading crops that fit, repeated to fill the capacities; None if not even the first does.

    A copy reads its original's neighbours and nothing reads the copy, so it computes exactly the same.
    """
    pyramid, labels = batch
    clouds = [pyramid.stages[0].cloud[pyramid.stages[0].owner], *(stage.cloud for stage in pyramid.stages)]
    kept = clouds[0].new_full((1,), MAX_CLOUDS)
    for cloud, capacity in zip(clouds, capacities, strict=True):
        if len(cloud) > capacity:
            kept = torch.minimum(kept, cloud[capacity])
    if not kept.item():
        return None
    counts = [torch.searchsorted(cloud, kept) for cloud in clouds]
    rows = [torch.arange(capacity + 1, device=kept.device) for capacity in capacities]
    sources = [row[:-1] % count for row, count in zip(rows, counts, strict=True)]
    stages = []
    for index, stage in enumerate(pyramid.stages, 1):
        cells, members = sources[index], sources[index - 1]
        own = (values[cells] for values in (stage.points, stage.cloud, stage.neighbours, stage.offsets))
        starts = stage.starts[torch.minimum(rows[index], counts[index])]
        stages.append(Stage(*own, starts, stage.owner[members], stage.member_offsets[members], cells))
    return Pyramid(sources[0], stages), labels[sources[0]]


def _tensors(batch: Batch) -> list[Tensor]:
    return [batch[1], *(values for stage in batch[0].stages for values in vars(stage).values())]


class RecordedSteps:
    """Each call runs forward and backward on the next batch, and prepares the one after meanwhile."""

    def __init__(
        self, model: nn.Module, losses: Callable[[Batch, Tensor], dict[str, Tensor]], batches: Iterator[Batch]
    ) -> None:
        capacities = capacities_for(islice(batches, _CALIBRATION_BATCHES))
        self.batches = filter(None, (fitted(batch, capacities) for batch in batches))
        self.static, self.upcoming = next(self.batches), next(self.batches)
        self.device = self.static[1].device
        self.progress = torch.zeros((), device=self.device)

        def step() -> dict[str, Tensor]:
            model.zero_grad()
            with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
                terms = losses(self.static, self.progress)
            torch.stack(list(terms.values())).sum().backward()
            return {name: term.detach() for name, term in terms.items()}

        with torch.cuda.device(self.device):
            self.graph, self.aside, recording = (
                torch.cuda.CUDAGraph(),
                torch.cuda.Stream(),
                torch.cuda.Stream(),
            )
            torch.cuda.synchronize()
            with torch.cuda.stream(recording):
                for _ in range(_WARM_UP_STEPS):
                    step()
            model.zero_grad()
            with torch.cuda.graph(self.graph, stream=recording, capture_error_mode="thread_local"):
                self.terms = step()
            torch.cuda.synchronize()
        self.gradients = [(weight, weight.grad) for weight in model.parameters()]

    def __call__(self, progress: float) -> dict[str, Tensor]:
        """The losses, as leaves: the gradients are already in place."""
        main = torch.cuda.current_stream(self.device)
        main.wait_stream(self.aside)
        for target, values in zip(_tensors(self.static), _tensors(self.upcoming), strict=True):
            target.copy_(values)
        self.progress.fill_(progress)
        # The next batch may reuse this one's memory once it is copied, and need not wait for the step.
        self.aside.wait_stream(main)
        self.graph.replay()
        with torch.cuda.stream(self.aside), torch.autocast("cuda", enabled=False):
            self.upcoming = next(self.batches)
        for weight, gradient in self.gradients:
            weight.grad = gradient
        return {name: term.clone().requires_grad_() for name, term in self.terms.items()}
