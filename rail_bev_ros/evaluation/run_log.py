"""What a run without labels shows, gathered frame by frame in a memory that does not grow with its length."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.motion.odometer import LONGEST_STEP_S
from rail_bev_ros.onboard.results import Perception, Status
from rail_bev_ros.sources.readings import Reading

MOST_POINTS = 1000  # Of each line in a chart: about one for each pixel.
MOST_EVENTS, MOST_PICTURES, MOST_CAUSES = 200, 30, 20
# From the mildest to the gravest.
KINDS = ("warning", "blocked", "brake")


class Timeline:
    """Rows of values in at most `MOST_POINTS` groups, with the least and the greatest known in each group."""

    def __init__(self) -> None:
        self._least: list[np.ndarray] = []
        self._greatest: list[np.ndarray] = []
        self._rows, self._names = 0, [""]
        self.rows_per_group = 1

    def add(self, **values: float | None) -> None:
        self._names, row = list(values), np.array(list(values.values()), float)
        if self._rows == MOST_POINTS * self.rows_per_group:
            self._least = list(np.fmin(self._least[::2], self._least[1::2]))
            self._greatest = list(np.fmax(self._greatest[::2], self._greatest[1::2]))
            self.rows_per_group *= 2
        if self._rows % self.rows_per_group:
            self._least[-1] = np.fmin(self._least[-1], row)
            self._greatest[-1] = np.fmax(self._greatest[-1], row)
        else:
            self._least.append(row)
            self._greatest.append(row)
        self._rows += 1

    def least(self, name: str) -> np.ndarray:
        return np.array(self._least)[:, self._names.index(name)]

    def greatest(self, name: str) -> np.ndarray:
        return np.array(self._greatest)[:, self._names.index(name)]


@dataclass
class Event:
    """Frames in a row that are blocked or have a raised level.

    `source`, `status` and `picture` (a JPEG) are of its first frame of the gravest kind. It is `measured` if
    the train's speed was known in any of its frames.
    """

    number: int
    first_frame: int
    start_s: float
    source: str
    status: Status
    frames: int = 0
    end_s: float = 0.0
    nearest_m: float = math.inf
    measured: bool = False
    picture: bytes | None = None

    @property
    def kind(self) -> str:
        return KINDS[gravity(self.status)]


def gravity(status: Status) -> int:
    """An index into `KINDS`; -1 for a frame that is part of no event."""
    if status.level == "brake":
        return KINDS.index("brake")
    if status.state == "blocked":
        return KINDS.index("blocked")
    return KINDS.index("warning") if status.level == "warning" else -1


def view_ending(reading: Reading, status: Status) -> str:
    """What ended `clear_m`, in words that many frames share."""
    if reading.fault:
        return "unknown: the frame could not be read"
    if status.state == "unknown":
        return "unknown: " + re.sub(r"\d[\d.,]*", "N", re.split("[:;]", status.reason)[0])[:120]
    if limit := re.search(r"seen to \d+ m: (.+)", status.reason):
        return limit[1]
    if "may be in gauge" in status.reason:
        return "something may be in the gauge"
    if "out of view" in status.reason:
        return "the gauge is out of view"
    return "something is in the gauge" if status.state == "blocked" else "other"


class RunLog:
    """Call `add` for every frame, then `end_event`. `draw` makes an event's picture, if any is wanted.

    `elapsed_s` leaves out the gaps between recordings. `events` holds the gravest, and among equals the
    earliest; `kinds` counts them all, and `measured_kinds` those that fell within `distance_m`.
    """

    def __init__(self, draw: Callable[[Frame, Perception], bytes] | None = None) -> None:
        self.draw = draw
        self.frames = self.frames_with_speed = 0
        self.elapsed_s = self.distance_m = 0.0
        self.states: Counter[str] = Counter()
        self.causes: Counter[str] = Counter()
        self.kinds: Counter[str] = Counter()
        self.measured_kinds: Counter[str] = Counter()
        self.too_fast = 0
        self.timeline = Timeline()
        self.events: list[Event] = []
        self.last: Perception | None = None
        self._open: tuple[Event, Frame, Perception] | None = None

    def add(self, reading: Reading, frame: Frame, result: Perception) -> None:
        status, speed_mps = result.status, result.status.speed_mps
        step_s = max(result.stamp - self.last.stamp, 0) if self.last and reading.consecutive else 0.0
        self.elapsed_s += step_s
        if speed_mps is not None:
            self.frames_with_speed += 1
            self.distance_m += abs(speed_mps) * step_s * (step_s <= LONGEST_STEP_S)
        self.frames += 1
        self.states[status.state] += 1
        self.too_fast += status.can_stop is False
        cause = view_ending(reading, status)
        rare = status.state == "unknown" and cause not in self.causes and len(self.causes) >= MOST_CAUSES
        self.causes["unknown: other" if rare else cause] += 1
        self.timeline.add(
            frame=self.frames,
            time_s=self.elapsed_s,
            clear_m=status.clear_m,
            stopping_m=status.stopping_m,
            speed_mps=None if speed_mps is None else abs(speed_mps),
            permitted_mps=status.permitted_mps,
            reversing=status.reversing,
            gravity=gravity(status),
        )
        if gravity(status) < 0 or not reading.consecutive:
            self.end_event()
        if gravity(status) >= 0:
            self._extend_event(reading, frame, result)
        self.last = result

    def _extend_event(self, reading: Reading, frame: Frame, result: Perception) -> None:
        status = result.status
        if self._open is None:
            event = Event(self.kinds.total() + 1, self.frames, self.elapsed_s, reading.name, status)
            self._open = event, frame, result
        event = self._open[0]
        if gravity(status) > gravity(event.status):
            event.source, event.status, self._open = reading.name, status, (event, frame, result)
        event.frames, event.end_s = event.frames + 1, self.elapsed_s
        event.measured |= status.speed_mps is not None
        if status.blocked_m is not None:
            event.nearest_m = min(event.nearest_m, status.blocked_m)

    def end_event(self) -> None:
        if self._open is None:
            return
        (event, frame, result), self._open = self._open, None
        self.kinds[event.kind] += 1
        self.measured_kinds[event.kind] += event.measured
        rank = sum(gravity(other.status) >= gravity(event.status) for other in self.events)
        self.events.insert(rank, event)
        del self.events[MOST_EVENTS:]
        if self.draw and rank < MOST_PICTURES:
            event.picture = self.draw(frame, result)
            for displaced in self.events[MOST_PICTURES : MOST_PICTURES + 1]:
                displaced.picture = None
