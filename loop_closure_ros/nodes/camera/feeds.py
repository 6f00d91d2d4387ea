"""Subscriptions to other people's topics, with whatever type and quality of service their publishers use."""

import logging
from collections.abc import Callable, Collection, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.parameters.live import TopicParameters
from loop_closure_ros.recordings.messages.survey import KINDS, Kind
from loop_closure_ros.recordings.messages.topics import Topics, without_transport

log = logging.getLogger(__name__)


class Offer(NamedTuple):
    """What all publishers of a topic provide."""

    topic: str
    type: str
    reliable: bool
    latched: bool

    def subscribe(self, node: Node, callback: Callable[[Any], None], depth: int) -> Subscription:
        """A best-effort subscription would fit any publisher, but it loses most large images."""
        qos = QoSProfile(
            depth=depth,
            reliability=ReliabilityPolicy.RELIABLE if self.reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if self.latched else DurabilityPolicy.VOLATILE,
        )
        return node.create_subscription(message_class(self.type), self.topic, callback, qos)


def message_class(name: str) -> Any:
    package, _, member = name.split("/")
    return getattr(import_module(f"{package}.msg"), member)


def offer_on(node: Node, topic: str, kinds: Collection[Kind]) -> Offer | None:
    publishers = [each for each in node.get_publishers_info_by_topic(topic) if KINDS.get(each.topic_type) in kinds]
    if not publishers:
        return None
    return Offer(
        topic,
        min(each.topic_type for each in publishers),
        all(each.qos_profile.reliability == ReliabilityPolicy.RELIABLE for each in publishers),
        all(each.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for each in publishers),
    )


def offers(node: Node, kinds: Collection[Kind]) -> list[Offer]:
    """Of every published topic of these kinds."""
    names = [name for name, types in node.get_topic_names_and_types() if any(KINDS.get(t) in kinds for t in types)]
    return [offer for name in sorted(names) if (offer := offer_on(node, name, kinds))]


class Feed:
    """Follows the first of `topics` that is published. `poll` subscribes, and again if the publisher changes.

    rclpy takes one message from each topic in turn. On a busy computer the long queues of poses would then fall ever
    further behind the images, so all that has come on any topic but one of images is taken at once.
    """

    def __init__(
        self, node: Node, topics: Sequence[str], kinds: Collection[Kind], callback: Callable[[Any], None], depth: int
    ) -> None:
        self._node, self._topics, self._kinds, self._callback, self._depth = node, topics, kinds, callback, depth
        self._subscription: Subscription | None = None
        self.offer: Offer | None = None

    def on_offer(self) -> Offer | None:
        return next(filter(None, (offer_on(self._node, topic, self._kinds) for topic in self._topics)), None)

    def poll(self) -> None:
        offer = self.on_offer()
        if offer is None or offer == self.offer:
            return
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self.offer, self._subscription = offer, offer.subscribe(self._node, self._on_message, self._depth)
        log.info("listening to %s (%s, %s)", offer.topic, offer.type, "reliable" if offer.reliable else "best effort")

    def _on_message(self, message: Any) -> None:
        self._callback(message)
        subscription = self._subscription
        assert subscription
        for _ in range(0 if Kind.IMAGE in self._kinds else self._depth - 1):
            with subscription.handle:
                taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
            if taken is None:
                return
            self._callback(taken[0])


def resolved_topics(node: Node, given: TopicParameters) -> Topics:
    """Full names, after remapping."""
    resolve, default = node.resolve_topic_name, Topics()

    def info(name: str, usual: str, image: str) -> str:
        if name or resolve(usual) != resolve(usual, only_expand=True):
            return resolve(name or usual)
        return without_transport(image).rpartition("/")[0] + "/camera_info"

    try:
        image, right = resolve(given.image), resolve(given.right_image)
        return Topics(
            image,
            info(given.camera_info, default.camera_info, image),
            resolve(given.depth),
            right,
            info(given.right_camera_info, default.right_camera_info, right),
            resolve(given.odometry),
        )
    except RuntimeError as error:
        raise ParameterError(f"one of the `topics` parameters is no valid topic name: {given}") from error
