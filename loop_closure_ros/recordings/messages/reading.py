"""Records from calibration, odometry and TF messages, whether rclpy or rosbags made them."""

from functools import partial
from typing import Any

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Pose, from_row
from loop_closure_ros.recordings.rig import Calibration, Region, from_matrices, in_region
from loop_closure_ros.records.inputs import NANOSECONDS, Odometry, Transform, frame_name
from loop_closure_ros.warning_log import WarningLog


def stamp_of(message: Any) -> int:
    return int(message.header.stamp.sec) * NANOSECONDS + int(message.header.stamp.nanosec)


def frame_of(message: Any) -> str:
    return frame_name(message.header.frame_id)


def calibration_from_info(info: Any, rectified: bool = False) -> Calibration:
    """The camera of the images that come with a CameraInfo: raw or rectified, then cropped and binned."""
    K, D, R, P = (getattr(info, name if hasattr(info, name) else name.upper()) for name in "kdrp")  # Capitals in ROS 1.
    size = int(info.width), int(info.height)
    read = partial(from_matrices, size, list(K), info.distortion_model, list(D), list(R), list(P))
    roi = info.roi
    region = Region(
        (roi.x_offset, roi.y_offset, roi.width, roi.height), roi.do_rectify, (info.binning_x, info.binning_y)
    )
    return in_region(read, region, rectified)


def odometry_from_message(message: Any, topic: str = "") -> Odometry:
    """From Odometry, PoseStamped or PoseWithCovarianceStamped. The last two name no body frame."""
    pose = getattr(message.pose, "pose", message.pose)
    body_frame = frame_name(getattr(message, "child_frame_id", ""))
    return Odometry(stamp_of(message), _pose(pose.position, pose.orientation), frame_of(message), body_frame, topic)


def transforms_from_message(message: Any, static: bool, warnings: WarningLog) -> list[Transform]:
    """The edges of a TFMessage. A bad one is refused alone."""
    transforms = []
    for edge in message.transforms:
        parent = frame_of(edge)
        child = frame_name(edge.child_frame_id)
        try:
            pose = _pose(edge.transform.translation, edge.transform.rotation)
            transforms.append(Transform(stamp_of(edge), parent, child, pose, static))
        except InputError as error:
            warnings.report("bad transform", f"the transform {parent} -> {child} is refused: {error}")
    return transforms


def _pose(position: Any, orientation: Any) -> Pose:
    return from_row([position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w])
