"""Times whole onboard frames, from message bytes to results, beside CenterPoint-Pillar in the same run."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.lib.recfunctions import unstructured_to_structured

from rail_bev_ros.benchmarks.bev.centerpoint import CenterPointPillar
from rail_bev_ros.benchmarks.memory import resident_bytes
from rail_bev_ros.bev.boxes import distinct_boxes
from rail_bev_ros.bev.runtime.cuda_graph import Graph
from rail_bev_ros.devices import choose_device, fast_dtype
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.io.ros.messages import decode_cloud, decode_image, encode_cloud, encode_image
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.settings import load_settings
from rail_bev_ros.onboard.sweeps import Sweep, SweepMerger
from rail_bev_ros.sim.capture import capture
from rail_bev_ros.sim.rigs import osdar23_rig
from rail_bev_ros.sim.scene import build_scene
from rail_bev_ros.sim.spec import Placed, SceneSpec

_SCENES = 4


class Timing(NamedTuple):
    name: str
    p50_ms: float
    p99_ms: float
    note: str = ""


def time_onboard(
    device_name: str, model: Path | None, points: int, people: int, frames: int, baseline_frames: int
) -> Iterator[Timing]:
    """Rail-BEV's whole pipeline, then the baseline as published, then the baseline tuned as Rail-BEV is.

    The baseline reads no image and finds no rails or clearance. Its weights are random, which costs the same.
    """
    device = choose_device(device_name)
    messages = [speed_messages(seed, points, people) for seed in range(_SCENES)]
    camera = osdar23_rig(np.random.default_rng(0), image_scale=1).camera
    pipeline = Pipeline(load_settings(None, {"model": model, "device": device_name}))
    merger, stages = SweepMerger(pipeline.settings), []

    def decoded(index: int, with_image: bool) -> Frame:
        cloud_message, image_message = messages[index % _SCENES]
        cloud = decode_cloud(cloud_message)
        sweep = Sweep(index / 10, None, cloud.xyz_view, cloud.intensity)
        return merger.merge([sweep], None, *((decode_image(image_message), camera) if with_image else ()))

    def ours(index: int) -> None:
        result = pipeline.process(decoded(index, True))
        if not result.camera_used:
            raise RuntimeError(
                f"frame {index} was not processed in full: {result.status.reason} {result.warnings}"
            )
        result.to_json()
        stages.append(result.timings_ms)

    p50, p99 = _percentiles(ours, frames)
    memory = torch.cuda.memory_reserved(device) if device.type == "cuda" else resident_bytes()
    parts = ", ".join(f"{name} {np.median([stage[name] for stage in stages]):.1f} ms" for name in stages[0])
    yield Timing("Rail-BEV, whole frame", p50, p99, f"{parts}; {memory / 1e9:.2f} GB")

    for tuned in (False, True) if baseline_frames else ():
        detect = _baseline(device, points, tuned)
        timing = _percentiles(lambda index, detect=detect: detect(decoded(index, False)), baseline_frames)  # type: ignore[misc]
        yield Timing(
            f"CenterPoint-Pillar, {'tuned' if tuned else 'eager float32'}",
            *timing,
            f"{timing[0] / p50:.1f} times ours",
        )


def speed_messages(seed: int, points: int, people: int) -> tuple[Any, Any]:
    """A PointCloud2 of exactly `points` points and a 2464 x 1600 Image."""
    rng = np.random.default_rng(seed)
    crowd = tuple(Placed("person", rng.uniform(10, 120), rng.uniform(-12, 12)) for _ in range(people))
    scene, rig = build_scene(2_000_000 + seed, SceneSpec(placed=crowd)), osdar23_rig(rng)
    denser = min(points / 150_000, 3)
    rig = replace(rig, lidars=[replace(lidar, rays=round(lidar.rays * denser)) for lidar in rig.lidars])
    frame = capture(scene, rig, image=True).frame
    assert frame.image is not None
    cloud = frame.points[np.sort(rng.choice(len(frame.points), points, replace=points > len(frame.points)))]
    cloud[:, :3] += rng.normal(0, 0.003, (points, 3))
    fields = unstructured_to_structured(cloud, names=["x", "y", "z", "intensity"])
    header = SimpleNamespace(stamp=SimpleNamespace(sec=0, nanosec=0), frame_id="base_link")
    return (
        encode_cloud(SimpleNamespace(header=header, is_bigendian=False), fields, SimpleNamespace),
        encode_image(
            SimpleNamespace(header=header, is_bigendian=False), cv2.resize(frame.image, (2464, 1600))
        ),
    )


def _baseline(device: torch.device, points: int, tuned: bool) -> Callable[[Frame], object]:
    network = CenterPointPillar().eval().requires_grad_(False).to(device)
    if tuned:
        _fold_norms(network)
        network.to(dtype=fast_dtype(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    if tuned and device.type == "cuda":
        graph = Graph(network, [torch.full((points, 4), torch.nan)], device)
        return lambda frame: distinct_boxes(graph([torch.from_numpy(frame.points)])[0])
    return lambda frame: distinct_boxes(network(torch.from_numpy(frame.points).to(device))[0].cpu().numpy())


def _fold_norms(network: torch.nn.Module) -> None:
    for block in network.modules():
        if isinstance(block, torch.nn.Sequential) and isinstance(block[0], torch.nn.Conv2d):
            block[0], block[1] = torch.nn.utils.fuse_conv_bn_eval(block[0], block[1]), torch.nn.Identity()  # type: ignore[arg-type]


def _percentiles(step: Callable[[int], object], frames: int) -> tuple[float, float]:
    warm_up, seconds = min(frames, 2), []
    for index in range(warm_up + frames):
        started = time.perf_counter()
        step(index)
        seconds.append(time.perf_counter() - started)
    p50, p99 = 1000 * np.percentile(seconds[warm_up:], [50, 99])
    return p50, p99
