"""RailDLA-Net's speed and memory beside the equations as printed, all from one run on a simulated survey."""

import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rail_bev_ros.benchmarks.dla import kernel_check
from rail_bev_ros.dla.inference import fused, printed
from rail_bev_ros.dla.kernels.pooling import kernels_for, pool_reference
from rail_bev_ros.dla.model.losses import LossSettings, Objective
from rail_bev_ros.dla.model.network import RailDlaNet
from rail_bev_ros.dla.model.pyramid import build_pyramid
from rail_bev_ros.dla.model_file import save_model
from rail_bev_ros.dla.segmenter import Segmenter
from rail_bev_ros.dla.settings import PRESETS, RAIL_CLASSES
from rail_bev_ros.sources.simulated.surveys import benchmark_surveys
from rail_bev_ros.sources.surveys.labelled_clouds import LabelledPoints

CROP_POINTS = 60_000
# The printed form needs tens of gigabytes for a whole crop, so its memory is measured on a part and scaled.
_PRINTED_SHARE = 8
_CPU_CELLS = 20_000
_LAZ_COPIES = {"cpu": 1, "cuda": 16}


class Row(NamedTuple):
    name: str
    value: float
    unit: str
    target: str = ""


def seconds(work: Callable[[], object], device: torch.device, repeats: int = 5, warm: bool = True) -> float:
    """The median wall time."""
    times = []
    for _ in range(repeats + warm):
        started = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - started)
    return statistics.median(times[warm:])


def kernel_rows(device: torch.device) -> Iterator[Row]:
    """The device's kernels against the reference: their errors, and their time on one block of stage 1."""
    gpu = device.type == "cuda"
    size = CROP_POINTS if gpu else 5000
    features, edges = kernel_check.random_edges(size, 24, 64, device)
    kernels = kernels_for(features)
    errors = kernel_check.pooling_errors(kernels, features, edges)
    if gpu:
        from rail_bev_ros.dla.kernels import neighbours_triton

        errors |= kernel_check.search_errors(neighbours_triton, 2000, 24, device)
    yield from (
        Row(f"error of {name}", error, "", f"under {kernel_check.TOLERANCE}")
        for name, error in errors.items()
    )
    yield Row("reference forward", 1e3 * seconds(partial(pool_reference, features, edges), device), "ms")
    features = features.bfloat16() if gpu else features
    winners = kernels.forward(features, edges)[1]
    for name, work in {
        "forward": partial(kernels.forward, features, edges),
        "backward": partial(kernels.backward, features, features, winners, edges),
        "inference": partial(kernels.accumulate, features.clone(), features, edges, edges.code[:2]),
    }.items():
        yield Row(f"kernel {name}", 1e3 * seconds(work, device), "ms")


