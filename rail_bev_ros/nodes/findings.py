"""One status of `/diagnostics`. Needs no ROS."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple


class Level(IntEnum):
    """The values of DiagnosticStatus.level."""

    OK = 0
    WARN = 1
    ERROR = 2


class Finding(NamedTuple):
    name: str
    level: Level
    message: str
    values: Mapping[str, object]
