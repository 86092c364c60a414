"""The launch files, where `ros2 launch` exists and this package has been built with colcon and sourced."""

import signal
import subprocess
from contextlib import contextmanager

import pytest

pytest.importorskip("launch_ros")  # Not `launch`: this project's folder imports under that name.

from ament_index_python import get_packages_with_prefixes
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from std_msgs.msg import String

from rail_bev_ros.nodes.clients.local import Listener
from rail_bev_ros.onboard.results import Perception
from rail_bev_ros.sources.bags.export import export_bag
from rail_bev_ros.sources.simulated.runs import RunSettings, simulate_run

pytestmark = pytest.mark.skipif("rail_bev_ros" not in get_packages_with_prefixes(), reason="no workspace")


@contextmanager
def launched(kind, topic, *arguments):
    """Yield a function that waits for a message on the topic to pass a test."""
    listener = Listener(Node("launch_test"))
    listener.listen(kind, topic)
    command = ["ros2", "launch", "--noninteractive", "rail_bev_ros", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as launch:
        try:
            yield lambda test: listener.wait(
                lambda: launch.poll() is not None or any(map(test, listener.heard[topic])), topic
            )
            assert launch.poll() is None, launch.stdout.read()
        finally:
            launch.send_signal(signal.SIGINT)
        log = launch.communicate()[0]
    listener.node.destroy_node()
    assert "process has finished cleanly" in log and "Traceback" not in log, log


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["onboard.launch.py"], "no cloud yet on /onboard/input/points"),
        (["onboard.launch.py", "points:=/front/cloud", "device:=cpu"], "no cloud yet on /front/cloud"),
        (["segmentation.launch.py", "input:=tiles", "output_dir:=2024"], "idle"),
    ],
)
def test_a_node_starts_and_says_what_it_waits_for(ros, arguments, words):
    with launched(DiagnosticArray, "/diagnostics", *arguments) as until:
        until(lambda report: words in report.status[0].message)


def test_a_bag_is_replayed_into_the_node(ros, tmp_path):
    export_bag(simulate_run(RunSettings(frames=3, person_m=30, image_scale=0.1)), tmp_path / "bag")

    def found(line):
        result = Perception.from_json(line.data)
        return result.status.state == "blocked" and result.camera_used and result.status.stopping_m

    arguments = ("replay.launch.py", f"bag:={tmp_path / 'bag'}", "loop:=true", "rate:=0.5")
    with launched(String, "/onboard/output/result", *arguments) as until:
        until(found)
