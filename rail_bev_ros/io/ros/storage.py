"""What one file of a bag offers, whatever its format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

Messages = Iterator[tuple[str, int, bytes]]


@dataclass(frozen=True)
class Storage:
    """`channels` are (topic, type, count, latched). `read(topics, start_ns, stop_ns)` is in time order.

    A file that is not `whole` was cut short or damaged, and offers the messages that can still be read.
    """

    channels: list[tuple[str, str, int, bool]]
    read: Callable[[set[str], int | None, int | None], Messages]
    ros1: bool
    whole: bool = True
