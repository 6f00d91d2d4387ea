"""Sums over neighbouring keyframes."""

import numpy as np

from loop_closure_ros.geometry.poses import Array

REACH = 2


def spread(values: Array, kernel: Array) -> Array:
    """Convolve with a kernel of 2 REACH + 1 weights, keeping the length."""
    return np.convolve(values, kernel)[REACH:-REACH]


def heaviest(weights: Array) -> tuple[slice, float]:
    """The neighbourhood that holds most weight, and how much."""
    sums = spread(weights, np.ones(2 * REACH + 1))
    centre = int(sums.argmax())
    return slice(max(centre - REACH, 0), centre + REACH + 1), sums[centre]
