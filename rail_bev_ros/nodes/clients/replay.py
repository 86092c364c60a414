"""Publishing a bag over ROS 2, for machines without `ros2 bag`."""

import importlib
import time
from collections.abc import Iterator

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.ros.bags import CLOUD, Bag, Record

LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
ACKNOWLEDGED_WITHIN = Duration(seconds=5)


class Player:
    """Every topic is offered reliably, which suits any subscriber. The bytes go out as they were recorded.

    `skipped` names the topics whose message type is not installed.
    """

    def __init__(self, node: Node, bag: Bag) -> None:
        self._bag = bag
        self.publishers: dict[str, Publisher] = {}
        self.skipped: list[str] = []
        for topic in (topic for topic in bag.topics.values() if topic.count):
            module, _, name = topic.type.replace("/", ".").rpartition(".")
            try:
                kind = getattr(importlib.import_module(module), name) if module.endswith(".msg") else None
            except (ImportError, AttributeError):
                kind = None
            if kind is None:
                self.skipped.append(f"{topic.name} ({topic.type})")
            else:
                quality = LATCHED if topic.latched else 10
                self.publishers[topic.name] = node.create_publisher(kind, topic.name, quality)
        if not self.publishers:
            cause = (
                f"the types of {', '.join(self.skipped)} are not installed" if self.skipped else "it is empty"
            )
            raise InputError(f"{bag.path}: nothing to publish: {cause}")

    @property
    def heard(self) -> bool:
        """Whether anything subscribes to a cloud topic, or to any topic if the bag has no cloud."""
        topics = self._bag.topics_of(CLOUD) or self.publishers
        return any(self.publishers[topic].get_subscription_count() for topic in topics)

    def records(self) -> Iterator[Record]:
        """The messages to `publish`. The mounts go out at once, wherever in the bag they lie."""
        mounts = [topic for topic in self.publishers if topic.endswith("tf_static")]
        for record in self._bag.records(mounts) if mounts else ():
            self.publish(record)
        self.flush()
        yield from self._bag.records(self.publishers.keys() - mounts)

    def publish(self, record: Record) -> None:
        self.publishers[record.topic].publish(bytes(record.data))

    def play(self, rate: float = 1.0) -> Iterator[Record]:
        """Publish at `rate` times the recorded pace, yielding each message once it has gone."""
        start: float | None = None
        for record in self.records():
            due = record.time_ns * 1e-9 / rate
            start = time.monotonic() - due if start is None else start
            time.sleep(max(start + due - time.monotonic(), 0))
            self.publish(record)
            yield record
        self.flush()

    def flush(self) -> None:
        """Wait for reliable subscribers, which lose what is still on its way when its publisher goes."""
        for publisher in self.publishers.values():
            publisher.wait_for_all_acked(ACKNOWLEDGED_WITHIN)
