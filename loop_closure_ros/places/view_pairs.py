"""Which views of two keyframes are compared: those whose cameras would look the same way."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose, inverse
from loop_closure_ros.records.keyframes import KeyframePose

MAX_AXIS_ANGLE = math.radians(60)  # Between optical axes. Cameras that are turned further share too little.


class ViewPair(NamedTuple):
    query: KeyframePose
    match: KeyframePose

    @property
    def T_match_query(self) -> Pose:
        """Between the bodies, if both cameras stood in one spot."""
        return self.match.T_body_camera @ inverse(self.query.T_body_camera)


def facing_alike(
    queries: Sequence[KeyframePose], matches: Sequence[KeyframePose], S_match_query: Array
) -> list[ViewPair]:
    """Each query view with the stored view that is turned least from it. The best pair comes first, and always."""
    query_axes = np.array([S_match_query[:3, :3] @ pose.T_body_camera[:3, 2] for pose in queries])
    match_axes = np.array([pose.T_body_camera[:3, 2] for pose in matches])
    cosines = query_axes @ match_axes.T / np.linalg.norm(query_axes[0])
    best = cosines.max(axis=1)
    order = np.argsort(-best.round(1), kind="stable")
    chosen = [index for index in order if index == order[0] or best[index] > math.cos(MAX_AXIS_ANGLE)]
    return [ViewPair(queries[index], matches[cosines[index].argmax()]) for index in chosen]


def view_distances(
    S_query_matches: Array, T_query_camera: Pose, T_match_camera: Pose, scene_range: float, turn_cost: float
) -> Array:
    """For each pose between the bodies: radians between the optical axes, plus the baseline over the scene's range."""
    axes, centres = (inverse(T_query_camera)[:3] @ S_query_matches @ T_match_camera[:, 2:]).transpose(2, 0, 1)
    turned = np.arctan2(np.hypot(axes[:, 0], axes[:, 1]), axes[:, 2])
    return turn_cost * turned + np.sqrt((centres**2).sum(axis=1)) / scene_range
