"""Poses that a user gives."""

import math

import numpy as np

from loop_closure_ros.errors import InputError, ParameterError
from loop_closure_ros.geometry.poses import exp, from_row, isotropic
from loop_closure_ros.records.localisation import Region

ROUGH = isotropic(0.5, math.radians(15))  # As RViz's tool for the initial pose has it.


def checked(region: Region) -> Region:
    pose, covariance = region.T_map_body, region.covariance
    if np.shape(pose) != (4, 4) or not np.isfinite(pose).all():
        raise InputError("the given pose is no region: it is not a finite 4 x 4 matrix")
    if np.shape(covariance) != (6, 6) or not np.isfinite(covariance).all() or covariance.diagonal().min() < -1e-9:
        raise InputError("the given pose is no region: its covariance must be 6 x 6, finite and not negative")
    return region


def start_pose(text: str) -> Region | None:
    """Read the parameter `localization.start_pose`."""
    if not text.strip():
        return None
    try:
        numbers = [float(word) for word in text.strip("[] ").replace(",", " ").split()]
        if len(numbers) == 7:
            return Region(from_row(numbers), ROUGH)
        x, y, yaw = numbers
        return checked(Region(exp(np.array([x, y, 0, 0, 0, yaw])), ROUGH))
    except (ValueError, InputError):
        raise ParameterError(
            f"parameter localization.start_pose must be 'x y yaw' or 'x y z qx qy qz qw', not {text!r}"
        ) from None
