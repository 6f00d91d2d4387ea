"""Finding a lost robot in the map."""

from dataclasses import dataclass

from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.records.loops import LoopConstraint, Match


@dataclass(frozen=True)
class Region:
    """Roughly where a robot is. Only the position counts, with the upper left block of the 6 x 6 `covariance`."""

    T_map_body: Pose
    covariance: Array


@dataclass(frozen=True)
class Localisation:
    """Where a robot is. `covariance` perturbs the pose on its right, and takes the map as exact.

    If `loop` is not metric, the position is that of the matched keyframe, with the variance UNMEASURED.
    """

    T_map_body: Pose
    covariance: Array
    match: Match

    @property
    def loop(self) -> LoopConstraint:
        return self.match.constraint
