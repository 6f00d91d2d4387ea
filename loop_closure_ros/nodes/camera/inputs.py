"""The robot's topics, as events for the camera stage."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node

from loop_closure_ros.errors import InputError, ParameterError
from loop_closure_ros.intake.timeline import MIN_REWIND
from loop_closure_ros.nodes.camera.feeds import Feed, offers
from loop_closure_ros.nodes.camera.images import POSE_QUEUE, CameraImages
from loop_closure_ros.nodes.common.channels import TF, TF_STATIC
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.recordings.messages.reading import odometry_from_message, stamp_of, transforms_from_message
from loop_closure_ros.recordings.messages.survey import Kind
from loop_closure_ros.records.inputs import Event, Frame
from loop_closure_ros.warning_log import WarningLog


class CameraInputs:
    """Call `poll` a few times a second."""

    def __init__(self, node: Node, config: Config, warnings: WarningLog, take: Callable[[Event], None]) -> None:
        self._node = node
        self._warnings = warnings
        self._take = take
        self._cameras = [CameraImages(node, config, view, warnings, self._on_frame) for view in config.cameras]
        images = [camera.topics.image for camera in self._cameras]
        if len(set(images)) < len(images):
            raise ParameterError(f"each camera of the rig needs an image topic of its own, not {', '.join(images)}")
        self.topics = self._cameras[0].topics
        self.image_stamp = 0  # Of the newest that was taken in.
        self.odometry_stamp = 0
        for only_new in (False, True):  # A bag may replay static transforms without latching them.
            TF_STATIC.subscribe(node, partial(self._on_transforms, True), only_new=only_new)
        self._feeds = [Feed(node, [TF.name], [Kind.TRANSFORMS], partial(self._on_transforms, False), POSE_QUEUE)]
        if config.odometry.source in ("auto", "topic"):
            kinds = Kind.ODOMETRY, Kind.POSE
            self._feeds.append(Feed(node, [self.topics.odometry], kinds, self._on_odometry, POSE_QUEUE))

    @property
    def sensor(self) -> str:
        """That of each camera that has started. Empty until all that are published have."""
        if any(camera.is_starting for camera in self._cameras):
            return ""
        return " + ".join(camera.sensor for camera in self._cameras if camera.sensor)

    @property
    def last_image(self) -> float:
        return max(camera.last_image for camera in self._cameras)

    def poll(self) -> None:
        for feed in self._feeds:
            feed.poll()
        for camera in self._cameras:
            camera.poll()

    def explain_silence(self) -> str:
        """What to say when no image comes."""
        own = (self.topics.image, self.topics.depth, self.topics.right)
        published = [offer.topic for offer in offers(self._node, [Kind.IMAGE])]
        others = [topic for topic in published if topic not in own and not topic.endswith("/match_image")]
        cause = "its publisher is silent" if self._cameras[0].is_published else "nothing publishes it"
        text = f"no image comes on {self.topics.image}: {cause}"
        if others:
            text += f"; images are on {', '.join(others)}: set topics.image"
        return text

    def _on_frame(self, frame: Frame) -> None:
        if not 0 < self.image_stamp - frame.stamp < MIN_REWIND:
            self.image_stamp = frame.stamp
        self._take(frame)

    def _note_pose(self) -> None:
        for camera in self._cameras:
            camera.frames.note_pose()

    def _on_odometry(self, message: Any) -> None:
        self._note_pose()
        self.odometry_stamp = stamp_of(message)
        try:
            odometry = odometry_from_message(message, self.topics.odometry)
        except InputError as error:
            self._warnings.report("refused poses", f"{self.topics.odometry} is refused: {error}")
        else:
            self._take(odometry)

    def _on_transforms(self, static: bool, message: Any) -> None:
        self._note_pose()
        for transform in transforms_from_message(message, static, self._warnings):
            self._take(transform)
