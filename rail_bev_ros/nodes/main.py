"""The nodes' executables. The exit status tells a supervisor whether starting again can help.

0: asked to stop. 1: could not start, as with a bad parameter. 70: failed while running.
"""

import importlib
import os
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import Any

from rail_bev_ros.errors import InputError
from rail_bev_ros.nodes.signals import exit_on_stop, stop_flag


def onboard() -> None:
    _run("onboard", "OnboardNode")


def segmentation() -> None:
    _run("segmentation", "SegmentationNode")


def require_ros() -> None:
    if find_spec("rclpy") is None:
        raise InputError("this needs ROS 2, and rclpy is not here: source /opt/ros/<release>/setup.bash")


def _run(name: str, class_name: str) -> None:
    exit_on_stop()
    try:
        require_ros()
        node = _start(getattr(importlib.import_module(f"{__package__}.{name}.node"), class_name))
    except (InputError, OSError) as error:
        sys.exit(f"{name}: {error}")
    try:
        _serve(node)
    except Exception:
        traceback.print_exc()
        sys.exit(os.EX_SOFTWARE)


def _start(node_class: type) -> Any:
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    from rail_bev_ros.nodes.parameters import explained_arguments

    with explained_arguments():
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        return node_class()
    except Exception:
        rclpy.shutdown()
        raise


def _serve(node: Any) -> None:
    """Callbacks run in the background. The work stays on this thread, where the network was warmed."""
    import rclpy
    from rclpy.executors import SingleThreadedExecutor

    with stop_flag() as stopped:
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        with ThreadPoolExecutor(1) as background:
            spinning = background.submit(executor.spin)
            try:
                node.work(stopping=lambda: stopped() or spinning.done())
            finally:
                rclpy.shutdown()
        if not stopped():
            spinning.result()
        node.destroy_node()
