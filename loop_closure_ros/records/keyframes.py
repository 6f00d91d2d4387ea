"""Keyframes: as the camera stage selects them, and as the place stage describes them."""

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array, Pose

RICH_FEATURES = 240
MIN_MEASURED_FEATURES = 15

SessionId = tuple[str, int]  # The robot, and its session.


class KeyframeId(NamedTuple):
    robot: str
    session: int  # A stretch of unbroken odometry. Unique for its robot; the numbers need not be consecutive.
    number: int  # Counts the session's keyframes from 0.

    @property
    def session_id(self) -> SessionId:
        return self.robot, self.session

    def __str__(self) -> str:
        return f"{self.robot}/{self.session}/{self.number}"


class ViewId(NamedTuple):
    keyframe: KeyframeId
    view: int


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
    view: int = 0  # The camera of a rig that `T_body_camera` places. All other fields are the same for each.

    @property
    def view_id(self) -> ViewId:
        return ViewId(self.id, self.view)


@dataclass(frozen=True)
class Lag:
    """From a keyframe's stamp to that of one of its images. The view's `T_body_camera` includes the motion."""

    nanoseconds: int = 0
    T_body_then: Pose = field(default_factory=lambda: np.eye(4))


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
    lag: Lag = Lag()
    others: tuple["Keyframe", ...] = ()  # The same moment from a rig's other cameras, by rising `pose.view`.

    @property
    def views(self) -> tuple["Keyframe", ...]:
        return self, *self.others


@dataclass(frozen=True)
class Features:
    """Local features of one image, the most useful first."""

    pixels: Array  # (N, 2) float32.
    sigmas: Array  # (N,) float32: standard deviation of each position, in pixels.
    descriptors: Array  # (N, D): uint8 for packed bits, or float32 of unit length.
    inverse_depths: Array | None = None  # (N, 2) float32: 1 / range, and its standard deviation; NaN if unknown.
    kind: str = "orb"  # As `Config.feature_kind` names it.

    def __len__(self) -> int:
        return len(self.pixels)

    def select(self, chosen: Array | slice) -> "Features":
        rows = np.arange(len(self))[chosen]  # `take` is several times faster than indexing.
        inverse_depths = None if self.inverse_depths is None else self.inverse_depths.take(rows, 0)
        descriptors = self.descriptors.take(rows, 0)
        return Features(self.pixels.take(rows, 0), self.sigmas.take(rows), descriptors, inverse_depths, self.kind)


class Unit(Enum):
    """Where the unit of a view's inverse depths comes from."""

    SENSOR = "sensor"  # Metres, by depth or stereo.
    ODOMETRY = "odometry"  # Metres, as nearly as the odometry of the last few steps has them.
    ARBITRARY = "arbitrary"


@dataclass(frozen=True)
class View:
    """All that geometry needs of one camera's view of a keyframe."""

    pose: KeyframePose
    size: tuple[int, int]  # Width and height.
    camera: Camera | None
    features: Features
    unit: Unit = Unit.ARBITRARY
    velocity: Array = field(default_factory=lambda: np.zeros(6))  # Of the camera, in its own frame, per second.

    @property
    def is_rich(self) -> bool:
        """Whether a view of the same place could hardly fail to match it."""
        return len(self.features) >= RICH_FEATURES

    def with_unit(self, metric_odometry: bool) -> "View":
        """For a view whose inverse depths, if any, are a sensor's. Too few are of no use."""
        depths = self.features.inverse_depths
        if depths is not None and np.isfinite(depths[:, 0]).sum() >= MIN_MEASURED_FEATURES:
            return replace(self, unit=Unit.SENSOR)
        metric = metric_odometry and self.pose.T_odom_body is not None
        return replace(self.with_inverse_depths(None), unit=Unit.ODOMETRY if metric else Unit.ARBITRARY)

    def with_inverse_depths(self, inverse_depths: Array | None) -> "View":
        return replace(self, features=replace(self.features, inverse_depths=inverse_depths))
