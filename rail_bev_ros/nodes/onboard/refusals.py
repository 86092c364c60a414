"""The node's `unknown` results, which keep a level of alarm that is still held. Needs no ROS."""

from dataclasses import replace

from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.results import Perception


class Refusals:
    """A level is held by the stamps, but the stamp of a late or damaged cloud may be anything.

    So the time since the last processed frame is also counted on the steady clock, and a stamp is believed
    only as far as that clock bears it out. Call it from the thread that runs the pipeline.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._stamp = self._arrived_at = 0.0

    def processed(self, stamp: float, arrived_at: float) -> None:
        self._stamp, self._arrived_at = stamp, arrived_at

    def refuse(self, stamp: float, at: float, reason: str, warnings: tuple[str, ...] = ()) -> Perception:
        """`at` is the steady clock when the cloud came, or now if none did."""
        counted = self._stamp + max(at - self._arrived_at, 0)
        believed = stamp if self._stamp < stamp < counted else counted
        return replace(self._pipeline.refuse(believed, reason, warnings), stamp=stamp)
