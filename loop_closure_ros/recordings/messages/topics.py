"""The topics that one camera rig is read from."""

import re
from dataclasses import dataclass

TF, TF_STATIC = "/tf", "/tf_static"


@dataclass(frozen=True)
class Topics:
    """The defaults are the names that the camera node subscribes to. An empty name means that there is none."""

    image: str = "image"
    camera_info: str = "camera_info"
    depth: str = "depth"
    right: str = "right/image"
    right_camera_info: str = "right/camera_info"
    odometry: str = "odom"


def names_rectified(topic: str) -> bool:
    """Whether a name such as `image_rect_color` says that the images are rectified."""
    return bool({"rect", "rectified"} & set(words(topic)))


def words(topic: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", topic.lower())


def without_transport(topic: str) -> str:
    return re.sub(r"/compressed(Depth)?$", "", topic)
