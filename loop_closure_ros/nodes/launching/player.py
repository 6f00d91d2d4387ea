"""Publishes a recording."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from rclpy.executors import Executor
from rclpy.node import Node
from rclpy.publisher import Publisher
from rosgraph_msgs.msg import Clock

from loop_closure_ros import msg
from loop_closure_ros.intake.timeline import MIN_REWIND
from loop_closure_ros.nodes.camera.feeds import message_class, resolved_topics
from loop_closure_ros.nodes.common.channels import PROGRESS, TF, TF_STATIC, Channel
from loop_closure_ros.nodes.common.context import make_executor, ros_context
from loop_closure_ros.nodes.conversion.basics import packed, stamp_from_msg, stamp_to_msg
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.live import TopicParameters
from loop_closure_ros.recordings.messages.writing import RIG_TOPICS, TOPICS, TYPES, Outgoing, to_messages
from loop_closure_ros.records.inputs import NANOSECONDS, Event

FIRST_FRAMES = 5  # They show whether the recording has depth or a right image.
DISCOVERY_SECONDS = 1.0
SETTLING_SECONDS = 0.3  # A subscriber learns of the match a moment after the publisher.
LOST_SECONDS = 5.0  # A message that a camera node with room has not taken by now never arrived.
COMPLAIN_SECONDS = 15.0
MAX_PAUSE = 5 * NANOSECONDS  # A longer gap in the stamps is cut short.
QUEUE = 100
CLOCK = Channel("/clock", Clock)
TRANSFORM_CHANNELS = {TF.name: TF, TF_STATIC.name: TF_STATIC}
IMAGES = {topics.image for topics in RIG_TOPICS}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pace:
    rate: float = 0.0  # Times the recording's own; 0 means no pauses.
    wait: bool = True  # Whether a camera node sets the pace where it is slower, so that no frame is dropped.
    clock: bool = False  # Whether to publish /clock.


def play_recording(
    events: Iterable[Event],
    config: Config,
    ros_arguments: Sequence[str],
    pace: Pace,
    on_image: Callable[[int], object],
) -> None:
    with ros_context(ros_arguments):
        node = Node("loop_closure_player")
        rig = {view: config.of_camera(view).topics for view in config.cameras[1:]}
        Player(node, make_executor(node), config.topics, pace, rig).play(messages_of(events), on_image)
        node.destroy_node()


def messages_of(events: Iterable[Event]) -> Iterator[Outgoing]:
    return to_messages(events, _make_message)


def _make_message(name: str, /, **fields: Any) -> Any:
    for field, typecode in (("data", "B"), ("d", "d")):
        if isinstance(fields.get(field), np.ndarray):
            fields[field] = packed(fields[field], typecode)
    return message_class(name)(**fields)


class Player:
    """Publishes on the topics that a camera node with the same parameters listens to."""

    def __init__(
        self,
        node: Node,
        executor: Executor,
        topics: TopicParameters,
        pace: Pace,
        rig: Mapping[int, TopicParameters] | None = None,
    ) -> None:
        self._node = node
        self._executor = executor
        self._rate = pace.rate
        self._names: dict[str, str] = {}
        for view, given in {0: topics, **(rig or {})}.items():
            resolved = resolved_topics(node, given, remapped=view == 0)
            self._names.update(zip(astuple(RIG_TOPICS[view]), astuple(resolved), strict=True))
        self._publishers: dict[str, Publisher] = {}
        self._clock = CLOCK.publisher(node) if pace.clock else None
        self._progress: msg.Progress | None = None
        self._acknowledgements = PROGRESS.subscribe(node, self._on_progress) if pace.wait else None
        self._sent: dict[str, int] = {}  # The latest stamp on each topic.
        self._latest: tuple[int, float] | None = None  # The latest stamp, and when it was due.

    def play(self, messages: Iterable[Outgoing], on_image: Callable[[int], object] = lambda stamp: None) -> None:
        messages = iter(messages)
        first = []
        for outgoing in messages:
            first.append(outgoing)
            if sum(each.topic == outgoing.topic for each in first) == FIRST_FRAMES and outgoing.topic in IMAGES:
                break
        if TOPICS.image not in self._publishers or not self._has_subscriber():
            self._connect({each.topic for each in first})
        for outgoing in chain(first, messages):
            self.publish(outgoing, on_image)
        self._await_camera(lambda progress: not progress.unacknowledged)
        self.spin(SETTLING_SECONDS)

    def publish(self, outgoing: Outgoing, on_image: Callable[[int], object] = lambda stamp: None) -> None:
        """At the message's time, whether anyone listens or not. `on_image` is told just before an image goes."""
        topic, _, stamp, message = outgoing
        if topic != TF_STATIC.name:
            self._keep_pace(stamp)
        if topic in IMAGES:
            self._await_camera(lambda progress: progress.has_room)
        if topic == TOPICS.image:
            on_image(stamp)
        self._publisher(topic).publish(message)
        self._sent[topic] = stamp
        if topic in IMAGES and (topic == TOPICS.image or self._publishers[topic].get_subscription_count()):
            self._await_camera(partial(self._has_taken_all, stamp))

    def spin(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        deadline = time.monotonic() + seconds
        while not until():
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            self._executor.spin_once(timeout_sec=min(left, 0.1))  # Python takes Ctrl-C only between waits.
        return True

    def _publisher(self, topic: str) -> Publisher:
        if topic not in self._publishers:
            self._publishers[topic] = self._channel(topic).publisher(self._node)
        return self._publishers[topic]

    def _channel(self, topic: str) -> Channel:
        if topic in TRANSFORM_CHANNELS:
            return TRANSFORM_CHANNELS[topic]
        return Channel(self._names.get(topic) or topic, message_class(TYPES[topic]), QUEUE)

    def _connect(self, topics: set[str]) -> None:
        """The image topic comes last: a camera node takes what it finds by then as all there is."""
        for topic in {TF.name, TF_STATIC.name, TOPICS.odometry, TOPICS.camera_info, *topics} - {TOPICS.image}:
            self._publisher(topic)
        images = self._publisher(TOPICS.image)
        self.spin(DISCOVERY_SECONDS)
        while True:
            if not self.spin(COMPLAIN_SECONDS, self._has_subscriber):
                log.warning("nothing subscribes to %s yet; is `loop-closure live` running?", images.topic_name)
                continue
            self.spin(SETTLING_SECONDS)
            if self._has_subscriber():  # It may have been the placeholder of a camera node that shows only now.
                return

    def _has_subscriber(self) -> bool:
        """A camera node that sets the pace is ready once it reports its progress."""
        if not self._publishers[TOPICS.image].get_subscription_count():
            return False
        return self._progress is not None or not self._camera_is_there()

    def _keep_pace(self, stamp: int) -> None:
        latest, due = self._latest or (stamp, time.monotonic())
        if self._latest and latest - MAX_PAUSE < stamp <= latest:
            return
        if self._rate:
            pause = min(max(stamp - latest, 0), MAX_PAUSE)
            due += pause / NANOSECONDS / self._rate
            self._executor.spin_once(timeout_sec=0)  # Even when late.
            self.spin(due - time.monotonic())
        due = max(due, time.monotonic() - SETTLING_SECONDS)  # Time that was lost is not made up.
        self._latest = (stamp, due)
        if self._clock:
            self._clock.publish(Clock(clock=stamp_to_msg(stamp)))

    def _on_progress(self, progress: msg.Progress) -> None:
        self._progress = progress

    def _camera_is_there(self) -> bool:
        if self._acknowledgements is None:
            return False
        return self._node.count_publishers(self._acknowledgements.topic_name) > 0

    def _has_taken_all(self, image_stamp: int, progress: msg.Progress) -> bool:
        takes_odometry = TOPICS.odometry in self._sent and self._publishers[TOPICS.odometry].get_subscription_count()
        if takes_odometry and stamp_from_msg(progress.odometry) != self._sent[TOPICS.odometry]:
            return False
        return 0 <= stamp_from_msg(progress.image) - image_stamp < MIN_REWIND  # Another camera's may be newer.

    def _await_camera(self, condition: Callable[[msg.Progress], bool]) -> None:
        def is_done() -> bool:
            return self._progress is None or condition(self._progress)

        while not self.spin(LOST_SECONDS, is_done):
            is_idle = self._progress is not None and not self._progress.unacknowledged
            if is_idle or not self._camera_is_there():
                self._progress = None
