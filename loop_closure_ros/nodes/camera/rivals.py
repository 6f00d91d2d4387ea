"""Warns of another node that gives the odometry's frame a parent, since TF then jumps between the two."""

import logging
import time
from collections.abc import Callable
from typing import Any

from rclpy.subscription import Subscription

from loop_closure_ros.intake.frame_conflicts import describe_rival
from loop_closure_ros.nodes.camera.feeds import offer_on
from loop_closure_ros.nodes.common.channels import TF, TF_STATIC
from loop_closure_ros.nodes.common.senders import with_senders
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.recordings.messages.reading import frame_of, stamp_of
from loop_closure_ros.recordings.messages.survey import Kind
from loop_closure_ros.records.inputs import Transform, frame_name
from loop_closure_ros.warning_log import ABSENT_SECONDS

log = logging.getLogger(__name__)


class Rivals:
    """Finding out who sent a transform costs time, so that is done only once a rival has been heard."""

    def __init__(self, node: StageNode, is_own_stamp: Callable[[int], bool]) -> None:
        self._node = node
        self._is_own_stamp = is_own_stamp
        self._heard: dict[str, tuple[Transform, float]] = {}  # The latest foreign one, by child, with its time.
        self._inquiry: Subscription | None = None
        self.odom_frame = ""
        self.warning = ""

    def note(self, transform: Transform) -> None:
        if not self._is_own_stamp(transform.stamp):  # Ours come back too, even before `odom_frame` is known.
            self._heard[transform.child] = (transform, time.monotonic())

    def poll(self) -> None:
        rival = self._rival()
        if self._inquiry and (self.warning or rival is None):
            self._node.destroy_subscription(self._inquiry)
            self._inquiry = None
        if rival is None:
            self.warning = ""
        elif not self.warning and not self._inquiry:
            self._inquire(TF_STATIC.name if rival.static else TF.name)

    def _rival(self) -> Transform | None:
        if self.odom_frame not in self._heard or not self._node.config.graph.enabled:
            return None
        transform, heard = self._heard[self.odom_frame]
        if transform.static or time.monotonic() - heard < ABSENT_SECONDS:
            return transform
        return None

    def _inquire(self, name: str) -> None:
        topic = self._node.resolve_topic_name(name)
        offer = offer_on(self._node, topic, [Kind.TRANSFORMS])
        if offer is not None:
            self._inquiry = offer.subscribe(self._node, with_senders(self._node, topic, self._name), TF.depth)

    def _name(self, message: Any, senders: set[str]) -> None:
        for edge in message.transforms:
            is_rival = frame_name(edge.child_frame_id) == self.odom_frame and not self._is_own_stamp(stamp_of(edge))
            if is_rival and not self.warning:
                others = senders - {self._node.get_fully_qualified_name()}
                self.warning = describe_rival(frame_of(edge), self.odom_frame, others)
                log.warning("%s", self.warning)
