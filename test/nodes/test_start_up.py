"""A node that cannot start says why in one line. Ctrl-C is clean whenever it comes."""

import subprocess
import sys
import time

import pytest

pytest.importorskip("rclpy")

import psutil
from ros_train import ERROR, WARN, blocked, says, started_train
from sensor_msgs.msg import Image, PointCloud2

from rail_bev_ros.nodes.clients.local import NodeProcess


@pytest.mark.parametrize(
    ("node", "parameters", "words"),
    [
        ("onboard", {"model": "absent.pt"}, "absent.pt: no such model file"),
        ("onboard", {"model": __file__}, "damaged"),
        ("onboard", {"device": "cuda:99"}, "GPUs"),
        ("onboard", {"clearance.profile": "G7"}, "expected G2"),
        ("onboard", {"lidar.poze": [0.0] * 6}, "did you mean lidar.pose"),
        ("onboard", {"lidar.pose": [0, 0, 1.5, 0, 0, 0]}, "decimal point"),
        ("onboard", {"node.wait_s": -1}, "node.wait_s: -1 is outside"),
        ("onboard", {"lidar.extra_topics": ["no spaces"]}, "no spaces"),
        ("onboard", {"config": "absent.yaml"}, "absent.yaml: No such file"),
        ("onboard", {"camera.calibration": "absent.yaml"}, "absent.yaml: No such file"),
        ("segmentation", {"gauge_m": 1435}, "1435"),
    ],
)
def test_a_bad_start_is_one_line_and_a_failure(ros, node, parameters, words):
    with NodeProcess(node, parameters) as process:
        assert process.popen.wait(120) == 1
        (line,) = (line for line in process.log.splitlines() if "[rcl]" not in line)
    assert line.startswith(f"{node}: ") and words in line


@pytest.mark.parametrize("library", ["numpy", "libtorch"])
def test_ctrl_c_while_it_loads(ros, library):
    with NodeProcess("onboard") as process:
        while not any(library in part.path for part in psutil.Process(process.popen.pid).memory_maps()):
            time.sleep(0.02)
        assert process.stop() == 0 and not process.log


def test_a_failure_while_running_has_its_own_status(ros):
    script = (
        "from rail_bev_ros.nodes import main; from rail_bev_ros.nodes.segmentation import node; "
        "node.SegmentationNode.work = lambda *_, **__: open('/absent'); main.segmentation()"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == 70 and "FileNotFoundError" in ended.stderr


def test_clouds_that_come_long_after_their_stamps_prove_nothing(ros):
    def stamped(ago_s):
        train.stamp = round(time.time() - ago_s, 1)
        return [train.cloud()]

    with started_train({"node.max_delay_s": 20.0}) as train:
        train.drive(says("s after its stamp, past node.max_delay_s"), lambda: stamped(30))
        assert float(train.diagnosed("lidar", ERROR, "it is late", lambda: stamped(30))["delay_s"]) > 29
        train.drive(blocked, lambda: stamped(0))


def test_a_result_that_comes_too_late_is_unknown_even_while_simulated_time_stands_still(ros):
    # Waiting for a camera that sends nothing takes longer than a result may.
    with started_train({"node.stale_s": 0.2, "node.wait_s": 0.4, "use_sim_time": True}) as train:
        train.publisher(Image)
        train.diagnosed("camera", WARN, "no image yet")
        train.connect([train.publisher(PointCloud2)])
        train.publish(train.cloud())
        assert says("past node.stale_s")(train.result_at(f"/{train.name}/output/result", train.stamp))
