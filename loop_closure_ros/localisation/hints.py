"""Narrowing the search to where a user says that the robot is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.localisation.guesses import checked
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.records.localisation import Region

SIGMAS = 3
MARGIN = 2.0  # Metres. A keyframe need not stand on the spot to share the view.
LASTS = 5  # Keyframes. A wrong hint must not blind the robot for good.


def distances_outside(region: Region, keyframes: Sequence[KeyframeId], placed: Mapping[KeyframeId, Pose]) -> Array:
    """Metres by which each keyframe lies outside the region: negative inside it, and infinite without a pose."""
    centre = checked(region).T_map_body[:3, 3]
    radius = SIGMAS * math.sqrt(np.abs(region.covariance.diagonal()[:3]).max()) + MARGIN
    return np.array([math.dist(placed[k][:3, 3], centre) - radius if k in placed else math.inf for k in keyframes])


@dataclass
class Hint:
    outside: Array
    left: int = LASTS
    start: KeyframePose | None = None


class Hints:
    """At most one for each robot. Its region grows by the distance that the robot has moved since."""

    def __init__(self) -> None:
        self._hints: dict[str, Hint] = {}

    def give(self, robot: str, outside: Array) -> None:
        self._hints[robot] = Hint(outside)

    def forget(self, robot: str) -> None:
        self._hints.pop(robot, None)

    def narrow(self, query: KeyframePose, searchable: Array) -> Array:
        hint = self._hints.get(query.id.robot)
        if hint is None or not hint.left:
            return searchable
        hint.left -= 1
        if hint.start is None or hint.start.id.session_id != query.id.session_id:
            hint.start = query
        T_odom_start = hint.start.T_odom_body
        T_odom_body = query.T_odom_body
        moved = 0.0
        if T_odom_start is not None and T_odom_body is not None:
            moved = math.dist(T_odom_start[:3, 3], T_odom_body[:3, 3])
        newer = len(searchable) - len(hint.outside)
        return searchable & np.pad(hint.outside <= moved, (0, newer), constant_values=True)
