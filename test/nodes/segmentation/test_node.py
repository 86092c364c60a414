"""The segmentation node in its own process, over DDS."""

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.parameter_client import AsyncParameterClient
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger
from survey_fakes import Site, centre_line, hills, write_las
from visualization_msgs.msg import Marker, MarkerArray

from rail_bev_ros.geometry.classes import CLASS_COLOURS
from rail_bev_ros.io.clouds import read_cloud
from rail_bev_ros.io.ros.messages import decode_cloud
from rail_bev_ros.nodes.clients.local import Listener, NodeProcess
from rail_bev_ros.nodes.segmentation.node import LATCHED


class Surveyor(Listener):
    def __init__(self, node, process):
        super().__init__(node, process)
        names = ("segment", "build_map", "status", "cancel")
        self.services = {name: node.create_client(Trigger, f"/segmentation/{name}") for name in names}
        self.parameters = AsyncParameterClient(node, "/segmentation")
        self.listen(DiagnosticArray, "/diagnostics")
        self.wait(lambda: self.heard["/diagnostics"] and self.parameters.services_are_ready(), "node")
        self.wait(lambda: all(client.service_is_ready() for client in self.services.values()), "services")
        self.connect([])

    def _answer(self, future):
        self.wait(future.done, "answer", 120)
        return future.result()

    def call(self, name):
        answer = self._answer(self.services[name].call_async(Trigger.Request()))
        return answer.success, answer.message

    def set(self, **values):
        changes = [Parameter(name, value=value) for name, value in values.items()]
        return self._answer(self.parameters.set_parameters_atomically(changes)).result

    def start(self, service, source, out, **values):
        assert self.set(input=str(source), output_dir=str(out), **values).successful
        success, message = self.call(service)
        assert success, message

    def status(self, *states):
        def find():
            self.poll(lambda: None, 0.1)
            answer = self.call("status")
            return answer[1].startswith(states) and answer

        return self.wait(find, " or ".join(states))

    def ending(self):
        return self.status("done", "failed", "cancelled")

    def latched(self, kind, topic):
        subscription = self.listen(kind, topic, LATCHED)
        message = self.wait(lambda: self.heard[topic], topic).pop()
        self.node.destroy_subscription(subscription)
        return message


@pytest.fixture(scope="module")
def surveyor(ros):
    node = Node("surveyor")
    with NodeProcess("segmentation", {"device": "cpu"}) as process:
        yield Surveyor(node, process)
        assert process.stop() == 0 and "Traceback" not in process.log, process.log
    node.destroy_node()


def test_what_cannot_run_is_refused_at_once(surveyor, tmp_path):
    assert surveyor.set(input="").successful
    assert surveyor.call("segment") == (False, "set the parameter input first")
    assert surveyor.set(input=["/absent.las"], output_dir=str(tmp_path)).successful
    assert surveyor.call("build_map") == (False, "/absent.las: No such file or directory")
    assert surveyor.call("cancel") == (False, "no job to cancel")
    refusal = surveyor.set(gauge_m=1435)
    assert not refusal.successful and "1435" in refusal.reason


def test_a_failed_job_does_not_stop_the_next_whose_cloud_is_latched(surveyor, tmp_path):
    (tmp_path / "broken.las").write_bytes(b"LASF and no more")
    surveyor.start("segment", tmp_path / "broken.las", tmp_path / "out")
    success, message = surveyor.ending()
    assert not success and "broken.las" in message
    surveyor.wait(lambda: surveyor.heard["/diagnostics"][-1].status[0].level == b"\2", "error")

    xyz = hills(3000, 20) + np.array([512_000, 5_403_000, 300])
    surveyor.start("segment", write_las(tmp_path / "good.las", xyz), tmp_path / "out")
    success, message = surveyor.ending()
    assert success and "3,000 points" in message
    written = read_cloud(tmp_path / "out" / "good.las")
    shown = decode_cloud(surveyor.latched(PointCloud2, "/segmentation/map"))
    origin = np.array(message.partition("about (")[2].partition(")")[0].split(", "), float)
    assert np.abs(shown.xyz).max() < 1000
    np.testing.assert_allclose(np.sort(shown.xyz + origin, axis=0), np.sort(xyz, axis=0), atol=0.002)
    classes = shown.fields["rail_class"]
    np.testing.assert_array_equal(np.sort(classes), np.sort(written.fields["rail_class"]))
    blue_green_red = shown.fields["rgb"].copy().view(np.uint8).reshape(-1, 4)[:, :3]
    np.testing.assert_array_equal(blue_green_red[:, ::-1], CLASS_COLOURS[classes])


def test_it_answers_while_it_works_and_can_be_cancelled(surveyor, tmp_path):
    source = write_las(tmp_path / "long.las", hills(1_000_000, 3000))
    surveyor.heard.clear()
    surveyor.start("segment", source, tmp_path / "out", tile_points=20_000)
    assert surveyor.call("segment")[0]
    assert "(1 more queued)" in surveyor.status("running")[1]

    def progressing():
        reports = (
            {pair.key: pair.value for pair in r.status[0].values} for r in surveyor.heard["/diagnostics"]
        )
        return any(report["state"] == "running" and 0 < float(report["progress"]) < 1 for report in reports)

    surveyor.wait(progressing, "progress")
    assert surveyor.call("cancel")[0]
    success, message = surveyor.ending()
    assert success and message.startswith("cancelled") and "queued" not in message
    assert not (tmp_path / "out" / "long.las").exists()


def test_a_map_is_built_and_its_markers_lie_on_the_shown_cloud(surveyor, tmp_path):
    site = Site()
    site.lay(centre_line(40))
    surveyor.start("build_map", site.save(tmp_path / "line.las"), tmp_path / "out", keep_classes=True)
    success, message = surveyor.ending()
    assert success and "Tracks: 1" in message and (tmp_path / "out" / "map.gpkg").exists()
    markers = surveyor.latched(MarkerArray, "/segmentation/map_markers").markers
    assert markers[0].action == Marker.DELETEALL
    shown = decode_cloud(surveyor.latched(PointCloud2, "/segmentation/map"))
    on_rails = shown.xyz[shown.fields["rail_class"] == 3]
    rails = sorted(marker.points[1].y for marker in markers if marker.ns == "rails")
    assert rails == pytest.approx(np.percentile(on_rails[:, 1], [25, 75]), abs=0.05)
    assert surveyor.set(keep_classes=False).successful
