"""What a bag or a live graph has to offer: its topics, each with its first few messages."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from loop_closure_ros.recordings.messages.topics import TF_STATIC


class Kind(Enum):
    IMAGE = "image"
    CAMERA_INFO = "calibration"
    ODOMETRY = "odometry"
    POSE = "pose"
    TRANSFORMS = "transforms"


KINDS = {
    "sensor_msgs/msg/Image": Kind.IMAGE,
    "sensor_msgs/msg/CompressedImage": Kind.IMAGE,
    "sensor_msgs/msg/CameraInfo": Kind.CAMERA_INFO,
    "nav_msgs/msg/Odometry": Kind.ODOMETRY,
    "geometry_msgs/msg/PoseStamped": Kind.POSE,
    "geometry_msgs/msg/PoseWithCovarianceStamped": Kind.POSE,
    "tf2_msgs/msg/TFMessage": Kind.TRANSFORMS,
}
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

    @property
    def kind(self) -> Kind:
        return KINDS[self.type]

    @property
    def static(self) -> bool:
        return self.name.endswith(TF_STATIC.lstrip("/"))

    @property
    def room(self) -> int:
        """How many more messages it would keep."""
        return (TRANSFORM_SAMPLES if self.kind is Kind.TRANSFORMS else SAMPLES) - len(self.samples)

    def add(self, arrival: int, message: Any) -> None:
        self.count += 1
        if self.room:
            self.samples.append(message)
            self.arrivals.append(arrival)
