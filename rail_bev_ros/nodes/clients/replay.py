"""Publishing a bag over ROS 2, for machines without `ros2 bag`."""

import importlib
import time
from collections.abc import Callable, Iterable, Iterator

from builtin_interfaces.msg import Time
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.ros.bags import CLOUD, Bag, Record

LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
ACKNOWLEDGED_WITHIN = Duration(seconds=5)
LOOP_GAP_S = 0.1  # From the last message to the first: a LiDAR's period.
NAP_S = 0.05  # How soon a request to stop is noticed.


class Player:
    """Every topic is offered reliably, which suits any subscriber. The bytes go out as they were recorded.

    `skipped` names the topics whose message type is not installed. With `clock`, /clock follows the times of
    recording, unless the bag has its own.
    """

    def __init__(self, node: Node, bag: Bag, clock: bool = False) -> None:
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
        self._mounts = [topic for topic in self.publishers if topic.endswith("tf_static")]
        wanted = clock and "/clock" not in self.publishers
        self._clock = node.create_publisher(Clock, "/clock", 10) if wanted else None

    @property
    def heard(self) -> bool:
        """Whether anything subscribes to a cloud topic, or to any topic if the bag has no cloud."""
        topics = self._bag.topics_of(CLOUD) or self.publishers
        return any(self.publishers[topic].get_subscription_count() for topic in topics)

    def publish_mounts(self) -> None:
        """They go out first, wherever in the bag they lie, and stay for later subscribers."""
        for record in self._bag.records(self._mounts) if self._mounts else ():
            self.publish(record)
        self._flush(self._mounts)

    def records(self) -> Iterator[Record]:
        """The messages to `publish` after the mounts."""
        topics = self.publishers.keys() - self._mounts
        yield from self._bag.records(topics) if topics else ()

    def publish(self, record: Record) -> None:
        self.publishers[record.topic].publish(bytes(record.data))

    def play(self, rate: float, loop: bool, stopped: Callable[[], bool]) -> Iterator[int]:
        """Publish at `rate` times the recorded pace, yielding each message's number in the bag, from 1.

        A loop waits for no acknowledgement between laps: that takes seconds, which is silence to the node.
        """
        self.publish_mounts()
        due = time.monotonic()
        while True:
            start: float | None = None
            due += LOOP_GAP_S / rate
            for number, record in enumerate(self.records(), 1):
                if start is None:
                    self._tick(record)  # Time must have jumped back before the first message comes.
                    start = max(due, time.monotonic()) - record.time_ns * 1e-9 / rate
                due = start + record.time_ns * 1e-9 / rate
                if not pause_until(due, stopped):
                    return
                self._tick(record)
                self.publish(record)
                yield number
            if not loop:
                return self._flush(self.publishers)
            if start is None and not pause_until(due, stopped):  # The bag has only mounts.
                return

    def _tick(self, record: Record) -> None:
        if self._clock:
            sec, nanosec = divmod(record.time_ns, 10**9)
            self._clock.publish(Clock(clock=Time(sec=sec, nanosec=nanosec)))

    def _flush(self, topics: Iterable[str]) -> None:
        """Wait for reliable subscribers, which lose what is still on its way when its publisher goes."""
        for topic in topics:
            self.publishers[topic].wait_for_all_acked(ACKNOWLEDGED_WITHIN)


def pause_until(due: float, stopped: Callable[[], bool]) -> bool:
    """Sleep until `due` on the steady clock. False if asked to stop."""
    while not stopped() and (left := due - time.monotonic()) > 0:
        time.sleep(min(left, NAP_S))
    return not stopped()
