"""The trajectory seen from above, before and after correction."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose

# By the axis that is left out: the axes drawn to the right and upwards. An optical frame shows x and z.
DRAWN_AXES = ([1, 2], [0, 2], [0, 1])


def plan(keyframes: Sequence[KeyframePose], corrected: Mapping[KeyframeId, Pose]) -> dict[str, Any]:
    """For each route, the positions of its keyframes by id, along the two axes over which the odometry spreads most."""
    odometry = {pose.id: pose.T_odom_body for pose in keyframes if pose.T_odom_body is not None}
    spread = np.ptp([pose[:3, 3] for pose in odometry.values()], axis=0) if odometry else np.zeros(3)
    axes = DRAWN_AXES[2 if spread[2] <= spread.max() / 4 else int(spread.argmin())]

    def routes(poses: Mapping[KeyframeId, Pose]) -> list[list[list[Any]]]:
        points: dict[tuple[str, int], list[list[Any]]] = {}
        for keyframe in sorted(poses):
            points.setdefault(keyframe.session_id, []).append(
                [str(keyframe), *poses[keyframe][axes, 3].round(3).tolist()]
            )
        return list(points.values())

    return {"axes": ["xyz"[axis] for axis in axes], "before": routes(odometry), "after": routes(corrected)}
