"""Records from calibration, odometry and TF messages, whether rclpy or rosbags made them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Pose, from_row
from loop_closure_ros.intake.locator import frame_name
from loop_closure_ros.intake.troubles import Troubles
from loop_closure_ros.recordings.rig import Calibration, from_matrices
from loop_closure_ros.records.inputs import NANOSECONDS, Odometry, Transform

Window = tuple[int, int, int, int]  # Left, top, width and height.


def stamp_of(message: Any) -> int:
    return int(message.header.stamp.sec) * NANOSECONDS + int(message.header.stamp.nanosec)


def frame_of(message: Any) -> str:
    return frame_name(message.header.frame_id)


def calibration_from_info(info: Any, rectified: bool = False) -> Calibration:
    """The camera of the images that come with a CameraInfo: raw or rectified, then cropped and binned."""
    K, D, R, P = (getattr(info, name if hasattr(info, name) else name.upper()) for name in "kdrp")  # Capitals in ROS 1.
    size, roi = (int(info.width), int(info.height)), info.roi
    read = partial(from_matrices, size, list(K), info.distortion_model, list(D), list(R), list(P))
    calibration = read(rectified)
    assert calibration.camera
    window: Window = (roi.x_offset, roi.y_offset, roi.width, roi.height) if roi.width and roi.height else (0, 0, *size)
    if window[0] + window[2] > size[0] or window[1] + window[3] > size[1]:
        raise InputError(f"the region of interest {window} lies outside the image of {size[0]} x {size[1]} pixels")
    if rectified and roi.do_rectify and window[2:] != size:
        window = _rectified_window(window, read(False), calibration.camera)
    camera = _cropped(calibration.camera, window, max(1, info.binning_x), max(1, info.binning_y))
    return replace(calibration, camera=camera)


def odometry_from_message(message: Any, topic: str = "") -> Odometry:
    """From Odometry, PoseStamped or PoseWithCovarianceStamped. The last two name no body frame."""
    pose = getattr(message.pose, "pose", message.pose)
    body_frame = frame_name(getattr(message, "child_frame_id", ""))
    return Odometry(stamp_of(message), _pose(pose.position, pose.orientation), frame_of(message), body_frame, topic)


def transforms_from_message(message: Any, static: bool, troubles: Troubles) -> list[Transform]:
    """The edges of a TFMessage. A bad one is refused alone."""
    transforms = []
    for edge in message.transforms:
        parent, child = frame_of(edge), frame_name(edge.child_frame_id)
        try:
            pose = _pose(edge.transform.translation, edge.transform.rotation)
            transforms.append(Transform(stamp_of(edge), parent, child, pose, static))
        except InputError as error:
            troubles.report("bad transform", f"the transform {parent} -> {child} is refused: {error}")
    return transforms


def _pose(position: Any, orientation: Any) -> Pose:
    return from_row([position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w])


def _rectified_window(window: Window, raw: Calibration, rectified: Camera) -> Window:
    """The box around the window's rectified corners, as image_geometry cuts it."""
    assert raw.camera and raw.T_rig_camera is not None
    left, top, width, height = window
    corners = np.array([[left + x, top + y] for x in (0, width) for y in (0, height)], dtype=float)
    moved = rectified.project(raw.camera.rays(corners) @ raw.T_rig_camera[:3, :3].T)
    if not np.isfinite(moved).all():
        raise InputError(f"the lens model cannot rectify the region of interest {window}")
    (left, top), (right, bottom) = map(int, np.ceil(moved.min(axis=0))), map(int, np.floor(moved.max(axis=0)))
    return left, top, right - left, bottom - top


def _cropped(camera: Camera, window: Window, bin_x: int, bin_y: int) -> Camera:
    left, top, width, height = window
    columns, rows = width // bin_x, height // bin_y
    cropped = replace(camera, width=columns * bin_x, height=rows * bin_y, cx=camera.cx - left, cy=camera.cy - top)
    return cropped if bin_x == bin_y == 1 else cropped.resized(columns, rows)
