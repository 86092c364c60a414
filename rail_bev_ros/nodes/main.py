"""The nodes' executables: a bad start-up is one line and a non-zero exit, and Ctrl-C is a clean one."""

import importlib
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

from rail_bev_ros.errors import InputError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def onboard() -> None:
    _run("onboard", "OnboardNode")


def segmentation() -> None:
    _run("segmentation", "SegmentationNode")


def require_ros() -> None:
    if find_spec("rclpy") is None:
        raise InputError("this needs ROS 2, and rclpy is not here: source /opt/ros/<release>/setup.bash")


def _run(name: str, class_name: str) -> None:
    # A KeyboardInterrupt inside an import surfaces as any error at all, and nothing needs cleaning up yet.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))
    try:
        require_ros()
        _serve(getattr(importlib.import_module(f"{__package__}.{name}.node"), class_name))
    except (InputError, OSError) as error:
        sys.exit(f"{name}: {error}")


def _serve(node_class: type) -> None:
    """Callbacks run in the background. The work stays on this thread, where the network was warmed."""
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    from rail_bev_ros.nodes.parameters import explained_arguments

    # A flag, not an exception: under `ros2 launch` a second Ctrl-C arrives during the clean-up.
    signals: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    with explained_arguments():
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node, executor = node_class(), SingleThreadedExecutor()
        executor.add_node(node)
        with ThreadPoolExecutor(1) as background:
            spinning = background.submit(executor.spin)
            try:
                node.work(stopping=lambda: bool(signals) or spinning.done())
            finally:
                rclpy.shutdown()
        if not signals:
            spinning.result()
        node.destroy_node()
    finally:
        rclpy.try_shutdown()
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
