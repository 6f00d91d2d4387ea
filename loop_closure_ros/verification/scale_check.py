"""Noticing odometry that is not in metres, where depth or a second camera shows the true length of its steps."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

import numpy as np

from loop_closure_ros.geometry.poses import distance
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.verification.metric import MIN_NEARNESS_SIGMAS, MIN_POINTS, resect
from loop_closure_ros.verification.tracks import camera_motion, followed, sighted

EVERY = 3  # Keyframes.
STEPS = 9
POINTS = 120
MIN_STEP = 0.03  # Of the scene's range.
TOLERANCE = 1.15

logger = logging.getLogger(__name__)


class ScaleCheck:
    """Measures a few steps of each session, and warns once."""

    def __init__(self) -> None:
        self._ratios: defaultdict[tuple[str, int], list[float]] = defaultdict(list)

    def observe(self, view: View, neighbours: Sequence[View]) -> None:
        ratios = self._ratios[view.pose.id.route]
        if len(ratios) == STEPS or view.pose.id.number % EVERY or not neighbours:
            return
        if (ratio := _ratio(view, neighbours[0])) is None:
            return
        ratios.append(ratio)
        if len(ratios) == STEPS and not 1 / TOLERANCE < median(ratios) < TOLERANCE:
            logger.warning(
                f"odometry reports {median(ratios):.2f} times the motion that depth or stereo measures, but both must "
                "be metric; check the odometry's scale, the depth's unit and the stereo baseline"
            )


def _ratio(view: View, neighbour: View) -> float | None:
    if (nearness := view.features.nearness) is None or neighbour.camera is None:
        return None
    features = np.flatnonzero(nearness[:, 0] > MIN_NEARNESS_SIGMAS * nearness[:, 1])[:POINTS]
    seen = sighted(view, features)
    there = followed(view, features, seen.rays, neighbour).rays
    both = np.isfinite(there[:, 0])
    if both.sum() < 2 * MIN_POINTS:
        return None
    step = resect(seen.rays[both] / seen.nearness[both, :1], there[both], view.pose.id.number)
    if step is None or distance(step) * np.median(seen.nearness[both, 0]) < MIN_STEP:
        return None
    return distance(camera_motion(view, neighbour)) / distance(step)
