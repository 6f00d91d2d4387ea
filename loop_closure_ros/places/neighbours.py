"""Choosing the keyframes against which another is triangulated."""

import math
from collections.abc import Iterable

from loop_closure_ros.records.keyframes import KeyframePose

REACH = 5  # Keyframes each way. Odometry drifts, and the view changes, over more.
MAX_TURN = math.radians(50)
MIN_BASELINE = 0.01
GOOD_BASELINE = 0.5


def best_neighbours(pose: KeyframePose, others: Iterable[KeyframePose], count: int) -> list[KeyframePose]:
    """Those of `others` that look the same way from a good distance. The sensible baseline depends on the scene's
    depth, which is unknown, so the choice has both near and far ones."""
    if pose.T_odom_body is None:
        return []
    (axis, centre), merits = (pose.T_odom_body @ pose.T_body_camera)[:3, 2:].T.tolist(), []
    for other in others:
        steps = abs(other.id.number - pose.id.number)
        if 0 < steps <= REACH and other.T_odom_body is not None and other.id.route == pose.id.route:
            other_axis, other_centre = (other.T_odom_body @ other.T_body_camera)[:3, 2:].T.tolist()
            turn = 2 * math.asin(min(1.0, math.dist(axis, other_axis) / 2))
            baseline = math.dist(centre, other_centre)
            if turn < MAX_TURN and baseline > MIN_BASELINE:
                merits.append((min(baseline, GOOD_BASELINE) * (1 - turn / MAX_TURN) / steps**0.5, other))
    return [other for _, other in sorted(merits, key=lambda merit: -merit[0])[:count]]
