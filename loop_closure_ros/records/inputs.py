"""What a recording or a live robot gives the camera stage."""

from collections.abc import Callable
from dataclasses import dataclass

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array, Pose

NANOSECONDS = 1_000_000_000


@dataclass(frozen=True)
class Pixels:
    image: Array  # Grey, uint8.
    depth: Array | None = None  # Metres, as in `Camera.depth_per_range`, float32; 0, NaN or infinity if unknown.
    right: Array | None = None  # The second camera of a stereo pair: grey, uint8.


@dataclass(frozen=True)
class Frame:
    """One image, already paired with its depth or right image."""

    stamp: int
    load: Callable[[], Pixels]  # Decodes on demand, since most frames never become keyframes. May raise InputError.
    optical_frame: str = "camera"
    camera: Camera | None = None
    right_frame: str = ""
    right_camera: Camera | None = None
    T_camera_right: Pose | None = None  # From the calibration; without it, the frame tree is asked.
    view: int = 0  # Which camera of a rig, counted from 0.
    rig: tuple[int, ...] = (0,)  # The numbers of all its cameras.


@dataclass(frozen=True)
class Odometry:
    stamp: int
    T_odom_body: Pose
    odom_frame: str = "odom"
    body_frame: str = "camera"  # Empty if the message names none.
    source: str = "odometry"  # The topic or file, for messages.


@dataclass(frozen=True)
class Transform:
    """One edge of the frame tree."""

    stamp: int
    parent: str
    child: str
    T_parent_child: Pose
    static: bool = True


Event = Frame | Odometry | Transform


def frame_name(name: str) -> str:
    """ROS 1 wrote a slash before frame names."""
    return name.lstrip("/")
