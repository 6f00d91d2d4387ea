"""The robot's topics, as events for the camera stage."""

import logging
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from rclpy.node import Node

from loop_closure_ros.errors import InputError, ParameterError
from loop_closure_ros.nodes.camera.feeds import Feed, offers, resolved_topics
from loop_closure_ros.nodes.camera.frame_queue import FrameQueue
from loop_closure_ros.nodes.common.channels import TF, TF_STATIC
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.recordings.messages.cameras import CameraMessages
from loop_closure_ros.recordings.messages.reading import odometry_from_message, stamp_of, transforms_from_message
from loop_closure_ros.recordings.messages.survey import Kind
from loop_closure_ros.recordings.messages.video import with_video_decoded
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.recordings.pairing import TOLERANCE
from loop_closure_ros.records.inputs import Event
from loop_closure_ros.troubles import Troubles

if TYPE_CHECKING:
    from loop_closure_ros.nodes.camera.pairing import Pairing

IMAGE_QUEUE = 10
POSE_QUEUE = 500
PARTNER_SECONDS = 0.2  # After the images' topic is found, for that of depth or the right camera to be found too.
RECTIFIED = {"auto": None, "raw": False, "rectified": True}

log = logging.getLogger(__name__)


class CameraInputs:
    """Call `poll` a few times a second. Images are subscribed to last, once the driver's other topics are known."""

    def __init__(self, node: Node, config: Config, troubles: Troubles, take: Callable[[Event], None]) -> None:
        self._node = node
        self._troubles = troubles
        self._take = take
        self._wanted = config.sensor
        if config.sensor in TOLERANCE and not find_spec("message_filters"):
            raise ParameterError(f"sensor is '{config.sensor}', which needs the ROS package message_filters")
        topics = resolved_topics(node, config.topics)
        self.topics = topics
        options = RecordingOptions(
            camera=config.calibration or None,
            rectified=RECTIFIED[config.topics.lens],
            depth_scale=config.topics.depth_scale or None,
        )
        self._messages = CameraMessages(topics, troubles, options)
        self.sensor = ""  # Settled when images start.
        self.image_stamp = 0  # Of the newest that was taken in.
        self.odometry_stamp = 0
        self.last_image = time.monotonic()
        self._images_found_at: float | None = None
        self._pairing: Pairing | None = None
        self._frames = FrameQueue(node, self._deliver, IMAGE_QUEUE, POSE_QUEUE)
        for only_new in (False, True):  # A bag may replay static transforms without latching them.
            TF_STATIC.subscribe(node, partial(self._on_transforms, True), only_new=only_new)
        self._feeds = [
            Feed(node, [TF.name], [Kind.TRANSFORMS], partial(self._on_transforms, False), POSE_QUEUE),
            Feed(node, [topics.camera_info], [Kind.CAMERA_INFO], self._messages.add_info, 1),
        ]
        if config.odometry.source in ("auto", "topic"):
            self._feeds.append(Feed(node, [topics.odometry], [Kind.ODOMETRY, Kind.POSE], self._on_odometry, POSE_QUEUE))
        self._images = self._image_feed(topics.image, "compressed", self._on_image)
        self._partners: dict[str, Feed] = {}  # By sensor, the preferred one first.
        if config.sensor in ("auto", "rgbd"):
            self._partners["rgbd"] = self._image_feed(topics.depth, "compressedDepth", self._on_partner)
        if config.sensor in ("auto", "stereo"):
            self._partners["stereo"] = self._image_feed(topics.right, "compressed", self._on_partner)

    def poll(self) -> None:
        if not self.sensor and self._driver_is_known():
            self._start_sensor(self._choose_sensor())
        for feed in self._feeds:
            feed.poll()
        if self._pairing:
            self._pairing.deliver_ready()

    def explain_silence(self) -> str:
        """What to say when no image comes."""
        own = (self.topics.image, self.topics.depth, self.topics.right)
        published = [offer.topic for offer in offers(self._node, [Kind.IMAGE])]
        others = [topic for topic in published if topic not in own and not topic.endswith("/match_image")]
        cause = "its publisher is silent" if self._images.on_offer() else "nothing publishes it"
        text = f"no image comes on {self.topics.image}: {cause}"
        if others:
            text += f"; images are on {', '.join(others)}: set topics.image"
        return text

    def _image_feed(self, topic: str, transport: str, callback: Callable[[Any], None]) -> Feed:
        callback = with_video_decoded(callback)
        return Feed(self._node, [topic, f"{topic}/{transport}"], [Kind.IMAGE], callback, IMAGE_QUEUE)

    def _driver_is_known(self) -> bool:
        if self._images_found_at is None:
            if self._images.on_offer() is None:
                return False
            self._images_found_at = time.monotonic()
        return self._wanted != "auto" or time.monotonic() - self._images_found_at >= PARTNER_SECONDS

    def _choose_sensor(self) -> str:
        if self._wanted != "auto":
            return self._wanted
        published = [sensor for sensor, feed in self._partners.items() if feed.on_offer()]
        if not published:
            return "mono"
        if not find_spec("message_filters"):
            log.warning("%s needs the ROS package message_filters, which is missing; using mono", published[0])
            return "mono"
        return published[0]

    def _start_sensor(self, sensor: str) -> None:
        self.sensor = sensor
        for other, feed in self._partners.items():
            if other != sensor:
                feed.unsubscribe()
        if sensor == "stereo":
            add_info = partial(self._messages.add_info, right=True)
            self._feeds.append(Feed(self._node, [self.topics.right_camera_info], [Kind.CAMERA_INFO], add_info, 1))
        if sensor != "mono":
            from loop_closure_ros.nodes.camera.pairing import Pairing

            self._pairing = Pairing(TOLERANCE[sensor], self._frames.add)
            self._feeds.append(self._partners[sensor])
        self._feeds.append(self._images)
        log.info("the sensor is %s", sensor)

    def _on_image(self, image: Any) -> None:
        self.last_image = time.monotonic()
        if self._pairing:
            self._pairing.add_image(image)
        else:
            self._frames.add(image, None)

    def _on_partner(self, partner: Any) -> None:
        assert self._pairing
        self._pairing.add_partner(partner)

    def _deliver(self, image: Any, partner: Any) -> None:
        if self._pairing and partner is None:
            self._warn_of_unpaired_image()
        self.image_stamp = stamp_of(image)
        if self.sensor == "rgbd":
            frame = self._messages.frame(image, depth=partner)
        else:
            frame = self._messages.frame(image, right=partner)
        self._take(frame)

    def _warn_of_unpaired_image(self) -> None:
        topic = self.topics.depth if self.sensor == "rgbd" else self.topics.right
        milliseconds = TOLERANCE[self.sensor] // 1_000_000
        self._troubles.report(
            "unpaired images",
            f"{topic} has no message within {milliseconds} ms of an image on {self.topics.image}, which goes on alone",
        )

    def _on_odometry(self, message: Any) -> None:
        self._frames.note_pose()
        self.odometry_stamp = stamp_of(message)
        try:
            odometry = odometry_from_message(message, self.topics.odometry)
        except InputError as error:
            self._troubles.report("refused poses", f"{self.topics.odometry} is refused: {error}")
        else:
            self._take(odometry)

    def _on_transforms(self, static: bool, message: Any) -> None:
        self._frames.note_pose()
        for transform in transforms_from_message(message, static, self._troubles):
            self._take(transform)
