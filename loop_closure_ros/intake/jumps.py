"""Telling a jump in the odometry from motion, however fast or sparsely sampled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loop_closure_ros.geometry.poses import Array, angle, between, distance
from loop_closure_ros.records.inputs import NANOSECONDS, Odometry

# Each pair holds metres and radians.
ALLOWANCE = np.array([0.2, 0.4])  # Filters correct themselves by small steps.
MAX_ACCELERATION = np.array([10.0, 20.0])
SPEED_MARGIN = 2.0
STAMP_JITTER = 0.05  # Seconds. Drivers that stamp on arrival send bursts.

MIN_RESET_METRES = 0.1
RESET_SHARE = 0.05  # A reset lands within this share of its former distance from the origin.


@dataclass(frozen=True)
class Step:
    """The motion between two samples."""

    before: Odometry
    after: Odometry
    seconds: float
    size: Array  # Metres and radians.

    @classmethod
    def of(cls, before: Odometry, after: Odometry) -> "Step":
        motion = between(before.T_odom_body, after.T_odom_body)
        seconds = (after.stamp - before.stamp) / NANOSECONDS
        return cls(before, after, seconds, np.array([distance(motion), angle(motion)]))

    @property
    def speed(self) -> Array:
        return self.size / self.seconds

    @property
    def velocity(self) -> Array:
        return (self.after.T_odom_body[:3, 3] - self.before.T_odom_body[:3, 3]) / self.seconds


def is_motion(step: Step, nearby: Sequence[Step], metric: bool) -> bool:
    """Whether a robot that made the nearby steps could have made this one. An arbitrary unit is left to tracking."""
    if _is_reset(step, nearby):
        return False
    size = step.size * (metric, 1)
    if (size <= ALLOWANCE).all():
        return True
    speed = np.max([np.zeros(2), *(other.speed for other in nearby)], axis=0)
    seconds = step.seconds + STAMP_JITTER
    reach = ALLOWANCE + SPEED_MARGIN * speed * seconds + MAX_ACCELERATION * seconds**2 / 2
    return bool((size <= reach).all())


def is_detour(way_back: Step, bypass: Step) -> bool:
    """Whether the sample from which `way_back` starts lies far off the line between its two neighbours."""
    return bool((way_back.size > 2 * bypass.size + ALLOWANCE / 2).any())


def _is_reset(step: Step, nearby: Sequence[Step]) -> bool:
    """Whether the step lands on the origin without having headed there. This shows even across a long outage."""
    away = distance(step.before.T_odom_body)
    if away < MIN_RESET_METRES or distance(step.after.T_odom_body) > RESET_SHARE * away:
        return False
    return all(np.linalg.norm(step.velocity - other.velocity) * step.seconds > away / 2 for other in nearby)
