"""An onboard node in its own process, fed one frame at a time: what `rail-bev bench node` times."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from rail_bev_ros.io.ros import messages
from rail_bev_ros.io.ros.transforms import TRAIN_FRAME
from rail_bev_ros.nodes.clients.local import Listener, NodeProcess, client_node, keep_local
from rail_bev_ros.onboard.results import Perception
from rail_bev_ros.sources.readings import Reading

RESULT, RAILS, OBSTACLES = (f"/onboard/output/{name}" for name in ("result", "rails", "obstacles"))
INPUTS = {PointCloud2: "points", Image: "image", CameraInfo: "camera_info"}


class Probe:
    """A frame counts as answered once its rails and its obstacles have both come back as markers."""

    def __init__(self, listener: Listener, with_camera: bool) -> None:
        self._listener = listener
        for kind, topic in ((String, RESULT), (MarkerArray, RAILS), (MarkerArray, OBSTACLES)):
            listener.listen(kind, topic)
        self._stamps: dict[str, set[float]] = {RAILS: set(), OBSTACLES: set()}
        self._publishers = {
            kind: listener.node.create_publisher(kind, f"/onboard/input/{INPUTS[kind]}", 5)
            for kind in (INPUTS if with_camera else [PointCloud2])
        }
        listener.connect(self._publishers.values())

    def prepare(self, reading: Reading) -> Callable[[], None]:
        """A function that publishes the reading, cloud last. Serialising is a driver's work: done now."""
        self._listener.heard.pop(RESULT, None)
        sent = []
        if reading.image is not None and reading.camera:
            sent.append(messages.encode_camera_info(CameraInfo(), reading.camera))
            sent.append(messages.encode_image(Image(), reading.image))
        sent.append(messages.encode_cloud(PointCloud2(), reading.scans[0].cloud.fields, PointField))
        stamped = (messages.encode_header(message, reading.stamp, TRAIN_FRAME) for message in sent)
        ready = [(self._publishers[type(message)], serialize_message(message)) for message in stamped]

        def publish() -> None:
            for publisher, data in ready:
                publisher.publish(data)

        return publish

    def pause(self, seconds: float) -> None:
        self._listener.poll(lambda: None, seconds)
        self.answered()  # Lets go of the markers heard meanwhile.

    def answered(self) -> set[float]:
        for topic, stamps in self._stamps.items():
            stamps.update(messages.stamp_of(a.markers[0]) for a in self._listener.heard.pop(topic, []))
        return self._stamps[RAILS] & self._stamps[OBSTACLES]

    def wait_for(self, stamp: float) -> None:
        self._listener.wait(lambda: stamp in self.answered(), "markers")

    def result_at(self, stamp: float) -> Perception:
        return self._listener.result_at(RESULT, stamp)


@contextmanager
def probe_node(parameters: Mapping[str, Any], with_camera: bool) -> Iterator[Probe]:
    keep_local()
    with NodeProcess("onboard", parameters) as process, client_node("bench") as node:
        yield Probe(Listener(node, process), with_camera)
