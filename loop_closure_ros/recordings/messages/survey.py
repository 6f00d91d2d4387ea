"""What a bag or a live graph has to offer: its topics, each with its first few messages."""

from dataclasses import dataclass, field
from enum import Enum
from importlib.util import find_spec
from typing import Any

from loop_closure_ros.recordings.messages.topics import TF_STATIC
from loop_closure_ros.recordings.messages.video import Picture, VideoDecoder


class Kind(Enum):
    IMAGE = "image"
    CAMERA_INFO = "calibration"
    ODOMETRY = "odometry"
    POSE = "pose"
    TRANSFORMS = "transforms"


STANDARD_KINDS = {
    "sensor_msgs/msg/Image": Kind.IMAGE,
    "sensor_msgs/msg/CompressedImage": Kind.IMAGE,
    "sensor_msgs/msg/CameraInfo": Kind.CAMERA_INFO,
    "nav_msgs/msg/Odometry": Kind.ODOMETRY,
    "geometry_msgs/msg/PoseStamped": Kind.POSE,
    "geometry_msgs/msg/PoseWithCovarianceStamped": Kind.POSE,
    "tf2_msgs/msg/TFMessage": Kind.TRANSFORMS,
}
FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
BAG_KINDS = STANDARD_KINDS | {FFMPEG_PACKET: Kind.IMAGE}
KINDS = BAG_KINDS if find_spec("ffmpeg_image_transport_msgs") else STANDARD_KINDS  # Those that a node can subscribe to.
SAMPLES = 5
TRANSFORM_SAMPLES = 500  # Many publishers share the topic, and the slowest must show up.


@dataclass
class Topic:
    name: str
    type: str
    reliable: bool | None = None  # Whether all its publishers are; None if that is not known.
    count: int = 0
    samples: list[Any] = field(default_factory=list)
    arrivals: list[int] = field(default_factory=list)  # Of the samples, in nanoseconds.
    senders: dict[str, set[str]] = field(default_factory=dict)  # Of live transforms: the nodes, by child frame.
    _video: VideoDecoder = field(default_factory=VideoDecoder, repr=False, compare=False)

    @property
    def kind(self) -> Kind:
        return BAG_KINDS[self.type]

    @property
    def static(self) -> bool:
        return self.name.endswith(TF_STATIC.lstrip("/"))

    @property
    def is_video(self) -> bool:
        return any(isinstance(sample, Picture) for sample in self.samples)

    @property
    def is_sampled(self) -> bool:
        """Whether it has all the samples that it keeps."""
        return len(self.samples) >= (TRANSFORM_SAMPLES if self.kind is Kind.TRANSFORMS else SAMPLES)

    def add(self, arrival: int, message: Any) -> None:
        self.count += 1
        if self.is_sampled:
            return
        for sample in self._video.decode(message):
            if self.samples and _lacks_picture(self.samples[-1]):  # Video is sampled from its first keyframe on.
                self.samples.pop()
                self.arrivals.pop()
            self.samples.append(sample)
            self.arrivals.append(arrival)


def _lacks_picture(sample: Any) -> bool:
    return isinstance(sample, Picture) and sample.decoded is None
