"""Measured motions between keyframes: one by one for export, and stacked for the solver."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.graph.stacks import carried, differences, to_map_axes
from loop_closure_ros.records.keyframes import KeyframeId


@dataclass(frozen=True)
class Edge:
    """A full pose between two body frames. A `direction` edge has a huge variance along its baseline."""

    source: KeyframeId
    target: KeyframeId
    kind: str  # "odometry", "metric" or "direction".
    T_source_target: Pose
    covariance: Array  # In ROS order, on the right.
    constraint_id: str = ""


@dataclass(frozen=True)
class Links:
    """Edges between rows of a stack of poses."""

    sources: Array
    targets: Array
    motions: Array  # (N, 4, 4): T_source_target.
    covariances: Array  # (N, 6, 6), as in Edge.

    @staticmethod
    def between(sources: Sequence[int], targets: Sequence[int], measured: Sequence[tuple[Pose, Array]]) -> "Links":
        motions = np.array([motion for motion, _ in measured]).reshape(-1, 4, 4)
        covariances = np.array([covariance for _, covariance in measured]).reshape(-1, 6, 6)
        return Links(np.array(sources, dtype=int), np.array(targets, dtype=int), motions, covariances)

    def misfit(self, poses: Array, axes: Array) -> tuple[Array, Array]:
        """How far each target lies from where its link puts it, and the link's covariance, along the map's `axes`."""
        predicted = poses[self.sources] @ self.motions
        errors = differences(poses[self.targets], predicted)[:, axes]
        return errors, carried(to_map_axes(predicted)[:, axes], self.covariances)
