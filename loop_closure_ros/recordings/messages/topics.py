"""The topics that one camera is read from."""

import re
from dataclasses import dataclass

TF = "/tf"
TF_STATIC = "/tf_static"
RECTIFIED_WORDS = {"rect", "rectified", "undistort", "undistorted"}


@dataclass(frozen=True)
class Topics:
    """The defaults are the names that the camera node subscribes to. An empty name means that there is none."""

    image: str = "image"
    camera_info: str = "camera_info"
    depth: str = "depth"
    right: str = "right/image"
    right_camera_info: str = "right/camera_info"
    odometry: str = "odom"

    @classmethod
    def of_camera(cls, view: int) -> "Topics":
        """The names under which a rig's camera is written."""
        if view == 0:
            return cls()
        return cls(**{field: f"camera{view}/{name}" for field, name in vars(cls()).items() if field != "odometry"})


def names_rectified(topic: str) -> bool:
    """Whether a name such as `image_rect_color` or `image_undistorted` says that the images are rectified."""
    return bool(RECTIFIED_WORDS & set(words(topic)))


def words(topic: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", topic.lower())


def without_transport(topic: str) -> str:
    """The base topic, to which each image_transport plug-in adds its name."""
    return re.sub(r"/(compressed|compressedDepth|zstd|ffmpeg|h264|h265)$", "", topic)
