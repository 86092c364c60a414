"""The demo: a simulated run, replayed over ROS 2 into the onboard node, and filmed from what it publishes."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import String

from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.io.images import compress_pixels
from rail_bev_ros.io.outputs import DEMO, replacing
from rail_bev_ros.io.ros.bags import Bag
from rail_bev_ros.io.ros.messages import decode_cloud, decode_image, stamp_of
from rail_bev_ros.mapping.tiling.jobs import Progress
from rail_bev_ros.nodes.clients.local import LOCKSTEP, Listener, NodeProcess, client_node, keep_local
from rail_bev_ros.nodes.clients.replay import Player
from rail_bev_ros.onboard.results import Perception
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.sources.bags.export import CAMERA_INFO, IMAGE, ODOMETRY, POINTS, export_bag
from rail_bev_ros.sources.readings import Reading
from rail_bev_ros.sources.simulated.runs import RATE_HZ, RunSettings, simulate_run
from rail_bev_ros.viz.dashboard import dashboard
from rail_bev_ros.viz.video import write_video

SEED, SPEED_MPS, RADIUS_M, LAST_GAP_M = 3, 12.0, 900.0, 30.0
REACH_M = 160
OUTPUTS = {"result": String, "points": PointCloud2, "overlay": Image}
INPUTS = {
    "~/input/points": POINTS,
    "~/input/image": IMAGE,
    "~/input/camera_info": CAMERA_INFO,
    "~/input/odometry": ODOMETRY,
}


def run_demo(out: Path, frames: int, model: Path | None, progress: Progress) -> str:
    """Write `bag`, `frames.jsonl`, `demo.mp4`, `demo.jpg` and `summary.txt`, and return the summary."""
    run = RunSettings(frames, SEED, SPEED_MPS, LAST_GAP_M, RADIUS_M, image_scale=0.4)

    def readings() -> Iterator[Reading]:
        for index, reading in enumerate(simulate_run(run), 1):
            progress("Simulating", index / frames)
            yield reading

    keep_local()
    parameters = {**LOCKSTEP, "model": str(model or "")}
    # The node loads its network while the run is simulated.
    with replacing(out, DEMO) as staged, NodeProcess("onboard", parameters, INPUTS) as process:
        export_bag(readings(), staged / "bag")
        results: list[Perception] = []
        with write_video(staged / "demo.mp4", RATE_HZ) as add_picture:
            for result, points, view in _replay(staged / "bag", process):
                frame = Frame(result.stamp, points, speed_mps=SPEED_MPS)
                add_picture(picture := dashboard(frame, result, OnboardSettings(), REACH_M, view=view))
                if len(results) == frames - 1:
                    compress_pixels(picture).tofile(staged / "demo.jpg")
                results.append(result)
                progress("Replaying into the node", len(results) / frames)
        (staged / "frames.jsonl").write_text("".join(f"{result.to_json()}\n" for result in results))
        summary = _summary(results, out)
        (staged / "summary.txt").write_text(f"{summary}\n")
    return summary


def _replay(path: Path, process: NodeProcess) -> Iterator[tuple[Perception, np.ndarray, np.ndarray]]:
    """The node's result, cloud and overlay for each frame. The next waits, so a slow machine drops none."""
    with Bag(path) as bag, client_node("demo") as node:
        player, listener = Player(node, bag), Listener(node, process)
        topics = [f"/onboard/output/{name}" for name in OUTPUTS]
        for topic, kind in zip(topics, OUTPUTS.values(), strict=True):
            listener.listen(kind, topic)
        listener.connect([player.publishers[topic] for topic in INPUTS.values()])
        lines, clouds, overlays = (listener.heard[topic] for topic in topics)
        player.publish_mounts()
        for record in player.records():
            player.publish(record)
            if record.topic == POINTS:
                listener.wait(lambda: clouds and overlays, "overlay from the node")
                cloud, view = clouds.pop(), decode_image(overlays.pop())
                result = listener.result_at(topics[0], stamp_of(cloud))
                lines.clear()
                yield result, decode_cloud(cloud).fields.view(np.float32).reshape(-1, 4), view


def _summary(results: list[Perception], out: Path) -> str:
    states = Counter(result.status.state for result in results)
    gaps_m = LAST_GAP_M + SPEED_MPS / RATE_HZ * np.arange(len(results))[::-1]
    lines = [
        f"Simulated: a train at {3.6 * SPEED_MPS:.0f} km/h nears a person on the track, "
        f"from {gaps_m[0]:.0f} m to {gaps_m[-1]:.0f} m.",
        f"The node answered {len(results)} frames over ROS 2, {sum(r.camera_used for r in results)} with the "
        f"camera: {', '.join(f'{count} {state}' for state, count in states.most_common())}.",
    ]
    blocked = [index for index, result in enumerate(results) if result.status.state == "blocked"]
    for name, index in zip(("First", "Last"), blocked[:1] + blocked[-1:], strict=False):
        status = results[index].status
        lines.append(
            f"{name} blocked with the person at {gaps_m[index]:.1f} m: clear for {status.clear_m:.1f} m, "
            f"{status.reason}."
        )
    return "\n".join([*lines, f"Video: {out / 'demo.mp4'}"])
