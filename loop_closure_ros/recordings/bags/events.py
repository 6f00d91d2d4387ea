"""Turns a bag's messages into events, in order and in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.messages.cameras import CameraMessages
from loop_closure_ros.recordings.messages.reading import odometry_from_message, stamp_of, transforms_from_message
from loop_closure_ros.recordings.messages.survey import Kind, Topic
from loop_closure_ros.recordings.messages.topics import Topics
from loop_closure_ros.recordings.pairing import TOLERANCE
from loop_closure_ros.records.inputs import Event, Frame, Pixels
from loop_closure_ros.troubles import Troubles

MAX_HELD_IMAGES = 30  # On either side of a pair: a second of lag at the usual frame rate.
MAX_HELD_MESSAGES = 5000


class _Held(NamedTuple):
    topic: Topic
    message: Any


class BagEvents:
    """An image is held until its depth or right image, and a calibration sent just after it, have had time to come.

    The messages behind it are held too, so that a jump in time stays between the same messages.
    """

    def __init__(self, topics: Topics, camera: CameraMessages, troubles: Troubles) -> None:
        self._topics = topics
        self._camera = camera
        self._troubles = troubles
        self._partner_topic = topics.depth or topics.right
        self._tolerance = TOLERANCE["rgbd" if topics.depth else "stereo"]
        self._partners: deque[Any] = deque(maxlen=2 * MAX_HELD_IMAGES)
        self._held: deque[_Held] = deque()
        self._held_images = 0
        self._last_stamp = -1

    def convert(self, messages: Iterable[tuple[Topic, Any]]) -> Iterator[Event]:
        for topic, message in messages:
            if isinstance(message, InputError) and topic.name != self._topics.image:
                self._troubles.report("bad message", f"{topic.name}: {message}")
            elif topic.name == self._partner_topic:
                self._partners.append(message)
            else:
                self._held.append(_Held(topic, message))
                self._held_images += topic.name == self._topics.image
            while self._held and not self._must_wait(self._held[0]):
                yield from self._release()
        while self._held:
            yield from self._release()

    def _must_wait(self, first: _Held) -> bool:
        if first.topic.name != self._topics.image or isinstance(first.message, InputError):
            return False
        if self._held_images > MAX_HELD_IMAGES or len(self._held) > MAX_HELD_MESSAGES:
            return False
        partner_passed = bool(self._partners) and stamp_of(self._partners[-1]) >= stamp_of(first.message)
        return self._held_images == 1 or (bool(self._partner_topic) and not partner_passed)

    def _release(self) -> Iterator[Event]:
        topic, message = self._held.popleft()
        if topic.name == self._topics.image:
            self._held_images -= 1
            yield self._unreadable(message) if isinstance(message, InputError) else self._frame(message)
        elif topic.kind is Kind.CAMERA_INFO:
            self._camera.add_info(message, right=topic.name == self._topics.right_camera_info)
        elif topic.kind is Kind.TRANSFORMS:
            yield from transforms_from_message(message, topic.static, self._troubles)
        else:
            try:
                yield odometry_from_message(message, topic.name)
            except InputError as error:
                self._troubles.report("bad odometry", f"{topic.name} is refused: {error}")

    def _frame(self, image: Any) -> Frame:
        stamp = stamp_of(image)
        unstamped = stamp == self._last_stamp == 0  # A stamp that stays zero fits every partner.
        self._last_stamp = stamp
        for topic, message in self._held:
            if topic.kind is Kind.CAMERA_INFO and stamp_of(message) == stamp:
                self._camera.add_info(message, right=topic.name == self._topics.right_camera_info)
        partner = min(self._partners, key=lambda message: abs(stamp_of(message) - stamp), default=None)
        if partner is not None and not unstamped and abs(stamp_of(partner) - stamp) <= self._tolerance:
            while self._partners[0] is not partner:
                self._partners.popleft()
            if self._topics.depth:
                return self._camera.frame(image, depth=partner)
            return self._camera.frame(image, right=partner)
        if self._partner_topic:
            self._troubles.report(
                "unpaired",
                f"some images on {self._topics.image} have none on {self._partner_topic} within "
                f"{self._tolerance / 1e6:g} ms, and are used alone",
            )
        return self._camera.frame(image)

    def _unreadable(self, error: InputError) -> Frame:
        """It still counts as a frame."""

        def load() -> Pixels:
            raise InputError(f"{self._topics.image}: {error}")

        self._last_stamp += 1
        return Frame(self._last_stamp, load)
