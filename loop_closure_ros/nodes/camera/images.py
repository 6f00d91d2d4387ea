"""One camera's topics, as frames for the camera stage."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from rclpy.node import Node

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.nodes.camera.feeds import Feed, resolved_topics
from loop_closure_ros.nodes.camera.frame_queue import FrameQueue
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.recordings.messages.cameras import CameraMessages
from loop_closure_ros.recordings.messages.survey import Kind
from loop_closure_ros.recordings.messages.video import with_video_decoded
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.recordings.pairing import TOLERANCE
from loop_closure_ros.records.inputs import Frame
from loop_closure_ros.warning_log import WarningLog

if TYPE_CHECKING:
    from loop_closure_ros.nodes.camera.pairing import Pairing

IMAGE_QUEUE = 10
POSE_QUEUE = 500
PARTNER_SECONDS = 0.2  # After the images' topic is found, for that of depth or the right camera to be found too.
RECTIFIED = {"auto": None, "raw": False, "rectified": True}

log = logging.getLogger(__name__)


class CameraImages:
    """Images are subscribed to last, once the driver's other topics are known."""

    def __init__(
        self, node: Node, config: Config, view: int, warnings: WarningLog, take: Callable[[Frame], None]
    ) -> None:
        self._node = node
        self._view = view
        self._rig = config.cameras
        self._warnings = warnings
        self._take = take
        config = config.of_camera(view)
        self._wanted = config.sensor
        if config.sensor in TOLERANCE and not find_spec("message_filters"):
            raise ParameterError(f"sensor is '{config.sensor}', which needs the ROS package message_filters")
        topics = self.topics = resolved_topics(node, config.topics, remapped=view == 0)
        if (config.sensor == "rgbd" and not topics.depth) or (config.sensor == "stereo" and not topics.right):
            raise ParameterError(f"sensor is '{config.sensor}', but the parameter for its second topic is empty")
        options = RecordingOptions(
            camera=config.calibration or None,
            rectified=RECTIFIED[config.topics.lens],
            depth_scale=config.topics.depth_scale or None,
        )
        self._messages = CameraMessages(topics, warnings, options)
        self.sensor = ""  # Settled when images start.
        self.last_image = time.monotonic()
        self.frames = FrameQueue(node, self._deliver, IMAGE_QUEUE, POSE_QUEUE)
        self._images_found_at: float | None = None
        self._pairing: Pairing | None = None
        self._feeds = [Feed(node, [topics.camera_info], [Kind.CAMERA_INFO], self._messages.add_info, 1)]
        self._images = self._image_feed(topics.image, "compressed", self._on_image)
        self._partners: dict[str, Feed] = {}  # By sensor, the preferred one first.
        if config.sensor in ("auto", "rgbd") and topics.depth:
            self._partners["rgbd"] = self._image_feed(topics.depth, "compressedDepth", self._on_partner)
        if config.sensor in ("auto", "stereo") and topics.right:
            self._partners["stereo"] = self._image_feed(topics.right, "compressed", self._on_partner)

    @property
    def is_published(self) -> bool:
        return self._images.on_offer() is not None

    @property
    def is_starting(self) -> bool:
        return self._images_found_at is not None and not self.sensor

    def poll(self) -> None:
        if not self.sensor and self._driver_is_known():
            self._start_sensor(self._choose_sensor())
        for feed in self._feeds:
            feed.poll()
        if self._pairing:
            self._pairing.deliver_ready()

    def _image_feed(self, topic: str, transport: str, callback: Callable[[Any], None]) -> Feed:
        callback = with_video_decoded(callback)
        return Feed(self._node, [topic, f"{topic}/{transport}"], [Kind.IMAGE], callback, IMAGE_QUEUE)

    def _driver_is_known(self) -> bool:
        if self._images_found_at is None:
            if not self.is_published:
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

            self._pairing = Pairing(TOLERANCE[sensor], self.frames.add)
            self._feeds.append(self._partners[sensor])
        self._feeds.append(self._images)
        log.info("the sensor%s is %s", f" of camera{self._view}" if self._view else "", sensor)

    def _on_image(self, image: Any) -> None:
        self.last_image = time.monotonic()
        if self._pairing:
            self._pairing.add_image(image)
        else:
            self.frames.add(image, None)

    def _on_partner(self, partner: Any) -> None:
        assert self._pairing
        self._pairing.add_partner(partner)

    def _deliver(self, image: Any, partner: Any) -> None:
        if self._pairing and partner is None:
            self._warn_of_unpaired_image()
        if self.sensor == "rgbd":
            frame = self._messages.frame(image, depth=partner)
        else:
            frame = self._messages.frame(image, right=partner)
        self._take(replace(frame, view=self._view, rig=self._rig))

    def _warn_of_unpaired_image(self) -> None:
        topic = self.topics.depth if self.sensor == "rgbd" else self.topics.right
        milliseconds = TOLERANCE[self.sensor] // 1_000_000
        self._warnings.report(
            "unpaired images",
            f"{topic} has no message within {milliseconds} ms of an image on {self.topics.image}, which goes on alone",
        )
