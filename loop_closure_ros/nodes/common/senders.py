"""Which node sent a message."""

from collections.abc import Callable
from typing import Any

import rclpy.subscription
from rclpy.node import Node

TELLS_SENDER = hasattr(rclpy.subscription, "MessageInfo")  # From Kilted on.


def with_senders(node: Node, topic: str, callback: Callable[[Any, set[str]], None]) -> Callable[..., None]:
    """A subscription's callback that adds the sender's name. Before Kilted, it adds those of all who might be it."""

    def names(gid: dict[str, bytes] | None) -> set[str]:
        return {
            f"{publisher.node_namespace.rstrip('/')}/{publisher.node_name}"
            for publisher in node.get_publishers_info_by_topic(topic)
            if gid is None or bytes(publisher.endpoint_gid) == bytes(gid["data"])
        }

    if TELLS_SENDER:
        return lambda message, info: callback(message, names(info.get("publisher_gid")))
    return lambda message: callback(message, names(None))
