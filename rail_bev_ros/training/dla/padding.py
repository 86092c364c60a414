"""Batches of fixed shapes, so that a training step can be replayed from one CUDA graph.

A step of `compact` is 2,500 small kernels, and launching them takes several times as long as running them.
Each batch keeps the crops that fit and fills up with copies of its own cells.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from rail_bev_ros.dla.model.pyramid import MAX_CLOUDS, Pyramid, Stage

Batch = tuple[Pyramid, Tensor]
_CALIBRATION_BATCHES = 24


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
        own = [values[cells] for values in (stage.points, stage.cloud, stage.neighbours, stage.offsets)]
        starts = stage.starts[torch.minimum(rows[index], counts[index])]
        stages.append(Stage._make([*own, starts, stage.owner[members], stage.member_offsets[members], cells]))
    return Pyramid(sources[0], stages), labels[sources[0]]


def fixed_shapes(batches: Iterator[Batch], device: torch.device) -> Iterator[Batch]:
    """The batches, fitted to the size of the first few. The caller synchronises before it reads one."""
    capacities = capacities_for(islice(batches, _CALIBRATION_BATCHES))
    padded = filter(None, (fitted(batch, capacities) for batch in batches))
    # Building a pyramid waits for its stream, so it gets its own and overlaps the step before.
    aside = torch.cuda.Stream(device)
    torch.cuda.synchronize(device)
    while True:
        with torch.cuda.stream(aside):
            batch = next(padded)
        yield batch
