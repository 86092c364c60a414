"""Clouds paired with their images by `message_filters`, which alone would wait for a dead camera for ever.

This pairs live messages: it cannot look ahead, so it takes the first image that is near enough and gives up
after a deadline. `sources.bags.pairing` reads ahead in a bag for the nearest one, and needs no ROS.
"""

from typing import Any, NamedTuple

from message_filters import ApproximateTimeSynchronizer, SimpleFilter

from rail_bev_ros.nodes.onboard.settings import NodeSettings
from rail_bev_ros.nodes.onboard.streams import Arrival

QUEUE = 10  # A third of a second of a 30 Hz camera: clouds come a sweep or two after their stamps.
PATIENCE = 3  # Clouds in a row that wait for an image in vain.


class _Entry(NamedTuple):
    header: Any
    arrival: Arrival


class Pairing:
    def __init__(self, settings: NodeSettings) -> None:
        self._settings = settings
        self._unpaired = PATIENCE + 1
        self._restart()

    def _restart(self) -> None:
        self._inputs = (SimpleFilter(), SimpleFilter())
        self._newest: list[Arrival | None] = [None, None]
        self._pair: tuple[Arrival, Arrival] | None = None
        ApproximateTimeSynchronizer(self._inputs, QUEUE, self._settings.pairing_s).registerCallback(
            self._paired
        )

    @property
    def expected(self) -> bool:
        """Whether an image is worth waiting for."""
        return self._unpaired <= PATIENCE

    def expect(self) -> None:
        self._unpaired = 0

    def add_cloud(self, cloud: Arrival) -> None:
        self._unpaired += 1
        self._add(0, cloud.message.header, cloud._replace(message=None))

    def add_image(self, image: Arrival) -> None:
        self._add(1, image.message.header, image)

    def image_for(self, cloud: Arrival) -> Arrival | None:
        return self._pair[1] if self._pair and self._pair[0].at == cloud.at else None

    @property
    def offset_s(self) -> float | None:
        """The camera's clock less the LiDAR's, as far as arrival times show it."""
        cloud, image = self._newest
        return image.clock_s - cloud.clock_s if cloud and image else None

    def fault(self) -> str:
        """Why a camera that sends images gives no pairs."""
        cloud = self._newest[0]
        if cloud and self._pair and cloud.at - self._pair[1].at < self._settings.stale_s:
            lag = self._pair[1].at - self._pair[0].at
            if lag > self._settings.wait_s:
                return f"its images are late: they come {lag:.2f} s after their clouds, past node.wait_s"
        if (offset := self.offset_s) is None or abs(offset) < self._settings.pairing_s:
            return "no image is stamped within node.pairing_s of the cloud"
        return f"it is on another clock, or very late: its stamps are {offset:+.2f} s from the LiDAR's"

    def _add(self, side: int, header: Any, arrival: Arrival) -> None:
        if arrival.stamp < 0:  # rclpy's Time, which the synchroniser uses, would raise.
            return
        # A full synchroniser discards its earliest stamp: after a jump back, that is every new message.
        if (last := self._newest[side]) and arrival.stamp < last.stamp:
            self._restart()
        self._newest[side] = arrival
        self._inputs[side].signalMessage(_Entry(header, arrival))

    def _paired(self, cloud: _Entry, image: _Entry) -> None:
        self._pair = (cloud.arrival, image.arrival)
        if image.arrival.at - cloud.arrival.at <= self._settings.wait_s:
            self.expect()
