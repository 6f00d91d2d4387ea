"""Events from the arrays that a caller of the Python API holds."""

import math

import cv2
import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.pixels import check_size, eight_bit, metres
from loop_closure_ros.records.inputs import NANOSECONDS, Event, Frame, Odometry, Pixels

MAX_SECONDS = 2**63 // NANOSECONDS


def events_from_arrays(
    image: Array, seconds: float, camera: Camera | None, T_odom_camera: Pose | None, depth: Array | None
) -> list[Event]:
    """The arrays are copied: a frame may have to wait, and drivers use their buffers again."""
    if not math.isfinite(seconds) or abs(seconds) > MAX_SECONDS:
        raise InputError(f"the stamp must be in seconds, but it is {seconds}")
    if depth is not None and depth.dtype.kind != "f":
        raise InputError(f"depth must be in metres, as floating-point values, not {depth.dtype}")
    if camera is not None and not isinstance(camera, Camera):
        raise InputError(f"the calibration must be a Camera(width, height, fx, fy, cx, cy), not {type(camera)}")
    if T_odom_camera is not None and np.shape(T_odom_camera) != (4, 4):
        raise InputError(f"the pose must be a 4 x 4 matrix, not of the shape {np.shape(T_odom_camera)}")
    stamp = round(seconds * NANOSECONDS)
    pixels = Pixels(_grey(image), None if depth is None else metres(depth, 1))
    odometry = [] if T_odom_camera is None else [Odometry(stamp, np.array(T_odom_camera, dtype=float))]
    return [*odometry, Frame(stamp, lambda: pixels, camera=camera)]


def _grey(image: Array) -> Array:
    if not isinstance(image, np.ndarray) or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"the image must be a grey, BGR or BGRA array, not {getattr(image, 'shape', type(image))}")
    height, width = image.shape[:2]
    check_size(width, height)
    image = eight_bit(image)
    if image.size == height * width:
        return image.reshape(height, width).copy()
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
