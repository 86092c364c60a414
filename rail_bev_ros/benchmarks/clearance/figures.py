"""One measured figure and its target, as both clearance benchmarks report them."""

import statistics
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from rail_bev_ros.onboard.results import Status


class Figure(NamedTuple):
    """A `value` over `frames` (None without any). It must reach `target`, or stay under a `ceiling`."""

    name: str
    value: float | None
    frames: int
    target: float | None = None
    ceiling: bool = False

    @property
    def met(self) -> bool | None:
        if self.value is None or self.target is None:
            return None
        return self.value < self.target if self.ceiling else self.value >= self.target

    def stored(self) -> dict[str, Any]:
        return {**self._asdict(), "met": self.met}


def share(name: str, flags: list[bool], target: float | None = None, ceiling: bool = False) -> Figure:
    return Figure(name, statistics.fmean(flags) if flags else None, len(flags), target, ceiling)


def median(name: str, values: list[float], target: float | None = None, ceiling: bool = False) -> Figure:
    return Figure(name, statistics.median(values) if values else None, len(values), target, ceiling)


def what_ends_clear(statuses: Iterable[Status]) -> dict[str, int]:
    return dict(Counter(each.reason.partition(": ")[2] or "an object" for each in statuses).most_common())
