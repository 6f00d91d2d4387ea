"""Stamps, poses and arrays."""

import array
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs import msg as geometry
from std_msgs.msg import Header

from loop_closure_ros.geometry.poses import Array, Pose, from_row, to_row
from loop_closure_ros.records.inputs import NANOSECONDS

T = TypeVar("T")


def stamp_to_msg(stamp: int) -> Time:
    sec, nanosec = divmod(int(stamp), NANOSECONDS)
    return Time(sec=sec, nanosec=nanosec)


def stamp_from_msg(stamp: Time) -> int:
    return stamp.sec * NANOSECONDS + stamp.nanosec


def header(stamp: int, frame: str) -> Header:
    return Header(stamp=stamp_to_msg(stamp), frame_id=frame)


def pose_to_msg(pose: Pose) -> geometry.Pose:
    message = geometry.Pose()
    p, q = message.position, message.orientation
    p.x, p.y, p.z, q.x, q.y, q.z, q.w = _row(np.asarray(pose, float).tobytes())
    return message


@lru_cache(maxsize=1024)
def _row(pose: bytes) -> tuple[float, ...]:
    """Candidates bring some eighty poses, nearly all of which were sent before."""
    return tuple(to_row(np.frombuffer(bytearray(pose)).reshape(4, 4)).tolist())


def pose_from_msg(pose: geometry.Pose) -> Pose:
    p, q = pose.position, pose.orientation
    return from_row((p.x, p.y, p.z, q.x, q.y, q.z, q.w))


def estimate_to_msg(stamp: int, frame: str, pose: Pose, covariance: Array) -> geometry.PoseWithCovarianceStamped:
    """Our covariances are along the body's axes; this message's is along those of its frame."""
    axes = np.kron(np.eye(2), pose[:3, :3])
    estimate = geometry.PoseWithCovariance(pose=pose_to_msg(pose), covariance=(axes @ covariance @ axes.T).ravel())
    return geometry.PoseWithCovarianceStamped(header=header(stamp, frame), pose=estimate)


def matrix_from_msg(values: Any) -> Array:
    """A square one, from its rows."""
    return np.array(values, float).reshape(math.isqrt(len(values)), -1)


def packed(values: Any, typecode: str) -> "array.array[Any]":
    """The bytes of `values` as the one container that rclpy takes without visiting each element."""
    result = array.array(typecode)
    result.frombytes(np.ascontiguousarray(values).ravel().view(np.uint8).data)
    return result


def optional_to_msg(convert: Callable[[Any], T], value: Any) -> list[T]:
    """An optional field is a sequence of at most one element."""
    return [] if value is None else [convert(value)]


def optional_from_msg(convert: Callable[[Any], T], field: Sequence[Any]) -> T | None:
    return convert(field[0]) if field else None
