"""A train's drivers, publishing a simulated scene to a real onboard node in its own process."""

import itertools
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2, PointField
from tf2_msgs.msg import TFMessage

from rail_bev_ros.geometry.frames import transform
from rail_bev_ros.io.formats.columns import name_columns
from rail_bev_ros.io.ros import messages
from rail_bev_ros.nodes.clients.local import Listener, NodeProcess
from rail_bev_ros.nodes.onboard.outputs import TOPICS
from rail_bev_ros.onboard.results import Perception

PERSON_M = 25.0
PATIENCE_S = 60.0
LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
BEST_EFFORT = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
INPUTS = {PointCloud2: "points", Image: "image", CompressedImage: "image/compressed"}
INPUTS |= {CameraInfo: "camera_info", Odometry: "odometry"}
OK, WARN, ERROR = b"\0", b"\1", b"\2"
_names = (f"train_{number}" for number in itertools.count())


@cache
def scene():
    """A person on plain straight track: the frame, thinned so that the tests are quick."""
    from dataclasses import replace

    from rail_bev_ros.sim.capture import capture
    from rail_bev_ros.sim.rigs import osdar23_rig
    from rail_bev_ros.sim.scene import build_scene
    from rail_bev_ros.sim.spec import Placed, SceneSpec

    plain = dict.fromkeys(("switch", "platform", "tunnel", "bridge", "crossing", "trains", "weeds"), False)
    spec = SceneSpec(np.inf, 0.0, tracks=2, actors=0, placed=(Placed("person", PERSON_M),), **plain)
    frame = capture(build_scene(1, spec), osdar23_rig(np.random.default_rng(1), 0.1), image=True).frame
    return replace(frame, points=frame.points[np.random.default_rng(0).random(len(frame.points)) < 0.5])


def blocked(result):
    return result.status.state == "blocked" and abs(result.status.clear_m - PERSON_M) < 1.5


def says(words):
    """A test for an `unknown` result whose reason holds these words."""
    return lambda r: (r.status.state, r.status.clear_m) == ("unknown", 0) and words in r.status.reason


def warns(words):
    return lambda result: any(words in warning for warning in result.warnings)


class Train(Listener):
    """Publishers are made when first used; `unplug` removes them. Stamps rise by 0.1 s a frame."""

    def __init__(self, node, name):
        super().__init__(node)
        self.name, self.stamp = name, 1000.0
        self.publishers, self._rng = {}, np.random.default_rng(0)

    def output(self, name):
        return self.heard[f"/{self.name}/output/{name}"]

    def watch(self, *names):
        return [self.listen(TOPICS[name], f"/{self.name}/output/{name}") for name in names]

    def publisher(self, kind, topic=None, quality=10):
        topic = topic or f"/{self.name}/input/{INPUTS[kind]}"
        if topic not in self.publishers:
            self.publishers[topic] = self.node.create_publisher(kind, topic, quality)
        return self.publishers[topic]

    def publish(self, *sent):
        for message in sent:
            self.publisher(type(message)).publish(message)

    def unplug(self):
        while self.publishers:
            self.node.destroy_publisher(self.publishers.popitem()[1])
        self.wait(lambda: not self.node.count_publishers(f"/{self.name}/input/points"), "unplugging")

    def mount(self, frame, pose, parent="base_link"):
        link = messages.encode_header(TransformStamped(child_frame_id=frame), 0, parent)
        messages.encode_pose(link.transform, pose)
        self.publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=[link]))

    def cloud(self, points=None, frame="base_link", mount=None):
        """By default the scene with fresh noise, as a LiDAR at `mount` sees it."""
        if points is None:
            points = scene().points.copy()
            points[:50, :3] += self._rng.normal(0, 0.001, (50, 3))
        if mount is not None:
            points = np.column_stack([transform(np.linalg.inv(mount), points[:, :3]), points[:, 3]])
        cloud = messages.encode_cloud(PointCloud2(), name_columns(np.float32(points)), PointField)
        return messages.encode_header(cloud, self.stamp, frame)

    def image(self, pixels=None, offset_s=0.0):
        image = messages.encode_image(Image(), scene().image if pixels is None else pixels)
        return messages.encode_header(image, self.stamp + offset_s, "camera")

    def camera_info(self):
        return messages.encode_header(messages.encode_camera_info(CameraInfo(), scene().camera), 0, "camera")

    def with_camera(self):
        return [self.camera_info(), self.image(), self.cloud()]

    def results(self):
        return [Perception.from_json(line.data) for line in self.output("result")]

    def diagnosis(self, name):
        """The newest status of that name, with its values as a dict; None before the first."""
        statuses = (status for report in reversed(self.heard["/diagnostics"]) for status in report.status)
        status = next((status for status in statuses if status.name == f"{self.name}: {name}"), None)
        return status and (status.level, status.message, {pair.key: pair.value for pair in status.values})

    def frame(self, sent=None):
        """Publish the next frame, and give the node a while to answer it."""
        self.stamp = round(self.stamp + 0.1, 3)
        self.publish(*(sent() if sent else [self.cloud()]))
        stamp = f'"stamp": {self.stamp:.1f}'
        self.poll(lambda: any(stamp in line.data for line in self.output("result")[-3:]), 1.0)

    def drive(self, until, sent=None):
        """Publish frames until the result of one of them, or a later one, passes a test; return it."""
        self.heard.clear()
        first = self.stamp + 0.05

        def find():
            self.frame(sent)
            return next((r for r in self.results() if r.stamp > first and until(r)), None)

        return self._patiently(find)

    def expect(self, until):
        """Publish nothing until a result passes a test."""
        self.heard.clear()
        return self._patiently(lambda: next(filter(until, self.results()), None))

    def diagnosed(self, name, level, words, sent=None):
        """Wait for a diagnosis (any `level` if None), driving on if `sent` is given. Returns its values."""
        self.heard.pop("/diagnostics", None)

        def find():
            if sent:
                self.frame(sent)
            found = self.diagnosis(name)
            return found and level in (None, found[0]) and words in found[1] and found[2]

        return self._patiently(find, name)

    def _patiently(self, find, name="clearance"):
        found = self.poll(find, PATIENCE_S)
        assert found, (self.diagnosis(name), [(r.status, r.warnings) for r in self.results()[-2:]])
        return found


@contextmanager
def started_train(parameters=None, before=lambda train: None):
    """`before` runs while the node is not yet up. At the end the node must leave cleanly on Ctrl-C."""
    name = next(_names)
    node = Node(f"drivers_of_{name}")
    train = Train(node, name)
    before(train)
    # A busy test machine may take long over a frame, and the stamps do not keep time with it.
    parameters = {"node.stale_s": 20.0, "node.max_delay_s": 3600.0, **(parameters or {})}
    with NodeProcess("onboard", parameters, {"__node": name}) as process:
        train.process = process
        train.watch("result")
        train.listen(DiagnosticArray, "/diagnostics")
        train.wait(lambda: train.diagnosis("clearance") and train.output("result"), "start of the node")
        yield train
        assert process.stop() == 0 and "Traceback" not in process.log, process.log
    node.destroy_node()
