"""Odometry that drifts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from loop_closure_ros.geometry.poses import Pose, angle, between, distance, exp, log

RADIANS_PER_METRE = 0.1  # A metre of travel adds as much rotation noise as a turn by this angle.


@dataclass(frozen=True)
class Drift:
    noise: float = 0.01  # Standard deviation of each step's error along each axis, as a share of the step.
    scale_error: float = 0.01  # Distances are reported longer by this share.
    turn: float = 0.003  # A steady false turn to the left, in radians per metre.

    def odometry(self, route: Sequence[Pose], random: np.random.Generator) -> list[Pose]:
        """`T_odom_body` along the route, starting at the origin."""
        poses = [np.eye(4)]
        for before, after in pairwise(route):
            step = between(before, after)
            moved = distance(step)
            error = self.noise * np.repeat([moved, angle(step) + RADIANS_PER_METRE * moved], 3) * random.normal(size=6)
            error[:3] += self.scale_error * step[:3, 3]
            error[5] += self.turn * moved
            poses.append(poses[-1] @ exp(log(step) + error))
        return poses
