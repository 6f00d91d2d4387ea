"""Pairs each image with the depth or right image that is nearest in time, as a bag's reader does.

message_filters' ApproximateTimeSynchronizer takes the first pair within its slop, which at 60 Hz may be a frame off.
So the partners go into its Cache, and an image waits until no nearer one can come.
"""

import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from message_filters import Cache, SimpleFilter
from rclpy.clock import ClockType
from rclpy.time import Time

from loop_closure_ros.recordings.messages.reading import stamp_of

MAX_WAITING_IMAGES = 30
MAX_PARTNERS = 15
PATIENCE_SECONDS = 0.5


class _Waiting(NamedTuple):
    image: Any
    arrived: float


class Pairing:
    """Every image is delivered once and in order: with its partner, or else with None."""

    def __init__(self, tolerance: int, deliver: Callable[[Any, Any], None]) -> None:
        self._tolerance = tolerance
        self._deliver = deliver
        self._waiting: deque[_Waiting] = deque()
        self._partners = Cache(SimpleFilter(), MAX_PARTNERS)
        self._latest_partner = -1  # The stamp of the last to arrive.

    def add_image(self, image: Any) -> None:
        self._waiting.append(_Waiting(image, time.monotonic()))
        self.deliver_ready()

    def add_partner(self, partner: Any) -> None:
        self._partners.add(partner)
        self._latest_partner = stamp_of(partner)
        self.deliver_ready()

    def deliver_ready(self) -> None:
        """An image that is ready takes the older ones along, whose partners will not come any more."""
        while len(self._waiting) > MAX_WAITING_IMAGES or any(map(self._is_ready, self._waiting)):
            image = self._waiting.popleft().image
            self._deliver(image, self._nearest(stamp_of(image)))

    def _is_ready(self, waiting: _Waiting) -> bool:
        if time.monotonic() - waiting.arrived > PATIENCE_SECONDS:
            return True
        stamp = stamp_of(waiting.image)
        if self._latest_partner < stamp:
            return False
        # If all partners are far later, time has jumped back and theirs has yet to.
        return self._partners.getElemBeforeTime(_time(stamp + self._tolerance)) is not None

    def _nearest(self, stamp: int) -> Any:
        partners = self._partners.getInterval(_time(stamp - self._tolerance), _time(stamp + self._tolerance))
        return min(partners, key=lambda partner: abs(stamp_of(partner) - stamp), default=None)


def _time(stamp: int) -> Time:
    return Time(nanoseconds=max(stamp, 0), clock_type=ClockType.ROS_TIME)
