"""Listens to a running robot, for `loop-closure doctor`."""

import time
from functools import partial
from typing import Any

from rclpy.node import Node

from loop_closure_ros.nodes.camera.feeds import offers
from loop_closure_ros.nodes.common.context import make_executor, ros_context
from loop_closure_ros.recordings.messages.survey import Kind, Topic

LOOK_SECONDS = 0.2
QUEUE = 100


def survey_graph(seconds: float) -> list[Topic]:
    """Every published topic of a kind that we can use, the silent ones too."""
    topics: dict[str, Topic] = {}
    with ros_context():
        node = Node("loop_closure_doctor")
        executor = make_executor(node)
        end = time.monotonic() + seconds
        while (now := time.monotonic()) < end:
            for offer in offers(node, list(Kind)):
                if offer.topic not in topics:
                    topics[offer.topic] = topic = Topic(offer.topic, offer.type, offer.reliable)
                    offer.subscribe(node, partial(_hear, topic), 2 if topic.kind is Kind.IMAGE else QUEUE)
            while (left := now + LOOK_SECONDS - time.monotonic()) > 0:
                executor.spin_once(timeout_sec=left)
        node.destroy_node()
    return list(topics.values())


def _hear(topic: Topic, message: Any) -> None:
    topic.add(time.time_ns(), message)
