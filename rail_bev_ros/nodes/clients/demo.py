"""The demo: a simulated train whose brakes obey the onboard node, filmed from what the node publishes."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.io.images import compress_pixels
from rail_bev_ros.io.outputs import DEMO, replacing
from rail_bev_ros.mapping.tiling.jobs import Progress
from rail_bev_ros.nodes.clients.local import LOCKSTEP, Listener, NodeProcess, client_node, keep_local
from rail_bev_ros.nodes.clients.lockstep import Lockstep
from rail_bev_ros.onboard.results import Perception
from rail_bev_ros.onboard.settings import OnboardSettings, TrainSettings
from rail_bev_ros.sources.bags.export import export_bag
from rail_bev_ros.sources.readings import Reading
from rail_bev_ros.sources.simulated.approach import Approach
from rail_bev_ros.viz.dashboard import dashboard
from rail_bev_ros.viz.video import write_video

# A light-rail vehicle with track brakes, at half a LiDAR's usual rate: each frame takes seconds to simulate.
TRAIN = TrainSettings(reaction_s=1.0, braking_mps2=2.5)
RATE_HZ = 5.0
REACH_M = 160


class Moment(NamedTuple):
    """The truth at one frame, beside what the node made of it."""

    time_s: float
    gap_m: float
    speed_mps: float
    result: Perception


def run_demo(
    out: Path, frames: int, speed_mps: float, person_m: float, model: Path | None, progress: Progress
) -> str:
    """Write `bag`, `frames.jsonl`, `demo.mp4`, `demo.jpg` and `summary.txt`, and return the summary."""
    keep_local()
    brakes = {"train.reaction_s": TRAIN.reaction_s, "train.braking_mps2": TRAIN.braking_mps2}
    moments: list[Moment] = []
    with (
        replacing(out, DEMO) as staged,
        NodeProcess("onboard", {**LOCKSTEP, **brakes, "model": str(model or "")}) as process,
        client_node("demo") as node,
        write_video(staged / "demo.mp4", RATE_HZ) as add_picture,
    ):
        progress("Starting the node", 0)
        approach = Approach(speed_mps, person_m, TRAIN.reaction_s, TRAIN.braking_mps2)
        onboard = Lockstep(Listener(node, process))

        def drive() -> Iterator[Reading]:
            """Each frame is simulated only once the node has answered the last."""
            for index in range(frames):
                time_s = index / RATE_HZ
                yield (reading := approach.reading(time_s))
                result, points = onboard.answer(reading)
                if result.status.level == "brake":
                    approach.brake(time_s)
                moments.append(moment := Moment(time_s, *approach.truth(time_s), result))
                frame = Frame(result.stamp, points, reading.image, reading.camera)
                add_picture(picture := dashboard(frame, result, OnboardSettings(train=TRAIN), REACH_M))
                if moment.speed_mps >= speed_mps / 2:  # The last to be written shows the train braking.
                    compress_pixels(picture).tofile(staged / "demo.jpg")
                progress("Driving", max((index + 1) / frames, 1 - moment.gap_m / person_m))
                if moment.speed_mps <= 0 or moment.gap_m <= 0:
                    return

        export_bag(drive(), staged / "bag")
        (staged / "frames.jsonl").write_text("".join(f"{each.result.to_json()}\n" for each in moments))
        summary = f"{_summary(moments, approach.spec.brakes_at_s)}\nVideo: {out / 'demo.mp4'}"
        (staged / "summary.txt").write_text(f"{summary}\n")
    return summary


def _summary(moments: list[Moment], brakes_at_s: float) -> str:
    first, last = moments[0], moments[-1]
    states = Counter(each.result.status.state for each in moments)
    with_camera = sum(each.result.camera_used for each in moments)
    lines = [
        f"Simulated: a train at {3.6 * first.speed_mps:.0f} km/h nears a person {first.gap_m:.0f} m ahead. "
        f"Its brakes act {TRAIN.reaction_s:g} s after the node says brake, at {TRAIN.braking_mps2:g} m/s2.",
        f"The node answered {len(moments)} frames over ROS 2, {with_camera} with the camera: "
        f"{', '.join(f'{count} {state}' for state, count in states.most_common())}.",
    ]
    before = None
    for time_s, gap_m, speed_mps, result in moments:
        status = result.status
        if (status.level, status.state) != before:
            lines.append(
                f"{time_s:5.1f} s, {3.6 * speed_mps:2.0f} km/h, person at {gap_m:5.1f} m: "
                f"level {status.level}, {status.state} ({status.reason})."
            )
        before = (status.level, status.state)
    lines.append(
        f"The brakes act from {brakes_at_s:.1f} s."
        if math.isfinite(brakes_at_s)
        else "The node never said brake."
    )
    speed = f"{3.6 * last.speed_mps:.0f} km/h"
    if last.gap_m <= 0:
        ending = f"The train did not stop in time: it reached the person at {speed}."
    elif last.speed_mps > 0:
        ending = f"The frames ran out with the train at {speed}, {last.gap_m:.1f} m from the person."
    else:
        ending = f"The train stopped {last.gap_m:.1f} m short of the person, after {last.time_s:.1f} s."
    return "\n".join([*lines, ending])
