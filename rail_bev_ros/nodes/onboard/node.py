"""The onboard node: callbacks keep the newest messages, and `work` turns them into results."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.io.faults import blame
from rail_bev_ros.nodes.diagnostics import CHECK_EVERY_S, Reporter
from rail_bev_ros.nodes.onboard.diagnostics import Diagnosis
from rail_bev_ros.nodes.onboard.frame_assembly import Bundle, Gatherer
from rail_bev_ros.nodes.onboard.lateness import NodeTime
from rail_bev_ros.nodes.onboard.outputs import Outputs, header_at
from rail_bev_ros.nodes.onboard.refusals import Refusals
from rail_bev_ros.nodes.onboard.sensors import Sensors
from rail_bev_ros.nodes.onboard.settings import load_node_settings
from rail_bev_ros.nodes.onboard.streams import Stream
from rail_bev_ros.nodes.onboard.subscriptions import LATCHED, Follower
from rail_bev_ros.nodes.onboard.synchroniser import Pairing
from rail_bev_ros.nodes.parameters import declare, explained_arguments, given_parameters
from rail_bev_ros.nodes.signals import exit_on_stop
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.recordings import merge_reading
from rail_bev_ros.onboard.results import Perception, unknown
from rail_bev_ros.onboard.sweeps import SweepMerger
from rail_bev_ros.parameters import parameters

IDLE_S = 0.02  # How soon a silence, or Ctrl-C, is noticed.


class OnboardNode(Node):
    def __init__(self) -> None:
        with explained_arguments():
            super().__init__("onboard", automatically_declare_parameters_from_overrides=True)
        self._settings, own = load_node_settings(given_parameters(self), self.get_fully_qualified_name())
        self._own = own.node
        declare(self, [*parameters(self._settings), *parameters(own)])

        lidars = [self._stream(topic) for topic in ("~/input/points", *self._settings.lidar.extra_topics)]
        cameras = [self._stream("~/input/image"), self._stream("~/input/image/compressed")]
        camera_info, odometry = self._stream("~/input/camera_info"), self._stream("~/input/odometry")
        self._gatherer = Gatherer(lidars, cameras, Pairing(self._own), self._own)
        self._sensors = Sensors(self._settings, self._own, camera_info, odometry)
        self._merger = SweepMerger(self._settings)
        exit_on_stop(self.destroy_node)  # Loading may take longer than `ros2 launch` waits after Ctrl-C.
        self._pipeline = Pipeline(self._settings)  # Loaded and warm before anything is subscribed to.
        self._refusals = Refusals(self._pipeline)

        self._outputs, self._reporter = Outputs(self, self._settings, self._own), Reporter(self, self._check)
        self._diagnosis = Diagnosis(
            self._gatherer, odometry, unknown(0.0, "no cloud yet", self._settings), self._own.stale_s
        )
        # Guards the streams and the gatherer, and tells `work` when they change.
        self._news = threading.Condition()
        self._working_on: Bundle | None = None
        # What the timer says while a frame hangs. It must not call the pipeline, which `work` is changing.
        self._if_hung = self._diagnosis.result.status
        self._last_unknown_at = -CHECK_EVERY_S
        self._followers = self._follow_inputs(camera_info, odometry)

    def _stream(self, topic: str) -> Stream:
        with blame(f"topic {topic!r}"):
            return Stream(self.resolve_topic_name(topic), self._own)

    def _node_time(self) -> NodeTime:
        seconds = self.get_clock().now().nanoseconds * 1e-9  # Simulated time is 0 until /clock is heard.
        return NodeTime(seconds, bool(self.get_parameter("use_sim_time").value) and seconds > 0)

    def _follow_inputs(self, camera_info: Stream, odometry: Stream) -> list[Follower]:
        """Callbacks that are ready together run in this order, so a cloud finds what came with it."""

        def follow(kind: type, stream: Stream, **options: Any) -> Follower:
            def heard(message: Any, info: dict) -> None:
                with self._news:
                    sequence = info.get("publication_sequence_number")
                    arrival = stream.add(message, time.monotonic(), sequence, self._node_time())
                    if stream is odometry:
                        self._sensors.add_odometry(arrival)
                    elif stream is not camera_info:
                        self._gatherer.add(stream, arrival)
                        self._news.notify()

            return Follower(self, kind, stream, heard, **options)

        def mounted(message: TFMessage, _: dict) -> None:
            self._sensors.add_transforms(message)

        raw, compressed = self._gatherer.cameras
        return [
            Follower(self, TFMessage, self._stream("/tf_static"), mounted, 100, standing=True, usual=LATCHED),
            follow(CameraInfo, camera_info, standing=True),
            follow(Odometry, odometry),
            follow(Image, raw, depth=2),
            follow(CompressedImage, compressed, depth=2),
            *(follow(PointCloud2, lidar) for lidar in reversed(self._gatherer.lidars)),
        ]

    def work(self, stopping: Callable[[], bool]) -> None:
        while not stopping():
            if bundle := self._next_bundle():
                self._process(bundle)

    def _next_bundle(self) -> Bundle | None:
        with self._news:
            now = time.monotonic()
            self._working_on = self._gatherer.take(now)
            if self._working_on is not None:
                lead = self._working_on.lead
                self._if_hung = self._refusals.refuse(lead.stamp, lead.at, "").status
            else:
                if reason := self._gatherer.silence(now):
                    self._say_unknown(self._refusals.refuse(self._lidar_time(now), now, reason), now)
                self._news.wait(min(IDLE_S, (self._gatherer.deadline or now + IDLE_S) - now))
            return self._working_on

    def _process(self, bundle: Bundle) -> None:
        started = time.monotonic()
        frame, result = self._perceive(bundle)
        with self._news:
            self._working_on, self._last_unknown_at, finished = None, -CHECK_EVERY_S, time.monotonic()
        timings = {"wait": 1000 * (started - bundle.lead.at), **result.timings_ms}
        if reason := self._staleness(bundle, finished):
            result = self._refusals.refuse(result.stamp, bundle.lead.at, reason, result.warnings)
        header = Header(stamp=bundle.lead.message.header.stamp, frame_id=self._own.train_frame)
        self._publish(result, header)
        now = time.monotonic()
        timings |= {"publish": 1000 * (now - finished), "latency": 1000 * (now - bundle.lead.at)}
        with self._news:
            self._diagnosis.time_frame(timings, now)
        try:
            with blame("drawing"):
                self._outputs.show(frame, result, header)
        except InputError as error:
            self.get_logger().warning(str(error), throttle_duration_sec=10)

    def _perceive(self, bundle: Bundle) -> tuple[Frame, Perception]:
        """Whatever a frame's messages hold, it ends in a result and not in an exception."""
        started, stamp, at = time.monotonic(), bundle.lead.stamp, bundle.lead.at
        try:
            with blame(bundle.lead.topic):
                frame, fault = merge_reading(self._sensors.read(bundle), self._merger)
                decode_ms = 1000 * (time.monotonic() - started)
                if fault:
                    result = self._refusals.refuse(stamp, at, fault)
                else:
                    result = self._pipeline.process(frame)
                    self._refusals.processed(result.stamp, at)
        except InputError as error:
            return Frame(stamp, np.zeros((0, 4), np.float32)), self._refusals.refuse(stamp, at, str(error))
        return frame, replace(result, timings_ms={"decode": decode_ms, **result.timings_ms})

    def _staleness(self, bundle: Bundle, now: float) -> str:
        if (age := now - bundle.lead.at) > self._own.stale_s:
            return f"the cloud is stale: it came {age:.1f} s ago, past node.stale_s"
        return ""

    def _publish(self, result: Perception, header: Header) -> None:
        self._diagnosis.result = result
        self._outputs.publish(result, header)

    def _lidar_time(self, now: float) -> float:
        last = next((lidar.latest for lidar in self._gatherer.lidars if lidar.latest), None)
        return now + last.clock_s if last else self.get_clock().now().nanoseconds * 1e-9

    def _say_unknown(self, result: Perception, now: float) -> None:
        """Withdraw the last claim at once, then repeat that now and then."""
        if now - self._last_unknown_at >= CHECK_EVERY_S:
            self._last_unknown_at = now
            self._publish(result, header_at(result.stamp, self._own.train_frame))

    def _check(self) -> None:
        with self._news:
            cameras, now = self._gatherer.cameras, time.monotonic()
            had_camera = any(camera.publishers for camera in cameras)
            for follower in self._followers:
                follower.follow()
            if not had_camera and any(camera.publishers for camera in cameras):
                self._gatherer.pairing.expect()
            # `work` cannot say so itself while the network hangs.
            if self._working_on and (reason := self._staleness(self._working_on, now)):
                self._say_unknown(
                    Perception(self._lidar_time(now), self._if_hung._replace(reason=reason)), now
                )
            findings = self._diagnosis.findings(now)
        self._reporter.publish(findings)
        for finding in findings:
            if finding.name == "clearance" or (finding.level and finding.values.get("lost")):
                self._reporter.log(finding)
