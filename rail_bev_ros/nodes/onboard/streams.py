"""What is known of one input topic: its newest message, its rate and its losses. Needs no ROS."""

from collections import deque
from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

from rail_bev_ros.io.ros.messages import stamp_of
from rail_bev_ros.nodes.onboard.lateness import DelayWatch, NodeTime
from rail_bev_ros.nodes.onboard.settings import NodeSettings

ASSUMED_PERIOD_S = 0.1
SHORTEST_PERIOD_S = 0.05  # Bursts must not make ordinary scheduling delays look like silence.
FRESH_PERIODS = 2
SILENT_PERIODS = 3
UNSET = NodeTime(0.0)


class Arrival(NamedTuple):
    """A message, its stamp on the sensor's clock, and when it came on this machine's steady clock.

    `late` says why it is too old to use, if it is.
    """

    topic: str
    message: Any
    stamp: float
    at: float
    late: str = ""

    @property
    def clock_s(self) -> float:
        """The difference of two of these is how far apart two sensors' clocks seem."""
        return self.stamp - self.at


class Stream:
    """`lost` counts the messages that the transport gave up; `offer` says who publishes the topic."""

    def __init__(self, topic: str, settings: NodeSettings) -> None:
        self.topic, self._settings = topic, settings
        self.latest: Arrival | None = None
        self.received = self.lost = self.publishers = 0
        self.offer = "nothing publishes it"
        self._intervals: deque[float] = deque(maxlen=9)
        self._sequence: int | None = None
        self._gaps = 0
        self.delays = DelayWatch(settings)

    def add(self, message: Any, now: float, sequence: int | None = None, time: NodeTime = UNSET) -> Arrival:
        """`now` is on the steady clock. `sequence` is the publisher's own count of its messages."""
        if self.latest is not None:
            self._intervals.append(now - self.latest.at)
        if sequence and self._sequence and self.publishers == 1:
            self._gaps += max(sequence - self._sequence - 1, 0)
        self._sequence = sequence if self.publishers == 1 else None
        self.received += 1
        stamp = stamp_of(message)
        self.latest = Arrival(self.topic, message, stamp, now, self.delays.check(stamp, now, time))
        return self.latest

    @property
    def late(self) -> str:
        return self.latest.late if self.latest else ""

    @property
    def overwritten(self) -> int:
        """Messages that reached this process, and were replaced by a newer one before they were taken."""
        return max(self._gaps - self.lost, 0)

    @property
    def period_s(self) -> float:
        period = self._settings.frame_period_s or median(self._intervals or [ASSUMED_PERIOD_S])
        return min(max(period, SHORTEST_PERIOD_S), self._settings.stale_s / SILENT_PERIODS)

    def age_s(self, now: float) -> float:
        return float("inf") if self.latest is None else now - self.latest.at

    def fresh(self, now: float) -> bool:
        return self.age_s(now) <= FRESH_PERIODS * self.period_s

    def silent(self, now: float) -> bool:
        return self.age_s(now) > SILENT_PERIODS * self.period_s

    def rate_hz(self, now: float) -> float:
        span = sum(self._intervals)
        return len(self._intervals) / span if span and self.age_s(now) < self._settings.stale_s else 0.0

    def silence(self, noun: str, now: float) -> str:
        """Why no `noun` is coming."""
        if self.latest is None:
            return f"no {noun} yet on {self.topic}: {self.offer}"
        return f"no {noun} on {self.topic} for {self.age_s(now):.1f} s: {self.offer}"


def first_fresh(streams: Sequence[Stream], now: float) -> Stream | None:
    """The first that is alive. A late one counts only while all that are alive are late."""
    return min((s for s in streams if s.fresh(now)), key=lambda s: bool(s.late), default=None)
