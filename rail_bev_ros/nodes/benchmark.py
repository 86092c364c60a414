"""What the node adds to a frame's time, and how many frames it delivers, over DDS."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from rail_bev_ros.benchmarks.bev.speed import speed_messages
from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY, xyz_rpy_from_pose
from rail_bev_ros.io.ros import messages
from rail_bev_ros.io.ros.transforms import TRAIN_FRAME
from rail_bev_ros.mapping.tiling.jobs import Progress
from rail_bev_ros.nodes.local import Listener, NodeProcess, client_node, keep_local
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.recordings import merge_reading
from rail_bev_ros.onboard.settings import load_settings
from rail_bev_ros.onboard.sweeps import SweepMerger
from rail_bev_ros.sim.rigs import osdar23_rig
from rail_bev_ros.sources.readings import Reading, Scan

POINTS, SCENES, WARM_UP, TIMED = 210_000, 4, 5, 200
LOAD = 0.6  # The delivery run's share of the rate that the latency allows, up to a LiDAR's 10 Hz.
RESULT, RAILS, OBSTACLES = (f"/onboard/output/{name}" for name in ("result", "rails", "obstacles"))


class _Sensors:
    """Simulated frames, as messages for the node and as readings for the pipeline alone."""

    def __init__(self, with_camera: bool) -> None:
        self.camera = osdar23_rig(np.random.default_rng(0), image_scale=1).camera
        self._scenes = []
        for seed in range(SCENES):
            cloud, image = speed_messages(seed, POINTS, 0)
            self._scenes.append(
                [
                    messages.encode_cloud(PointCloud2(), messages.decode_cloud(cloud).fields, PointField),
                    messages.encode_image(Image(), messages.decode_image(image)),
                    messages.encode_camera_info(CameraInfo(), self.camera),
                ][: 3 if with_camera else 1]
            )

    def connect(self, node: Node, listener: Listener) -> None:
        topics = zip(self._scenes[0], ("points", "image", "camera_info"), strict=False)
        self._publishers = [node.create_publisher(type(m), f"/onboard/input/{name}", 5) for m, name in topics]
        listener.connect(self._publishers)

    def prepare(self, stamp: int) -> Callable[[], None]:
        """A function that publishes a frame, cloud last. Serialising is a driver's work: done now."""
        stamped = (messages.encode_header(m, stamp, TRAIN_FRAME) for m in self._scenes[stamp % SCENES])
        ready = list(zip(self._publishers, map(serialize_message, stamped), strict=True))

        def publish() -> None:
            for publisher, data in reversed(ready):
                publisher.publish(data)

        return publish

    def reading(self, stamp: int) -> Reading:
        cloud, *rest = self._scenes[stamp % SCENES]
        image = messages.decode_image(rest[0]) if rest else None
        return Reading("cloud", stamp, [Scan(messages.decode_cloud(cloud))], image, self.camera)


def measure_node(
    frames: int, model: Path | None, device: str, camera: bool, progress: Progress
) -> dict[str, Any]:
    """Frames go to the pipeline in this process and to the node in turn, so both meet the same machine."""
    keep_local()
    sensors, chosen = _Sensors(camera), {"model": str(model or ""), "device": device}
    pipeline = Pipeline(load_settings(None, chosen))
    merger = SweepMerger(pipeline.settings)
    mount = xyz_rpy_from_pose(sensors.camera.pose @ OPTICAL_IN_BODY.T)
    with NodeProcess("onboard", {**chosen, "camera.pose": mount}) as process, client_node("bench") as node:
        listener = Listener(node, process)
        for kind, topic in ((String, RESULT), (MarkerArray, RAILS), (MarkerArray, OBSTACLES)):
            listener.listen(kind, topic)
        sensors.connect(node, listener)

        def answered(stamp: int) -> bool:
            return all(stamp in _stamps(listener.heard[topic]) for topic in (RAILS, OBSTACLES))

        seconds, count = [], WARM_UP + min(frames, TIMED)
        for stamp in range(1, count + 1):
            started = time.perf_counter()
            pipeline.process(merge_reading(sensors.reading(stamp), merger)[0]).to_json()
            alone, publish = time.perf_counter() - started, sensors.prepare(stamp)
            listener.poll(lambda: None, 0.02)  # PyTorch's idle threads spin for a while.
            started = time.perf_counter()
            publish()
            listener.wait(lambda: answered(stamp), "markers")  # noqa: B023
            seconds.append((alone, time.perf_counter() - started))
            result = listener.result_at(RESULT, stamp)
            if stamp > WARM_UP and result.camera_used != camera:
                raise InputError(f"frame {stamp} was not processed in full: {result.warnings}")
            listener.heard.clear()
            listener.poll(lambda: None, 0.02)
            progress("Timing", stamp / count)
        (alone, through), (_, slowest) = 1000 * np.percentile(seconds[WARM_UP:], [50, 99], axis=0)
        rate_hz = min(10.0, LOAD * 1000 / through)
        delivered = _deliver(sensors, listener, range(1000, 1000 + frames), rate_hz, progress)
    return {
        "pipeline_p50_ms": round(alone, 1),
        "node_p50_ms": round(through, 1),
        "node_p99_ms": round(slowest, 1),
        "ratio": round(through / alone, 3),
        "rate_hz": round(rate_hz, 1),
        "sent": frames,
        "delivered": delivered,
    }


def _deliver(sensors: _Sensors, listener: Listener, stamps: range, rate_hz: float, progress: Progress) -> int:
    """How many of these frames come back as markers, sent at a steady rate without waiting for answers."""
    started, answered = time.monotonic(), set()
    for index, stamp in enumerate(stamps, 1):
        publish = sensors.prepare(stamp)
        listener.poll(lambda: None, started + index / rate_hz - time.monotonic())
        publish()
        answered |= _stamps(listener.heard[RAILS])
        listener.heard.clear()
        progress("Counting deliveries", index / len(stamps))
    listener.poll(lambda: None, 2.0)
    return len((answered | _stamps(listener.heard[RAILS])).intersection(stamps))


def _stamps(arrays: list[MarkerArray]) -> set[float]:
    return {messages.stamp_of(array.markers[0]) for array in arrays}
