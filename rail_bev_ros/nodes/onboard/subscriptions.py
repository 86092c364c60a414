"""Subscriptions that follow what their publishers offer.

A best-effort subscription loses most large messages, and a reliable one hears nothing from a best-effort
driver, so no fixed choice is right.
"""

from collections.abc import Callable
from typing import Any

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from rail_bev_ros.nodes.onboard.streams import Stream

Quality = tuple[ReliabilityPolicy, DurabilityPolicy]
RELIABLE = (ReliabilityPolicy.RELIABLE, DurabilityPolicy.VOLATILE)
BEST_EFFORT = (ReliabilityPolicy.BEST_EFFORT, DurabilityPolicy.VOLATILE)
LATCHED = (ReliabilityPolicy.RELIABLE, DurabilityPolicy.TRANSIENT_LOCAL)


class Follower:
    """Call `follow` now and then. It keeps the stream's `offer`, `publishers` and `lost` up to date.

    A `standing` topic, such as a calibration, may have been published once long ago. Hearing it twice does no
    harm, so each kind of publisher gets its own subscription. `usual` is used while there is none.
    The `callback` gets each message, and a dict of what the middleware knows of it.
    """

    def __init__(
        self,
        node: Node,
        kind: type,
        stream: Stream,
        callback: Callable[..., None],
        depth: int = 1,
        standing: bool = False,
        usual: Quality = RELIABLE,
    ) -> None:
        self._node, self._kind, self._stream, self._callback = node, kind, stream, callback
        self._depth, self._standing, self._usual = depth, standing, usual
        self._type_name = f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"
        self._subscriptions: dict[Quality, Subscription] = {}
        self.follow()

    def follow(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self._stream.topic)
        offers = [info.qos_profile for info in publishers if info.topic_type == self._type_name]
        offered = {(offer.reliability, offer.durability) for offer in offers}
        best_effort = any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers)
        wanted = offered if offered and self._standing else {BEST_EFFORT if best_effort else self._usual}
        for quality in self._subscriptions.keys() - wanted:
            self._node.destroy_subscription(self._subscriptions.pop(quality))
        for quality in wanted - self._subscriptions.keys():
            self._subscriptions[quality] = self._subscribe(*quality)
        self._stream.publishers = len(offers)
        if offers:
            self._stream.offer = f"its publisher is {'best-effort' if best_effort else 'reliable'}"
        elif publishers:
            self._stream.offer = f"it carries {publishers[0].topic_type}, not {self._type_name}"
        else:
            self._stream.offer = f"nothing publishes it{self._alternatives()}"

    def _subscribe(self, reliability: ReliabilityPolicy, durability: DurabilityPolicy) -> Subscription:
        quality = QoSProfile(depth=self._depth, reliability=reliability, durability=durability)
        events = SubscriptionEventCallbacks(
            message_lost=self._count, incompatible_qos=lambda _: self.follow()
        )
        return self._node.create_subscription(
            self._kind, self._stream.topic, self._callback, quality, event_callbacks=events
        )

    def _count(self, loss: Any) -> None:
        self._stream.lost += loss.total_count_change

    def _alternatives(self) -> str:
        others = [
            topic
            for topic, types in self._node.get_topic_names_and_types()
            if self._type_name in types and "/output/" not in topic and self._node.count_publishers(topic)
        ]
        return f"; that type is on {', '.join(others[:5])}" if others else ""
