"""The first guess of how far odometry can be trusted, until tracking has learned better.

The covariance in Odometry messages is not used: drivers fill it with zeros, NaN or 1e6, or claim a millimetre.
"""

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose, angle, distance
from loop_closure_ros.parameters.camera import OdometryParameters

MIN_SIGMA_METRES = 0.0005
MIN_SIGMA_RADIANS = 0.0005
TURNING_RADIUS = 0.2  # Metres. Wheels that turn the robot on the spot move, and slip, too.


def step_sigmas(T_before_after: Pose, odometry: OdometryParameters, metre: float = 1.0) -> Array:
    """The six standard deviations of one step. For odometry of an arbitrary unit, `metre` stands in for one."""
    moved = distance(T_before_after) / metre
    turned = angle(T_before_after)
    translation = MIN_SIGMA_METRES + odometry.translation_drift * (moved + TURNING_RADIUS * turned)
    rotation = MIN_SIGMA_RADIANS + odometry.rotation_drift * turned + odometry.heading_drift * moved
    return np.array([translation * metre, rotation]).repeat(3)
