"""Turns a bag's messages into events, in order and in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.messages.cameras import CameraMessages
from loop_closure_ros.recordings.messages.reading import odometry_from_message, stamp_of, transforms_from_message
from loop_closure_ros.recordings.messages.survey import Kind, Topic
from loop_closure_ros.recordings.messages.topics import Topics
from loop_closure_ros.recordings.pairing import TOLERANCE
from loop_closure_ros.records.inputs import Event, Frame, Pixels
from loop_closure_ros.warning_log import WarningLog

MAX_HELD_IMAGES = 30  # On either side of a pair: a second of lag at the usual frame rate.
MAX_HELD_MESSAGES = 5000


class _Held(NamedTuple):
    topic: Topic
    message: Any


class BagCamera:
    """Pairs one camera's images with its calibration, and with its depth or right images."""

    def __init__(self, topics: Topics, camera: CameraMessages, warnings: WarningLog, view: int = 0) -> None:
        self.view = view
        self.topics = topics
        self.partner_topic = topics.depth or topics.right
        self.partners: deque[Any] = deque(maxlen=2 * MAX_HELD_IMAGES)
        self.held_images = 0
        self._camera = camera
        self._warnings = warnings
        self._tolerance = TOLERANCE["rgbd" if topics.depth else "stereo"]
        self._last_stamp = -1

    def must_wait(self, image: Any) -> bool:
        partner_passed = bool(self.partners) and stamp_of(self.partners[-1]) >= stamp_of(image)
        return self.held_images == 1 or (bool(self.partner_topic) and not partner_passed)

    def add_info(self, topic: str, message: Any) -> None:
        if topic in (self.topics.camera_info, self.topics.right_camera_info):
            self._camera.add_info(message, right=topic == self.topics.right_camera_info)

    def frame(self, image: Any, following: Iterable[_Held]) -> Frame:
        return self._unreadable(image) if isinstance(image, InputError) else self._frame(image, following)

    def _frame(self, image: Any, following: Iterable[_Held]) -> Frame:
        stamp = stamp_of(image)
        unstamped = stamp == self._last_stamp == 0  # A stamp that stays zero fits every partner.
        self._last_stamp = stamp
        for topic, message in following:
            if topic.kind is Kind.CAMERA_INFO and stamp_of(message) == stamp:
                self.add_info(topic.name, message)
        partner = min(self.partners, key=lambda message: abs(stamp_of(message) - stamp), default=None)
        if partner is not None and not unstamped and abs(stamp_of(partner) - stamp) <= self._tolerance:
            while self.partners[0] is not partner:
                self.partners.popleft()
            if self.topics.depth:
                return self._camera.frame(image, depth=partner)
            return self._camera.frame(image, right=partner)
        if self.partner_topic:
            self._warnings.report(
                "unpaired",
                f"some images on {self.topics.image} have none on {self.partner_topic} within "
                f"{self._tolerance / 1e6:g} ms, and are used alone",
            )
        return self._camera.frame(image)

    def _unreadable(self, error: InputError) -> Frame:
        """It still counts as a frame."""

        def load() -> Pixels:
            raise InputError(f"{self.topics.image}: {error}")

        self._last_stamp += 1
        return Frame(self._last_stamp, load)


class BagEvents:
    """An image is held until its depth or right image, and a calibration sent just after it, have had time to come.

    The messages behind it are held too, so that a jump in time stays between the same messages.
    """

    def __init__(self, cameras: Sequence[BagCamera], warnings: WarningLog) -> None:
        self._cameras = {camera.topics.image: camera for camera in cameras}
        self._rig = tuple(camera.view for camera in cameras)
        self._warnings = warnings
        self._held: deque[_Held] = deque()

    def convert(self, messages: Iterable[tuple[Topic, Any]]) -> Iterator[Event]:
        for topic, message in messages:
            self._take(topic, message)
            while self._held and not self._must_wait(self._held[0]):
                yield from self._release()
        while self._held:
            yield from self._release()

    def _take(self, topic: Topic, message: Any) -> None:
        paired = [camera for camera in self._cameras.values() if camera.partner_topic == topic.name]
        if topic.name in self._cameras:
            self._cameras[topic.name].held_images += 1
            self._held.append(_Held(topic, message))
        elif isinstance(message, InputError):
            self._warnings.report("bad message", f"{topic.name}: {message}")
        elif paired:
            for camera in paired:
                camera.partners.append(message)
        else:
            self._held.append(_Held(topic, message))

    def _must_wait(self, first: _Held) -> bool:
        if first.topic.name not in self._cameras or isinstance(first.message, InputError):
            return False
        most_images = max(camera.held_images for camera in self._cameras.values())
        if most_images > MAX_HELD_IMAGES or len(self._held) > MAX_HELD_MESSAGES:
            return False
        return self._cameras[first.topic.name].must_wait(first.message)

    def _release(self) -> Iterator[Event]:
        topic, message = self._held.popleft()
        if topic.name in self._cameras:
            camera = self._cameras[topic.name]
            camera.held_images -= 1
            yield replace(camera.frame(message, self._held), view=camera.view, rig=self._rig)
        elif topic.kind is Kind.CAMERA_INFO:
            for camera in self._cameras.values():
                camera.add_info(topic.name, message)
        elif topic.kind is Kind.TRANSFORMS:
            yield from transforms_from_message(message, topic.static, self._warnings)
        else:
            try:
                yield odometry_from_message(message, topic.name)
            except InputError as error:
                self._warnings.report("bad odometry", f"{topic.name} is refused: {error}")