def speed_rows(device: torch.device) -> Iterator[Row]:
    """Weights are random: the time does not depend on them."""
    gpu = device.type == "cuda"
    survey = next(benchmark_surveys(1))
    assert survey.intensity is not None
    raw = torch.from_numpy(np.column_stack([survey.xyz, survey.intensity])).to(device)
    large, compact = (RailDlaNet(PRESETS[name], RAIL_CLASSES).eval() for name in ("large", "compact"))
    cells = build_pyramid(raw, large.settings).stages[0].points
    yield Row("survey", len(raw), "points")
    yield Row("survey on the 0.08 m grid", len(cells), "grid points")

    with torch.inference_mode():
        part = cells if gpu else _crop(cells, _CPU_CELLS)
        pyramid, fast = build_pyramid(part, large.settings), fused(large, device)
        baseline = len(part) / seconds(partial(printed(large, device), pyramid), device, 1, warm=gpu)
        rate = len(part) / seconds(partial(fast, pyramid), device, 3)
        yield Row("large as printed, network alone", baseline, "grid points/s")
        yield Row("large, network alone", rate, "grid points/s")
        yield Row("large against the printed form", rate / baseline, "times", "10")
        rate = len(part) / seconds(partial(_whole, fast, raw if gpu else part), device, 3)
        yield Row("large with sampling and search", rate, "grid points/s", "4,000,000" * gpu)
        yield from _compact_rows(Segmenter(compact, str(device)), raw)

    if gpu:
        del fast, pyramid
        crop = _crop(cells, CROP_POINTS)
        yield Row("large, training on one crop", _training_gb(large, crop, True), "GB", "under 9")
        share = _training_gb(printed(large, device), _crop(cells, CROP_POINTS // _PRINTED_SHARE), False)
        yield Row("large as printed, the same (scaled from an eighth)", share * _PRINTED_SHARE, "GB")
    if find_spec("laspy") and find_spec("lazrs") and find_spec("pyproj"):
        rate = _laz_rate(survey, compact, device)
        yield Row("compact, LAZ in to LAZ out", rate, "points/s", "5,000,000" * gpu)
        ratio = rate * len(cells) / len(raw) / baseline
        yield Row("the same in grid points, against large as printed", ratio, "times", "" if gpu else "20")


def _compact_rows(segmenter: Segmenter, survey: Tensor) -> Iterator[Row]:
    """On a tile as large as `segment` cuts. Each call has a new point count, as each real tile has."""
    device, gpu, count = survey.device, survey.is_cuda, segmenter.tile_points
    copies = [survey + survey.new_tensor([100 * copy, 0, 0, 0]) for copy in range(count // len(survey) + 1)]
    tile = torch.cat(copies)
    cells = len(build_pyramid(tile[:count], segmenter.network.settings).stages[0].points)
    ends, repeats = itertools.count(count + 3000, -500), 5 if gpu else 1
    rate = cells / seconds(lambda: _whole(segmenter.network, tile[: next(ends)]), device, repeats)
    yield Row("compact with sampling and search", rate, "grid points/s", "20,000,000" * gpu)
    xyz, intensity = (values.cpu().contiguous().numpy() for values in (tile[:count, :3], tile[:count, 3]))
    rate = count / seconds(partial(segmenter, xyz, intensity), device, repeats, warm=gpu)
    yield Row("compact, NumPy in to NumPy out", rate, "points/s")


def _whole(network: RailDlaNet, points: Tensor) -> Tensor:
    return network(build_pyramid(points, network.settings))[0].argmax(1)


def _crop(cells: Tensor, count: int) -> Tensor:
    return cells[(cells - cells.median(0).values)[:, :2].norm(dim=1).topk(count, largest=False).indices]


def _training_gb(network: RailDlaNet, crop: Tensor, mixed: bool) -> float:
    """The peak of one forward and backward pass with all three losses, over what the weights take."""
    settings, device = network.settings, crop.device
    objective = Objective(LossSettings(), settings.widths, len(network.classes)).to(device)
    network.to(device).train()
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    pyramid, labels = build_pyramid(crop, settings), torch.zeros(len(crop), dtype=torch.uint8, device=device)
    with torch.autocast("cuda", torch.bfloat16, enabled=mixed):
        losses = objective(*network(pyramid), pyramid, labels, 0.0)
    torch.stack(list(losses.values())).sum().backward()
    network.zero_grad()
    return (torch.cuda.max_memory_allocated(device) - before) / 1e9


def _laz_rate(survey: LabelledPoints, network: RailDlaNet, device: torch.device) -> float:
    """Points per second through `segment`, loading the model included, on copies of the survey end to end."""
    import laspy

    from rail_bev_ros.mapping.segment import segment_files
    from rail_bev_ros.mapping.settings import SegmentSettings

    assert survey.intensity is not None
    copies, header = _LAZ_COPIES[device.type], laspy.LasHeader(version="1.4", point_format=6)
    header.scales = np.full(3, 0.001)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_model(folder / "model.pt", network)
        record = laspy.ScaleAwarePointRecord.zeros(len(survey.xyz), header=header)
        record.y, record.z, record.intensity = *survey.xyz.T[1:], (survey.intensity * 65535).astype(np.uint16)
        with laspy.open(folder / "survey.laz", "w", header=header) as writer:
            for copy in range(copies):
                record.x = survey.xyz[:, 0] + 100.0 * copy
                writer.write_points(record)
        settings, outs = SegmentSettings(folder / "model.pt", str(device)), iter("ab")
        taken = seconds(
            lambda: segment_files([folder / "survey.laz"], folder / next(outs), settings), device, 1
        )
    return copies * len(survey.xyz) / taken
