"""Pairs each image with its depth or right image, through message_filters."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from message_filters import ApproximateTimeSynchronizer, SimpleFilter

from loop_closure_ros.recordings.messages.reading import stamp_of
from loop_closure_ros.records.inputs import NANOSECONDS

QUEUE = 15
PATIENCE_SECONDS = 0.5


class Pairing:
    """Every image is delivered once and in order: with its partner, or else with None."""

    def __init__(self, tolerance: int, deliver: Callable[[Any, Any], None]) -> None:
        self._tolerance, self._deliver = tolerance, deliver
        self._waiting: deque[tuple[float, Any]] = deque()
        self._pairs: list[tuple[Any, Any]] = []
        self._restart()

    def add_image(self, image: Any) -> None:
        self._add(0, image)

    def add_partner(self, partner: Any) -> None:
        self._add(1, partner)

    def give_up_on_old(self) -> None:
        overdue = time.monotonic() - PATIENCE_SECONDS
        while self._waiting and (self._waiting[0][0] < overdue or len(self._waiting) > QUEUE):
            self._deliver(self._waiting.popleft()[1], None)

    def _restart(self) -> None:
        self._inputs = SimpleFilter(), SimpleFilter()
        self._newest = [0, 0]
        synchroniser = ApproximateTimeSynchronizer(list(self._inputs), QUEUE, self._tolerance / NANOSECONDS)
        synchroniser.registerCallback(lambda *pair: self._pairs.append(pair))  # It holds a lock, so nothing may raise.

    def _add(self, side: int, message: Any) -> None:
        if stamp_of(message) < self._newest[side]:  # The synchroniser would discard these as the oldest.
            self._restart()
        self._newest[side] = stamp_of(message)
        if side == 0:
            self._waiting.append((time.monotonic(), message))
        self._inputs[side].signalMessage(message)
        while self._pairs:
            image, partner = self._pairs.pop(0)
            while any(waiting is image for _, waiting in self._waiting):
                oldest = self._waiting.popleft()[1]
                self._deliver(oldest, partner if oldest is image else None)
        self.give_up_on_old()
