"""What the onboard node adds to a frame's time, and how many frames it delivers, over DDS."""

import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from rail_bev_ros.benchmarks.bev.speed import speed_messages
from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY, xyz_rpy_from_pose
from rail_bev_ros.io.ros.messages import decode_cloud, decode_image
from rail_bev_ros.mapping.tiling.jobs import Progress
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.recordings import merge_reading
from rail_bev_ros.onboard.results import Perception
from rail_bev_ros.onboard.settings import load_settings
from rail_bev_ros.onboard.sweeps import SweepMerger
from rail_bev_ros.sim.rigs import osdar23_rig
from rail_bev_ros.sources.readings import Reading, Scan

POINTS, SCENES, WARM_UP, TIMED = 210_000, 4, 5, 200
LOAD = 0.6  # The delivery run's share of the rate that the latency allows, up to a LiDAR's 10 Hz.


class Client(Protocol):
    """The way to a running node. The command hands one in, since only `nodes` may import rclpy."""

    def prepare(self, reading: Reading) -> Callable[[], None]: ...
    def pause(self, seconds: float) -> None: ...
    def answered(self) -> set[float]: ...
    def wait_for(self, stamp: float) -> None: ...
    def result_at(self, stamp: float) -> Perception: ...


class _Sensors:
    """Simulated frames, decoded from their messages each time as the node must."""

    def __init__(self, with_camera: bool) -> None:
        self.camera = osdar23_rig(np.random.default_rng(0), image_scale=1).camera
        self._scenes = [speed_messages(seed, POINTS, 0) for seed in range(SCENES)]
        self._with_camera = with_camera

    def reading(self, stamp: int) -> Reading:
        cloud, image = self._scenes[stamp % SCENES]
        scan = Scan(replace(decode_cloud(cloud), stamp=stamp))
        return Reading(
            "cloud", stamp, [scan], decode_image(image) if self._with_camera else None, self.camera
        )


def measure_node(
    start_node: Callable[[Mapping[str, Any], bool], AbstractContextManager[Client]],
    frames: int,
    model: Path | None,
    device: str,
    camera: bool,
    progress: Progress,
) -> dict[str, Any]:
    """Frames go to the pipeline in this process and to the node in turn, so both meet the same machine.

    `start_node` takes the node's parameters, and whether it will get images.
    """
    sensors, chosen = _Sensors(camera), {"model": str(model or ""), "device": device}
    pipeline = Pipeline(load_settings(None, chosen))
    merger = SweepMerger(pipeline.settings)
    mount = xyz_rpy_from_pose(sensors.camera.pose @ OPTICAL_IN_BODY.T)
    # The stamps only count the frames, and say nothing of a delay.
    with start_node({**chosen, "camera.pose": mount, "node.max_delay_s": 3600.0}, camera) as client:
        seconds, count = [], WARM_UP + min(frames, TIMED)
        for stamp in range(1, count + 1):
            started = time.perf_counter()
            pipeline.process(merge_reading(sensors.reading(stamp), merger)[0]).to_json()
            alone, publish = time.perf_counter() - started, client.prepare(sensors.reading(stamp))
            client.pause(0.02)  # PyTorch's idle threads spin for a while.
            started = time.perf_counter()
            publish()
            client.wait_for(stamp)
            seconds.append((alone, time.perf_counter() - started))
            result = client.result_at(stamp)
            if stamp > WARM_UP and result.camera_used != camera:
                causes = "; ".join((result.status.reason, *result.warnings))
                raise InputError(f"frame {stamp} was not processed in full: {causes}")
            client.pause(0.02)
            progress("Timing", stamp / count)
        (alone, through), (_, slowest) = 1000 * np.percentile(seconds[WARM_UP:], [50, 99], axis=0)
        rate_hz = min(10.0, LOAD * 1000 / through)
        delivered = _deliver(sensors, client, range(1000, 1000 + frames), rate_hz, progress)
    return {
        "pipeline_p50_ms": round(alone, 1),
        "node_p50_ms": round(through, 1),
        "node_p99_ms": round(slowest, 1),
        "ratio": round(through / alone, 3),
        "rate_hz": round(rate_hz, 1),
        "sent": frames,
        "delivered": delivered,
    }


def _deliver(sensors: _Sensors, client: Client, stamps: range, rate_hz: float, progress: Progress) -> int:
    """How many of these frames are answered, sent at a steady rate without waiting."""
    started = time.monotonic()
    for index, stamp in enumerate(stamps, 1):
        publish = client.prepare(sensors.reading(stamp))
        client.pause(started + index / rate_hz - time.monotonic())
        publish()
        progress("Counting deliveries", index / len(stamps))
    client.pause(2.0)
    return len(client.answered().intersection(stamps))
