"""Holds frames back until the poses that have arrived are taken in.

rclpy takes one message from each topic in turn. On a busy computer the long queues of poses would then fall ever
further behind the images. So a frame waits for a turn of the executor in which no pose comes.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

from rclpy.node import Node


class FrameQueue:
    """Holds at most `depth` frames, for at most `max_turns` turns. It drops none."""

    def __init__(self, node: Node, deliver: Callable[[Any, Any], None], depth: int, max_turns: int) -> None:
        self._deliver = deliver
        self._depth = depth
        self._max_turns = max_turns
        self._frames: deque[tuple[Any, Any]] = deque()
        self._pose_came = False
        self._turns = 0
        self._next_turn = node.create_guard_condition(self._on_turn)

    def add(self, image: Any, partner: Any) -> None:
        self._frames.append((image, partner))
        self._next_turn.trigger()
        if len(self._frames) > self._depth:
            self._deliver(*self._frames.popleft())

    def note_pose(self) -> None:
        self._pose_came = True

    def _on_turn(self) -> None:
        if self._pose_came and self._turns < self._max_turns:
            self._pose_came = False
            self._turns += 1
            self._next_turn.trigger()
            return
        self._turns = 0
        while self._frames:
            self._deliver(*self._frames.popleft())
