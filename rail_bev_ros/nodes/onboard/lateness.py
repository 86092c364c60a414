"""Whether a message comes too long after its stamp, whatever clock its sensor uses. Needs no ROS."""

import math
from typing import NamedTuple

from rail_bev_ros.nodes.onboard.settings import NodeSettings

DRIFT = 2e-4  # Seconds a second: two free-running crystals, each 100 ppm out.


class NodeTime(NamedTuple):
    """The node's own clock, in seconds. It is `simulated` while it follows /clock."""

    seconds: float
    simulated: bool = False


class DelayWatch:
    """Two things show a delay: a stamp a little behind the node's clock, and one that has fallen behind.

    A stamp far behind the node's clock, or ahead of it, is on another clock. There only the growth of the
    delay can be seen: a delay that was there from the first message looks like part of the clock's offset.
    """

    def __init__(self, settings: NodeSettings) -> None:
        self._settings = settings
        self.delay_s = 0.0
        self._stamp, self._now, self._least = math.inf, 0.0, math.inf
        self._simulated = False

    def check(self, stamp: float, steady_s: float, time: NodeTime) -> str:
        """Why a message that arrives now is late, or ''."""
        limit = self._settings.max_delay_s
        # The steady clock is never set, and simulated time pauses and slows with its bag.
        now = time.seconds if time.simulated else steady_s
        # A bag has looped, the sensor's clock was set, or it stamps nothing. One that stuck stays late.
        anew = stamp < self._stamp or (stamp == self._stamp and self.delay_s <= limit)
        if anew or time.simulated != self._simulated:
            self._least = math.inf
        self._least = min(self._least + DRIFT * max(now - self._now, 0), now - stamp)
        self._stamp, self._now, self._simulated = stamp, now, time.simulated

        grown, behind = now - stamp - self._least, time.seconds - stamp
        shared = stamp > 0 and behind < self._settings.other_clock_s
        self.delay_s = max(grown, behind if shared else 0)
        if self.delay_s <= limit:
            return ""
        if shared and behind > limit:
            return f"it is late: it came {behind:.1f} s after its stamp, past node.max_delay_s"
        advice = "" if time.simulated else " (a paused or slowed bag needs use_sim_time)"
        return f"it is late: its delay has grown by {grown:.1f} s, past node.max_delay_s{advice}"
