"""How far odometry is trusted.

The covariance in Odometry messages is not used: drivers fill it with zeros, NaN or 1e6, or claim a millimetre.
"""

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose, angle, distance
from loop_closure_ros.parameters.camera import OdometryParameters

MIN_SIGMA_METRES = 0.0005
MIN_SIGMA_RADIANS = 0.0005


def step_covariance(T_before_after: Pose, odometry: OdometryParameters) -> Array:
    """Covariance (6, 6) of the motion that odometry reports between two consecutive keyframes."""
    moved, turned = distance(T_before_after), angle(T_before_after)
    translation = MIN_SIGMA_METRES + odometry.translation_drift * moved
    rotation = MIN_SIGMA_RADIANS + odometry.rotation_drift * turned + odometry.heading_drift * moved
    return np.diag(np.repeat([translation, rotation], 3) ** 2)
