"""Which of a session's keyframes are still in view. A match with one of those is the robot's own trail, not a loop."""

import numpy as np

from loop_closure_ros.features.keypoints import surfaces
from loop_closure_ros.features.matching import Matches
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.tracking.visual_odometry import MIN_INLIERS

ZOOM = 4.0  # It takes a view as far away as a shift by the image's side does.
MAX_APART = 3.0  # In sides. The chain follows the near features, and distant ones stay in view for longer.
RETURN = 0.05  # Of the image's side. A view that the camera has come back towards by so much is revisited.


class Recency:
    """Chains the similarity transforms between consecutive views' keypoints, which needs no calibration.

    They are taken about each view's centre. That of a panorama is the sphere's, so no turn moves it.
    """

    def __init__(self) -> None:
        self.restart(0)

    def restart(self, number: int) -> None:
        """Nothing ties this keyframe to those before it."""
        self.oldest_in_view = number
        self._zooms = np.ones(1)  # From each keyframe in view to the newest.
        self._shifts = np.zeros((1, 3))
        self._furthest = np.zeros(1)

    def advance(self, older: View, newer: View, matches: Matches) -> None:
        """Take the next keyframe, and its matches with the one before."""
        number = newer.pose.id.number
        if len(matches.a) < MIN_INLIERS:
            self.restart(number)
            return
        here, there = surfaces(older, newer)
        step = here.similarity(here.keypoints.take(matches.a, 0), there.keypoints.take(matches.b, 0))
        shift = step.matrix @ here.centre + step.shift - there.centre
        zooms = np.append(step.zoom * self._zooms, 1)
        shifts = np.vstack([self._shifts @ step.matrix.T + shift, np.zeros(3)])
        apart = np.maximum(np.linalg.norm(shifts, axis=1), np.abs(np.log(zooms + 1e-9)) / np.log(ZOOM))
        furthest = np.maximum(np.append(self._furthest, 0), apart)
        left = np.flatnonzero((apart > MAX_APART) | (furthest - apart > np.maximum(RETURN, apart / 8)))
        first = left[-1] + 1 if len(left) else 0
        self._zooms = zooms[first:]
        self._shifts = shifts[first:]
        self._furthest = furthest[first:]
        self.oldest_in_view = number - len(self._zooms) + 1
