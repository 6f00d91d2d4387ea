"""Rigid transforms as 4 x 4 matrices. `T_a_b` takes points in frame b to frame a.

Six-vectors and covariances are in ROS order, `x y z rx ry rz`, and perturb a pose on its right: `T @ exp(xi)`.
"""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from loop_closure_ros.errors import InputError

Array = NDArray[Any]
Pose = NDArray[np.float64]

IDENTITY = np.eye(4)
UNMEASURED = 1e6  # The variance of what is not measured.
SMALL_ANGLE = 1e-4  # OpenCV rounds the smallest rotations to none.
QUATERNION_NORM_TOLERANCE = 0.1  # Admits hand-typed values such as 0.7 0 0 0.7.


def make_pose(rotation: Array, translation: Array | Sequence[float]) -> Pose:
    pose = IDENTITY.copy()
    pose[:3, :3], pose[:3, 3] = rotation, translation
    return pose


def from_row(row: Array | Sequence[float]) -> Pose:
    """Read `tx ty tz qx qy qz qw`, refusing values that are no pose."""
    values = np.asarray(row, dtype=float)
    if not np.isfinite(values).all():
        raise InputError(f"the pose {values.tolist()} is not finite")
    if abs(np.hypot.reduce(values[3:]) - 1) > QUATERNION_NORM_TOLERANCE:
        raise InputError(f"the quaternion {values[3:].tolist()} is not of unit length")
    return make_pose(Rotation.from_quat(values[3:]).as_matrix(), values[:3])


def to_row(pose: Pose) -> Array:
    """Write `tx ty tz qx qy qz qw`, with qw >= 0. A stack of poses gives a row for each."""
    quaternion = Rotation.from_matrix(pose[..., :3, :3]).as_quat()
    return np.concatenate([pose[..., :3, 3], np.copysign(1, quaternion[..., 3:]) * quaternion], axis=-1)


def inverse(pose: Pose) -> Pose:
    return make_pose(pose[:3, :3].T, -pose[:3, :3].T @ pose[:3, 3])


def between(T_world_a: Pose, T_world_b: Pose) -> Pose:
    """Return `T_a_b`."""
    return inverse(T_world_a) @ T_world_b


def distance(pose: Pose) -> float:
    """Length of the translation."""
    return math.hypot(pose[0, 3], pose[1, 3], pose[2, 3])


def angle(pose: Pose) -> float:
    """Size of the rotation, in radians."""
    return math.acos(min(1.0, max(-1.0, (pose[0, 0] + pose[1, 1] + pose[2, 2] - 1) / 2)))


def exp(xi: Array) -> Pose:
    """The pose with translation `xi[:3]` and rotation vector `xi[3:]`: SE(3)'s exponential to first order."""
    return make_pose(cv2.Rodrigues(np.array(xi[3:], dtype=float))[0], xi[:3])


def log(pose: Pose) -> Array:
    """The inverse of `exp`."""
    axis = np.array([pose[2, 1] - pose[1, 2], pose[0, 2] - pose[2, 0], pose[1, 0] - pose[0, 1]]) / 2
    turn = axis if angle(pose) < SMALL_ANGLE else cv2.Rodrigues(pose[:3, :3])[0][:, 0]
    return np.concatenate([pose[:3, 3], turn])


def skew(vector: Array) -> Array:
    """The matrix of the cross product with `vector`."""
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]], dtype=float)


def adjoint(T_a_b: Pose) -> Array:
    """The 6 x 6 matrix that takes a perturbation in frame b to frame a."""
    result = np.zeros((6, 6))
    result[:3, :3] = result[3:, 3:] = T_a_b[:3, :3]
    result[:3, 3:] = skew(T_a_b[:3, 3]) @ T_a_b[:3, :3]
    return result


def propagated(jacobian: Array, covariance: Array) -> Array:
    """The covariance after a linear map."""
    result = jacobian @ covariance @ jacobian.T
    return (result + result.T) / 2


def mahalanobis(error: Array, covariance: Array) -> float:
    """The squared Mahalanobis distance."""
    return float(error @ np.linalg.solve(covariance, error))


def isotropic(translation_sigma: float, rotation_sigma: float) -> Array:
    """The covariance of a pose that is as uncertain along each axis."""
    return np.diag(np.array([translation_sigma, rotation_sigma]).repeat(3) ** 2)


def interpolate(start: Pose, end: Pose, share: float) -> Pose:
    """The pose `share` of the way from `start` to `end`."""
    return start @ exp(share * log(between(start, end)))
