"""A ROS 2 graph that stays on this machine, with a node in its own process: for demo and benchmark."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rclpy.signals import SignalHandlerOptions

from rail_bev_ros.errors import InputError
from rail_bev_ros.nodes import main
from rail_bev_ros.onboard.results import Perception
from rail_bev_ros.resources import shipped

# For a sender that waits for each answer: its pauses are no fault, and no image is left behind.
LOCKSTEP = {
    "node.frame_period_s": 60.0,
    "node.stale_s": 600.0,
    "node.max_delay_s": 3600.0,
    "node.wait_s": 5.0,
}
START_S = 300.0  # A machine's first start compiles the kernels.
# Each of these can add a network transport, or a peer on another machine.
OTHER_WAYS_OUT = (
    "ROS_LOCALHOST_ONLY",
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS2_EASY_MODE",
    "FASTDDS_ENVIRONMENT_FILE",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
)


@contextmanager
def client_node(name: str) -> Iterator[Node]:
    """A node for a command. Ctrl-C stays Python's KeyboardInterrupt."""
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = Node(name, start_parameter_services=False)
        yield node
        node.destroy_node()
    finally:
        rclpy.shutdown()


def keep_local() -> None:
    """Confine this process and its children to shared memory and a domain of their own. Call it first."""
    for name in OTHER_WAYS_OUT:
        os.environ.pop(name, None)
    profile = str(shipped("config/fastdds_local.xml"))
    # Jazzy, as in the development wheels, reads only this name. Later releases warn of it.
    if (os.environ.get("ROS_DISTRO") or "jazzy") == "jazzy":
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = profile
    os.environ.update(
        RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
        FASTDDS_DEFAULT_PROFILES_FILE=profile,
        # LOCALHOST would add UDP sockets to the profile's transports, and they bind every address.
        ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT",
        ROS_DOMAIN_ID=str(102 + os.getpid() % 110),
    )


class NodeProcess:
    """`onboard` or `segmentation`, as `ros2 run` would start it. A `with` block ends it as Ctrl-C does."""

    def __init__(
        self, name: str, parameters: Mapping[str, Any] | None = None, remaps: Mapping[str, str] | None = None
    ) -> None:
        command = [sys.executable, "-c", f"from {main.__name__} import {name}; {name}()", "--ros-args"]
        for key, value in (parameters or {}).items():
            command += ["-p", f"{key}:={json.dumps(value)}"]
        for source, target in (remaps or {}).items():
            command += ["-r", f"{source}:={target}"]
        self._log = tempfile.NamedTemporaryFile("w+")  # noqa: SIM115
        self.popen = subprocess.Popen(command, stdout=self._log, stderr=subprocess.STDOUT)

    @property
    def log(self) -> str:
        with open(self._log.name) as file:
            return file.read()

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    def __enter__(self) -> "NodeProcess":
        return self

    def stop(self) -> int:
        """Press Ctrl-C, and return the exit status."""
        self.popen.send_signal(signal.SIGINT)
        return self.popen.wait(START_S)

    def __exit__(self, *_: object) -> None:
        try:
            self.stop()
        finally:
            self.popen.kill()
            self._log.close()


class Listener:
    """Keeps what it hears by topic. It only hears while in `wait`, which fails if the node `process` dies."""

    def __init__(self, node: Node, process: NodeProcess | None = None) -> None:
        self.node, self.process = node, process
        self.heard: dict[str, list[Any]] = defaultdict(list)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)

    def listen(self, kind: type, topic: str, quality: QoSProfile | int = 100) -> Any:
        return self.node.create_subscription(kind, topic, lambda m: self.heard[topic].append(m), quality)

    def poll[Found](self, find: Callable[[], Found | None], seconds: float) -> Found | None:
        """What `find` returns once that is true, or None after so many seconds."""
        end = time.monotonic() + seconds
        while not (found := find()):
            if self.process and not self.process.running:
                raise InputError(f"the node stopped: {self.process.log.strip()[-2000:]}")
            if (left := end - time.monotonic()) <= 0:
                return None
            self._executor.spin_once(min(left, 0.05))
        return found

    def wait[Found](self, find: Callable[[], Found | None], what: str, seconds: float = START_S) -> Found:
        if (found := self.poll(find, seconds)) is None:
            raise TimeoutError(f"no {what} within {seconds:g} s")
        return found

    def connect(self, publishers: Iterable[Publisher]) -> None:
        """Wait until these are heard, and until everything listened to has a publisher that knows of it."""
        counts = [publisher.get_subscription_count for publisher in publishers]
        counts += [subscription.get_publisher_count for subscription in self.node.subscriptions]
        self.wait(lambda: all(count() for count in counts), "connection to the node")
        self.poll(lambda: None, 1.0)  # Each side discovers the other in its own time.

    def result_at(self, topic: str, stamp: float) -> Perception:
        """Wait for the onboard node's result for the cloud with this stamp."""

        def find() -> Perception | None:
            results = (Perception.from_json(line.data) for line in reversed(self.heard[topic]))
            return next((result for result in results if abs(result.stamp - stamp) < 1e-6), None)

        return self.wait(find, f"result for the cloud at {stamp}")
