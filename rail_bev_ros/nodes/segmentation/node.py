"""The segmentation node: services queue jobs, and `work` runs them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker, MarkerArray

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.ros.messages import encode_cloud
from rail_bev_ros.mapping.export.preview import Preview
from rail_bev_ros.mapping.features import LineMap
from rail_bev_ros.nodes import markers
from rail_bev_ros.nodes.diagnostics import Reporter
from rail_bev_ros.nodes.findings import Finding, Level
from rail_bev_ros.nodes.parameters import declare, explained_arguments, given_parameters
from rail_bev_ros.nodes.segmentation.job_queue import JobQueue, JobState, Request
from rail_bev_ros.viz import palette

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# `rgb` is the packed float that RViz and PCL expect.
COLOURED = np.dtype(
    [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("rgb", "<f4"), ("rail_class", "u1")], align=True
)
LEVELS = {"failed": Level.ERROR, "cancelled": Level.WARN}


class SegmentationNode(Node):
    def __init__(self) -> None:
        with explained_arguments():
            super().__init__("segmentation", automatically_declare_parameters_from_overrides=True)
        declared = list(Request.from_parameters(given_parameters(self)).parameters())
        declare(self, declared, read_only=False)
        self._names = [entry.name for entry in declared]
        self.add_on_set_parameters_callback(self._check_change)

        self._cloud = self.create_publisher(PointCloud2, "~/map", LATCHED)
        self._markers = self.create_publisher(MarkerArray, "~/map_markers", LATCHED)
        self._jobs, self._reporter = JobQueue(self._show), Reporter(self, self._report)
        self._offer("segment", lambda: self._jobs.submit(self._request(), mapping=False))
        self._offer("build_map", lambda: self._jobs.submit(self._request(), mapping=True))
        self._offer("cancel", self._jobs.cancel)
        self._offer("status", self._status)
        self.get_logger().info(f"waiting for a call to {self.resolve_service_name('~/segment')} or build_map")

    def work(self, stopping: Callable[[], bool]) -> None:
        while not stopping():
            if ending := self._jobs.run_next(stopping, wait_s=0.1):
                self.get_logger().info(str(ending))
                self._reporter.publish([_finding(ending)])

    def _request(self, changes: list[Parameter] | None = None) -> Request:
        current = [*self.get_parameters(self._names), *(changes or [])]
        return Request.from_parameters({p.name: p.value for p in current if p.name in self._names})

    def _check_change(self, changes: list[Parameter]) -> SetParametersResult:
        try:
            self._request(changes)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _offer(self, name: str, answer: Callable[[], str]) -> None:
        def serve(_: Any, response: Any) -> Any:
            try:
                response.success, response.message = True, answer()
            except InputError as error:
                response.success, response.message = False, str(error)
            return response

        self.create_service(Trigger, f"~/{name}", serve)

    def _status(self) -> str:
        if (state := self._jobs.state).state == "failed":
            raise InputError(str(state))
        return str(state)

    def _report(self) -> None:
        self._reporter.publish([_finding(self._jobs.state)])

    def _show(self, preview: Preview, line: LineMap | None, frame: str) -> None:
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id=frame)
        fields = np.zeros(len(preview.xyz), COLOURED)
        fields["x"], fields["y"], fields["z"] = preview.xyz.T
        fields["rgb"] = (preview.colours @ np.array([1 << 16, 1 << 8, 1], np.uint32)).view(np.float32)
        fields["rail_class"] = preview.labels
        self._cloud.publish(encode_cloud(PointCloud2(header=header), fields, PointField))
        drawn = map_markers(line.moved(-preview.origin)) if line else ()
        self._markers.publish(markers.marker_array(drawn, header))


def _finding(state: JobState) -> Finding:
    values = {"state": state.state, "job": state.job, "progress": state.progress, "queued": state.queued}
    return Finding("job", LEVELS.get(state.state, Level.OK), str(state), values)


def map_markers(line: LineMap) -> Iterator[Marker]:
    for track in line.tracks:
        yield markers.line("tracks", markers.thinned(track.centre), palette.GAUGE, 0.05)
        for rail in (track.left, track.right):
            yield markers.line("rails", markers.thinned(rail), palette.EGO_RAIL, 0.1)
    for wire in line.wires:
        yield markers.line("wires", markers.thinned(wire.line), palette.AMBER, 0.05)
    if line.masts:
        ends = [mast.foot + np.array([0, 0, rise]) for mast in line.masts for rise in (0, mast.height_m)]
        yield markers.line("masts", np.array(ends), palette.OTHER_RAIL, 0.3, Marker.LINE_LIST)
    if line.encroachments:
        places = [markers.point(found.place) for found in line.encroachments]
        yield markers.shape("encroachments", Marker.SPHERE_LIST, palette.RED, (0.8, 0.8, 0.8), points=places)
