"""Ctrl-C and SIGTERM, which under `ros2 launch` may come twice and at any moment. Needs no ROS."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def exit_on_stop(clean_up: Callable[[], object] = lambda: None) -> None:
    """Leave at once: a KeyboardInterrupt inside an import or a compiler surfaces as any error at all."""

    def leave(*_: object) -> None:
        ignore_stop()
        try:
            clean_up()
        finally:
            os._exit(0)

    for number in STOP_SIGNALS:
        signal.signal(number, leave)


def ignore_stop() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def stop_flag() -> Iterator[Callable[[], bool]]:
    """Yields a function that tells whether to stop. Afterwards signals are ignored: the process is ending."""
    received: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda which, _: received.append(which))
    try:
        yield lambda: bool(received)
    finally:
        ignore_stop()
