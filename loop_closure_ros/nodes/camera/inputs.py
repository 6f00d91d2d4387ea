"""The robot's topics, as events for the camera stage."""

import logging
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from cv_bridge import CvBridge
from rclpy.node import Node

from loop_closure_ros.errors import InputError, ParameterError
from loop_closure_ros.intake.troubles import Troubles
from loop_closure_ros.nodes.camera.feeds import Feed, offers, resolved_topics
from loop_closure_ros.nodes.common.channels import TF, TF_STATIC
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.recordings.messages.cameras import CameraMessages
from loop_closure_ros.recordings.messages.reading import odometry_from_message, stamp_of, transforms_from_message
from loop_closure_ros.recordings.messages.survey import Kind
from loop_closure_ros.recordings.messages.video import with_video_decoded
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.recordings.pairing import TOLERANCE
from loop_closure_ros.records.inputs import Event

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
        self._node, self._troubles, self._take, self._wanted = node, troubles, take, config.sensor
        if config.sensor in TOLERANCE and not find_spec("message_filters"):
            raise ParameterError(f"sensor is '{config.sensor}', which needs the ROS package message_filters")
        self.topics = topics = resolved_topics(node, config.topics)
        options = RecordingOptions(
            camera=config.calibration or None,
            rectified=RECTIFIED[config.topics.lens],
            depth_scale=config.topics.depth_scale or None,
        )
        self._messages = CameraMessages(topics, CvBridge().imgmsg_to_cv2, troubles, options)
        self.sensor = ""  # Settled when images start.
        self.image_stamp = self.odometry_stamp = 0  # Of the newest that were taken in.
        self.last_image = time.monotonic()
        self._found: float | None = None  # When the images' topic was.
        self._pairing: Pairing | None = None
        for only_new in (False, True):  # A bag may replay static transforms without latching them.
            TF_STATIC.subscribe(node, partial(self._on_transforms, True), only_new=only_new)
        self._feeds = [
            Feed(node, [TF.name], [Kind.TRANSFORMS], partial(self._on_transforms, False), POSE_QUEUE),
            Feed(node, [topics.camera_info], [Kind.CAMERA_INFO], self._messages.add_info, 1),
        ]
        if config.odometry.source in ("auto", "topic"):
            self._feeds.append(Feed(node, [topics.odometry], [Kind.ODOMETRY, Kind.POSE], self._on_odometry, POSE_QUEUE))
        self._images = self._image_feed(topics.image, "compressed", self._on_image)

    def poll(self) -> None:
        if self._found is None and self._images.on_offer():
            self._found = time.monotonic()
        grace = PARTNER_SECONDS if self._wanted == "auto" else 0
        if not self.sensor and self._found is not None and time.monotonic() - self._found >= grace:
            self._settle_sensor()
        for feed in self._feeds:
            feed.poll()
        if self._pairing:
            self._pairing.give_up_on_old()

    def silence(self) -> str:
        """What to say when no image comes."""
        own = (self.topics.image, self.topics.depth, self.topics.right)
        others = [each.topic for each in offers(self._node, [Kind.IMAGE]) if each.topic not in own]
        others = [topic for topic in others if not topic.endswith("/match_image")]
        cause = "its publisher is silent" if self._images.on_offer() else "nothing publishes it"
        advice = f"; images are on {', '.join(others)}: set topics.image" if others else ""
        return f"no image comes on {self.topics.image}: {cause}{advice}"

    def _image_feed(self, topic: str, transport: str, callback: Callable[[Any], None]) -> Feed:
        callback = with_video_decoded(callback)
        return Feed(self._node, [topic, f"{topic}/{transport}"], [Kind.IMAGE], callback, IMAGE_QUEUE)

    def _settle_sensor(self) -> None:
        partners = {
            "rgbd": self._image_feed(self.topics.depth, "compressedDepth", self._on_partner),
            "stereo": self._image_feed(self.topics.right, "compressed", self._on_partner),
        }
        self.sensor = self._wanted
        if self.sensor == "auto":
            self.sensor = next((sensor for sensor, feed in partners.items() if feed.on_offer()), "mono")
            if self.sensor != "mono" and not find_spec("message_filters"):
                log.warning("%s needs the ROS package message_filters, which is missing; using mono", self.sensor)
                self.sensor = "mono"
        if self.sensor == "stereo":
            add_info = partial(self._messages.add_info, right=True)
            self._feeds.append(Feed(self._node, [self.topics.right_camera_info], [Kind.CAMERA_INFO], add_info, 1))
        if self.sensor != "mono":
            from loop_closure_ros.nodes.camera.pairing import Pairing

            self._pairing = Pairing(TOLERANCE[self.sensor], self._deliver)
            self._feeds.append(partners[self.sensor])
        self._feeds.append(self._images)
        log.info("the sensor is %s", self.sensor)

    def _on_image(self, image: Any) -> None:
        self.last_image = time.monotonic()
        if self._pairing:
            self._pairing.add_image(image)
        else:
            self._deliver(image, None)

    def _on_partner(self, partner: Any) -> None:
        assert self._pairing
        self._pairing.add_partner(partner)

    def _deliver(self, image: Any, partner: Any) -> None:
        depth, right = (partner, None) if self.sensor == "rgbd" else (None, partner)
        if self._pairing and partner is None:
            topic = self.topics.depth if self.sensor == "rgbd" else self.topics.right
            near = f"within {TOLERANCE[self.sensor] // 1_000_000} ms of an image on {self.topics.image}"
            self._troubles.report("unpaired images", f"{topic} has no message {near}, which goes on alone")
        self.image_stamp = stamp_of(image)
        self._take(self._messages.frame(image, depth, right))

    def _on_odometry(self, message: Any) -> None:
        self.odometry_stamp = stamp_of(message)
        try:
            odometry = odometry_from_message(message, self.topics.odometry)
        except InputError as error:
            self._troubles.report("refused poses", f"{self.topics.odometry} is refused: {error}")
        else:
            self._take(odometry)

    def _on_transforms(self, static: bool, message: Any) -> None:
        for transform in transforms_from_message(message, static, self._troubles):
            self._take(transform)
