"""Listens to a running robot, for `loop-closure doctor`."""

import logging
import re
import time
from functools import partial
from typing import Any

from rclpy.node import Node

from loop_closure_ros.nodes.camera.feeds import offers
from loop_closure_ros.nodes.common.context import make_executor, ros_context
from loop_closure_ros.nodes.common.senders import with_senders
from loop_closure_ros.nodes.common.transport import profile_files
from loop_closure_ros.recordings.messages.survey import Kind, Topic
from loop_closure_ros.records.inputs import frame_name

POLL_SECONDS = 0.2
IMAGE_QUEUE = 2
QUEUE = 100

log = logging.getLogger(__name__)


def survey_graph(seconds: float) -> list[Topic]:
    """Every published topic of a kind that we can use, the silent ones too."""
    _warn_of_plain_client()
    topics: dict[str, Topic] = {}
    with ros_context(whole_graph=True):
        node = Node("loop_closure_doctor")
        executor = make_executor(node)
        node.create_timer(POLL_SECONDS, partial(_subscribe_to_new, node, topics))
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            executor.spin_once()
        node.destroy_node()
    return list(topics.values())


def _warn_of_plain_client() -> None:
    """A profile overrules ROS_SUPER_CLIENT."""
    for file in profile_files():
        if file.is_file() and re.search(r"<discoveryProtocol>\s*CLIENT", file.read_text(errors="replace")):
            log.warning("%s hides the robot's topics: for `doctor`, make its CLIENT a SUPER_CLIENT", file)


def _subscribe_to_new(node: Node, topics: dict[str, Topic]) -> None:
    for offer in offers(node, list(Kind)):
        if offer.topic not in topics:
            topic = Topic(offer.topic, offer.type, offer.reliable)
            topics[offer.topic] = topic
            if topic.kind is Kind.TRANSFORMS:
                offer.subscribe(node, with_senders(node, topic.name, partial(_add_transforms, topic)), QUEUE)
            else:
                offer.subscribe(node, partial(_add_sample, topic), IMAGE_QUEUE if topic.kind is Kind.IMAGE else QUEUE)


def _add_transforms(topic: Topic, message: Any, senders: set[str]) -> None:
    _add_sample(topic, message)
    for edge in message.transforms:
        topic.senders.setdefault(frame_name(edge.child_frame_id), set()).update(senders)


def _add_sample(topic: Topic, message: Any) -> None:
    topic.add(time.time_ns(), message)
