"""ROS parameters, derived from the settings' own definitions."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from rail_bev_ros.errors import InputError
from rail_bev_ros.parameters import Parameter

ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


@contextmanager
def explained_arguments() -> Iterator[None]:
    """Cut rcl's account of a bad `--ros-args` down to one line with no C source paths."""
    try:
        yield
    except Exception as error:
        cause = re.sub(r",? at \S+:\d+", "", " ".join(str(error).split()))
        advice = "; write every number in a list with a decimal point" if "same type" in cause else ""
        raise InputError(f"{type(error).__name__}: {cause}{advice}") from error


def given_parameters(node: Node) -> dict[str, Any]:
    """Take back what a node with `automatically_declare_parameters_from_overrides` was started with.

    Empty text means "not given": it is what a launch file passes for an argument left alone. So does `null`,
    which `ros2 param dump` writes for an unset list and ROS reads back as text.
    """
    names = (name for name in node.get_parameters_by_prefix("") if not name.startswith(ROS_OWN))
    given = {name: node.get_parameter(name).value for name in names}
    for name in given:
        node.undeclare_parameter(name)
    return {name: value for name, value in given.items() if value not in ("", "null")}


def declare(node: Node, settings: Iterable[Parameter], read_only: bool = True) -> None:
    """Show settings as ROS parameters. They check their own types, so that 2 may stand for 2.0."""
    for name, value, field in settings:
        descriptor = ParameterDescriptor(
            description=field.description or "", read_only=read_only, dynamic_typing=True
        )
        if isinstance(value, tuple):
            value = list(value) or None  # An empty list has no type in ROS, so it shows as not set.
        shown = str(value) if isinstance(value, Path) else value
        node.declare_parameter(name, shown, descriptor, ignore_override=True)
