"""Keyframes: as the camera stage selects them, and as the place stage describes them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array, Pose


class KeyframeId(NamedTuple):
    robot: str
    session: int  # A stretch of unbroken odometry. Unique for its robot; the numbers need not be consecutive.
    number: int  # Counts the session's keyframes from 0.

    @property
    def route(self) -> tuple[str, int]:
        """The robot and session: keyframes that share them are joined by odometry."""
        return self.robot, self.session

    def __str__(self) -> str:
        return f"{self.robot}/{self.session}/{self.number}"


@dataclass(frozen=True)
class KeyframePose:
    """Which keyframe, when and where. Without odometry, the body frame is the optical frame."""

    id: KeyframeId
    frame: int  # Counts the input's images from 0.
    stamp: int
    T_odom_body: Pose | None = None
    T_body_camera: Pose = field(default_factory=lambda: np.eye(4))
    odom_frame: str = "odom"
    body_frame: str = "camera"


@dataclass(frozen=True)
class Keyframe:
    """A selected frame at its working size. `camera` and `depth` fit the size of `image`."""

    pose: KeyframePose
    image: Array  # Grey, uint8.
    camera: Camera | None = None
    depth: Array | None = None  # As in Pixels.
    right: Array | None = None
    right_camera: Camera | None = None
    T_camera_right: Pose | None = None
    preceding: tuple[Array, ...] = ()  # The camera frames just before, oldest first, for back ends that want them.


@dataclass(frozen=True)
class Features:
    """Local features of one image, the most useful first."""

    pixels: Array  # (N, 2) float32.
    sigmas: Array  # (N,) float32: standard deviation of each position, in pixels.
    descriptors: Array  # (N, D): uint8 for packed bits, or float32 of unit length.
    nearness: Array | None = None  # (N, 2) float32: 1 / range in 1/m, and its standard deviation; NaN if unmeasured.

    def __len__(self) -> int:
        return len(self.pixels)

    def select(self, chosen: Array | slice) -> "Features":
        rows = np.arange(len(self))[chosen]  # `take` is several times faster than indexing.
        nearness = None if self.nearness is None else self.nearness.take(rows, 0)
        return Features(self.pixels.take(rows, 0), self.sigmas.take(rows), self.descriptors.take(rows, 0), nearness)


@dataclass(frozen=True)
class View:
    """All that geometry needs of a keyframe."""

    pose: KeyframePose
    size: tuple[int, int]  # Width and height.
    camera: Camera | None
    features: Features
