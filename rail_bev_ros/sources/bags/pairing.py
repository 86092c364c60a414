"""Finding, for each cloud in a bag, the messages of the other sensors that belong with it.

A bag can be read ahead, so each cloud gets its nearest partner and the result is the same on every run. The
node cannot wait for that: `nodes.onboard.synchroniser` pairs live messages against a deadline.
"""

import struct
from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rail_bev_ros.io.ros.bags import Bag, Record
from rail_bev_ros.io.ros.odometry import history_of

# How much later or earlier than a cloud its partners may have been recorded.
WINDOW_NS = 400_000_000
MOST_WAITING = 20


class Stamped(NamedTuple):
    stamp: float
    record: Record


class Pairing(NamedTuple):
    """How far from the cloud's stamp a topic's may lie, and whether arrival time may stand in for it.

    With `history_s`, a few of the messages from that long before the partner come with it.
    """

    tolerance_s: float
    any_clock: bool
    history_s: float = 0.0


class Group(NamedTuple):
    """A cloud, each topic's partner after its history, and how far off the other topics were."""

    cloud: Stamped
    partners: dict[str, list[Stamped]]
    offsets_s: dict[str, float]


def header_stamp(record: Record) -> float:
    """The stamp of a message that starts with a header, read without decoding the rest.

    A message that is unstamped or too short takes the time at which it was recorded.
    """
    data = record.data
    seconds, fraction = (
        struct.unpack_from("<iI" if data[1] else ">iI", data, 4) if len(data) >= 12 else (0, 0)
    )
    return seconds + fraction * 1e-9 or record.time_ns * 1e-9


def group_messages(bag: Bag, topic: str, others: Mapping[str, Pairing]) -> Iterator[Group]:
    """One group for each cloud on `topic`, in one pass that holds under a second of clouds and images."""
    waiting: deque[Stamped] = deque()
    recent: dict[str, deque[Stamped]] = {name: deque() for name in others}
    for record in bag.records([topic, *others]):
        (waiting if record.topic == topic else recent[record.topic]).append(
            Stamped(header_stamp(record), record)
        )
        while waiting and (
            record.time_ns - waiting[0].record.time_ns > WINDOW_NS or len(waiting) > MOST_WAITING
        ):
            yield _group(waiting.popleft(), recent, others)
        oldest_ns = (waiting[0].record if waiting else record).time_ns - WINDOW_NS
        for name, messages in recent.items():
            while messages and messages[0].record.time_ns < oldest_ns - round(others[name].history_s * 1e9):
                messages.popleft()
    while waiting:
        yield _group(waiting.popleft(), recent, others)


def _group(cloud: Stamped, recent: Mapping[str, deque[Stamped]], rules: Mapping[str, Pairing]) -> Group:
    group = Group(cloud, {}, {})
    for topic, held in recent.items():
        messages, (tolerance_s, any_clock, history_s) = list(held), rules[topic]
        if not messages:
            continue
        gaps = [message.stamp - cloud.stamp for message in messages]
        if any_clock and min(map(abs, gaps)) > 1:
            gaps = [(message.record.time_ns - cloud.record.time_ns) * 1e-9 for message in messages]
        index = gaps.index(min(gaps, key=abs))
        if abs(gaps[index]) <= tolerance_s:
            group.partners[topic] = history_of(messages[: index + 1]) if history_s else [messages[index]]
        else:
            group.offsets_s[topic] = gaps[index]
    return group
