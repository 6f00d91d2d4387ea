"""The keyframes on their way to the place node."""

import logging
import time
from collections import deque
from collections.abc import Callable
from statistics import median

from rclpy.node import Node

from loop_closure_ros import msg
from loop_closure_ros.nodes.common.channels import KEYFRAME_POSES, KEYFRAMES, KEYFRAMES_IN_FLIGHT
from loop_closure_ros.nodes.conversion.keyframes import id_from_msg
from loop_closure_ros.records.keyframes import KeyframeId

RESEND_SECONDS = 10.0
STALL_SECONDS = 1.0  # Less than the camera stage keeps frames for.
STALL_FACTOR = 5  # Times the usual wait for an acknowledgement, on a computer where that is long.
MAX_HELD = 300
MAX_HELD_BYTES = 200_000_000
CATCH_UP_SHARE = 0.5  # New keyframes that are taken for each one acknowledged, until none is held.

log = logging.getLogger(__name__)


class Outbox:
    """Keeps each keyframe until it is acknowledged. `on_room` is told when that one was sent.

    A place node that is merely slow leaves no room, so the camera stage drops frames and the lag stays short.
    One that stalls, to compile, re-index or train or behind a cut link, will catch up: its keyframes are held.
    """

    def __init__(self, node: Node, station: str, on_room: Callable[[float], None]) -> None:
        self._on_room = on_room
        self._publisher = KEYFRAMES.publisher(node, station)
        self._in_flight: dict[KeyframeId, tuple[float, msg.Keyframe]] = {}
        self._held: deque[msg.Keyframe] = deque()
        self._held_bytes = 0
        self._credit = 0.0
        self._waits = deque([0.0], maxlen=5)
        self._waiting_since = self._last_resent = 0.0
        KEYFRAME_POSES.subscribe(node, self._on_acknowledgement, station)

    def __len__(self) -> int:
        return len(self._in_flight) + len(self._held)

    @property
    def has_room(self) -> bool:
        if len(self) < KEYFRAMES_IN_FLIGHT:
            return True
        if len(self._held) >= MAX_HELD or self._held_bytes >= MAX_HELD_BYTES:
            return False
        patience = max(STALL_SECONDS, STALL_FACTOR * median(self._waits))
        return self._credit >= 1 or time.monotonic() - self._waiting_since > patience

    def send(self, keyframe: msg.Keyframe) -> None:
        if not self._in_flight:
            self._waiting_since = time.monotonic()
        self._credit = max(0.0, self._credit - 1)
        self._held.append(keyframe)
        self._held_bytes += _size(keyframe)
        self._publish_held()

    def resend_overdue(self) -> None:
        """DDS itself mends a short outage. This covers acknowledgements that a long one lost."""
        if self._in_flight and time.monotonic() - max(self._waiting_since, self._last_resent) > RESEND_SECONDS:
            self._last_resent = time.monotonic()
            log.warning(
                "no place node acknowledges %s; it may be starting, busy or out of reach", self._publisher.topic_name
            )
            for _, keyframe in self._in_flight.values():
                self._publisher.publish(keyframe)

    def _publish_held(self) -> None:
        while self._held and len(self._in_flight) < KEYFRAMES_IN_FLIGHT:
            keyframe = self._held.popleft()
            self._held_bytes -= _size(keyframe)
            self._in_flight[id_from_msg(keyframe.pose.id)] = time.monotonic(), keyframe
            self._publisher.publish(keyframe)

    def _on_acknowledgement(self, pose: msg.KeyframePose) -> None:
        if entry := self._in_flight.pop(id_from_msg(pose.id), None):
            self._waits.append(time.monotonic() - self._waiting_since)
            self._waiting_since = time.monotonic()
            self._publish_held()
            self._credit = self._credit + CATCH_UP_SHARE if self._held else 0.0
            self._on_room(entry[0])


def _size(keyframe: msg.Keyframe) -> int:
    rasters = (raster for view in keyframe.views for raster in (view.image, *view.depth, *view.right, *view.preceding))
    return sum(len(raster.data) for raster in rasters)
