"""How far odometry is trusted.

The covariance in Odometry messages is not used: drivers fill it with zeros, NaN or 1e6, or claim a millimetre.
"""

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose, angle, distance
from loop_closure_ros.parameters.camera import OdometryParameters

MIN_SIGMA_METRES = 0.0005
MIN_SIGMA_RADIANS = 0.0005


def step_sigmas(moved: Array | float, turned: Array | float, odometry: OdometryParameters) -> Array:
    """Standard deviations (..., 6) of odometry's error over steps of the given lengths and angles."""
    translation = MIN_SIGMA_METRES + odometry.translation_drift * moved
    rotation = MIN_SIGMA_RADIANS + odometry.rotation_drift * turned + odometry.heading_drift * moved
    return np.array([translation, rotation]).T.repeat(3, axis=-1)


def step_covariance(T_before_after: Pose, odometry: OdometryParameters) -> Array:
    """Covariance (6, 6) of the motion that odometry reports between two consecutive keyframes."""
    return np.diag(step_sigmas(distance(T_before_after), angle(T_before_after), odometry) ** 2)
