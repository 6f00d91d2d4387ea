"""The keyframes on their way to the place node."""

import logging
import time
from collections.abc import Callable

from rclpy.node import Node

from loop_closure_ros import msg
from loop_closure_ros.nodes.channels import KEYFRAME_POSES, KEYFRAMES, KEYFRAMES_IN_FLIGHT
from loop_closure_ros.nodes.conversion.keyframes import id_from_msg
from loop_closure_ros.records.keyframes import KeyframeId

RESEND_SECONDS = 10.0

log = logging.getLogger(__name__)


class Outbox:
    """Keeps each keyframe until it is acknowledged. `on_room` is told when that one was sent."""

    def __init__(self, node: Node, station: str, on_room: Callable[[float], None]) -> None:
        self._on_room = on_room
        self._publisher = KEYFRAMES.publisher(node, station)
        self._unacknowledged: dict[KeyframeId, tuple[float, msg.Keyframe]] = {}
        self._waiting_since = 0.0
        KEYFRAME_POSES.subscribe(node, self._on_acknowledgement, station)

    def __len__(self) -> int:
        return len(self._unacknowledged)

    @property
    def has_room(self) -> bool:
        return len(self) < KEYFRAMES_IN_FLIGHT

    def send(self, keyframe: msg.Keyframe) -> None:
        if not self._unacknowledged:
            self._waiting_since = time.monotonic()
        self._unacknowledged[id_from_msg(keyframe.pose.id)] = time.monotonic(), keyframe
        self._publisher.publish(keyframe)

    def resend_overdue(self) -> None:
        """DDS itself mends a short outage. This covers acknowledgements that a long one lost."""
        if self._unacknowledged and time.monotonic() - self._waiting_since > RESEND_SECONDS:
            self._waiting_since = time.monotonic()
            log.warning(
                "no place node acknowledges %s; it may be starting, busy or out of reach", self._publisher.topic_name
            )
            for _, keyframe in self._unacknowledged.values():
                self._publisher.publish(keyframe)

    def _on_acknowledgement(self, pose: msg.KeyframePose) -> None:
        if entry := self._unacknowledged.pop(id_from_msg(pose.id), None):
            self._waiting_since = time.monotonic()
            self._on_room(entry[0])
