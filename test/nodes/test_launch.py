"""The launch files, where `ros2 launch` exists and this package has been built with colcon and sourced."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

import psutil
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
LAUNCH = ["ros2", "launch", "--noninteractive", "rail_bev_ros"]
CAPTURED = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


@contextmanager
def launched(kind, topic, *arguments, crashes=0):
    """Yield a function that waits for a new message on the topic to pass a test, and the launch's process."""
    listener = Listener(Node("launch_test"))
    listener.listen(kind, topic)

    def until(test):
        listener.heard.clear()
        listener.wait(lambda: launch.poll() is not None or any(map(test, listener.heard[topic])), topic)

    with subprocess.Popen([*LAUNCH, *arguments], start_new_session=True, **CAPTURED) as launch:
        try:
            yield until, psutil.Process(launch.pid)
            assert launch.poll() is None, launch.stdout.read()
        finally:
            if launch.poll() is None:
                os.killpg(launch.pid, signal.SIGINT)  # As a terminal does. The launch then sends another.
        log = launch.communicate()[0]
    listener.node.destroy_node()
    assert "process has finished cleanly" in log and "Traceback" not in log, log
    assert log.count("[ERROR]") == crashes, log


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["onboard.launch.py"], "no cloud yet on /onboard/input/points"),
        (["onboard.launch.py", "points:=/front/cloud", "device:=cpu"], "no cloud yet on /front/cloud"),
        (["onboard.launch.py", "namespace:=cab/a"], "no cloud yet on /cab/a/onboard/input/points"),
        (["segmentation.launch.py", "input:=tiles", "output_dir:=2024"], "idle"),
    ],
)
def test_a_node_starts_and_says_what_it_waits_for(ros, arguments, words):
    with launched(DiagnosticArray, "/diagnostics", *arguments) as (until, _):
        until(lambda report: words in report.status[0].message)


def test_a_bag_is_replayed_into_the_node(ros, tmp_path):
    export_bag(simulate_run(RunSettings(frames=3, person_m=30, image_scale=0.1)), tmp_path / "bag")

    def found(line):
        result = Perception.from_json(line.data)
        return result.status.state == "blocked" and result.camera_used and result.status.stopping_m

    arguments = ("replay.launch.py", f"bag:={tmp_path / 'bag'}", "loop:=true", "rate:=0.5")
    with launched(String, "/onboard/output/result", *arguments) as (until, _):
        for _ in range(12):  # Four laps at half the pace, which would be late without /clock.
            until(found)


@pytest.mark.parametrize("node", ["onboard", "segmentation"])
def test_a_node_that_crashes_is_started_again(ros, node):
    arguments = (f"{node}.launch.py", "namespace:=rear")
    with launched(DiagnosticArray, "/diagnostics", *arguments, crashes=1) as (until, launch):
        until(lambda report: report.status[0].name.startswith(f"rear/{node}: "))
        (first,) = launch.children()
        first.kill()
        killed = time.time()
        until(lambda report: report.header.stamp.sec > killed)
        assert launch.children() != [first]


def test_a_bad_parameter_ends_the_launch(ros):
    log = subprocess.run([*LAUNCH, "onboard.launch.py", "model:=absent.pt"], timeout=120, **CAPTURED).stdout
    assert log.count("process started") == 1 and "onboard: absent.pt" in log and "Traceback" not in log, log
