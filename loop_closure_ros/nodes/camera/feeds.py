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

COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
USUAL_TYPES = {
    Kind.IMAGE: "sensor_msgs/msg/Image",
    Kind.CAMERA_INFO: "sensor_msgs/msg/CameraInfo",
    Kind.ODOMETRY: "nav_msgs/msg/Odometry",
    Kind.TRANSFORMS: "tf2_msgs/msg/TFMessage",
}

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
        topic=topic,
        type=min(each.topic_type for each in publishers),
        reliable=all(each.qos_profile.reliability == ReliabilityPolicy.RELIABLE for each in publishers),
        latched=all(each.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for each in publishers),
    )


def offers(node: Node, kinds: Collection[Kind]) -> list[Offer]:
    """Of every published topic of these kinds."""
    found = []
    for topic, types in sorted(node.get_topic_names_and_types()):
        if any(KINDS.get(name) in kinds for name in types):
            found.append(offer_on(node, topic, kinds))
    return [offer for offer in found if offer is not None]


class Feed:
    """Follows the first of `topics` that is published. `poll` subscribes, and again if the publisher changes.

    A discovery server tells a plain client only of the publishers on topics that it subscribes to. So until one
    shows, each topic has a placeholder subscription, of the type that is usual there.
    """

    def __init__(
        self, node: Node, topics: Sequence[str], kinds: Sequence[Kind], callback: Callable[[Any], None], depth: int
    ) -> None:
        self._node = node
        self._topics = topics
        self._kinds = kinds
        self._callback = callback
        self._depth = depth
        self._offer: Offer | None = None
        self._subscriptions = [_subscribe_placeholder(node, topic, kinds[0]) for topic in topics]

    def on_offer(self) -> Offer | None:
        for topic in self._topics:
            offer = offer_on(self._node, topic, self._kinds)
            if offer is not None:
                return offer
        return None

    def poll(self) -> None:
        offer = self.on_offer()
        if offer is None or offer == self._offer:
            return
        self.unsubscribe()
        self._offer = offer
        self._subscriptions = [offer.subscribe(self._node, self._callback, self._depth)]
        reliability = "reliable" if offer.reliable else "best effort"
        log.info("listening to %s (%s, %s)", offer.topic, offer.type, reliability)

    def unsubscribe(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)
        self._subscriptions = []


def _subscribe_placeholder(node: Node, topic: str, kind: Kind) -> Subscription:
    is_compressed = without_transport(topic) != topic
    usual_type = COMPRESSED_IMAGE if is_compressed else USUAL_TYPES[kind]
    offer = Offer(topic, usual_type, reliable=False, latched=False)
    return offer.subscribe(node, lambda message: None, depth=1)


def resolved_topics(node: Node, given: TopicParameters, remapped: bool = True) -> Topics:
    """Full names, after remapping. That of the default names holds only with `remapped`. Empty names stay so."""

    def resolved(name: str) -> str:
        return name and node.resolve_topic_name(name)

    def camera_info(name: str, default: str, image: str) -> str:
        """It lies beside the images, unless a parameter or a remapping says otherwise."""
        if name or not image:
            return resolved(name)
        if remapped and resolved(default) != node.resolve_topic_name(default, only_expand=True):
            return resolved(default)
        camera_namespace = without_transport(image).rpartition("/")[0]
        return f"{camera_namespace}/camera_info"

    defaults = Topics()
    try:
        image = node.resolve_topic_name(given.image)
        right = resolved(given.right_image)
        return Topics(
            image=image,
            camera_info=camera_info(given.camera_info, defaults.camera_info, image),
            depth=resolved(given.depth),
            right=right,
            right_camera_info=camera_info(given.right_camera_info, defaults.right_camera_info, right),
            odometry=node.resolve_topic_name(given.odometry),
        )
    except RuntimeError as error:
        raise ParameterError(f"one of the `topics` or `rig` parameters is no valid topic name: {given}") from error
