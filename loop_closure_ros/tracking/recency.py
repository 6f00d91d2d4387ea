"""Which of a session's keyframes are still in view. A match with one of those is the robot's own trail, not a loop."""

import numpy as np

from loop_closure_ros.features.coherence import normalised_keypoints, side
from loop_closure_ros.features.correspondences import image_similarity
from loop_closure_ros.features.matching import Matches
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.tracking.visual_odometry import MIN_INLIERS

ZOOM = 4.0  # It takes a view as far away as a shift by the image's side does.
MAX_APART = 3.0  # In sides. The chain follows the near features, and distant ones stay in view for longer.
RETURN = 0.05  # Of the image's side. A view that the camera has come back towards by so much is revisited.


class Recency:
    """Chains the similarity transforms between consecutive images, which needs no calibration."""

    def __init__(self) -> None:
        self.restart(0)

    def restart(self, number: int) -> None:
        """Nothing ties this keyframe to those before it."""
        self.oldest_in_view = number
        self._zooms = np.ones(1, complex)  # From each keyframe in view to the newest.
        self._shifts = np.zeros(1, complex)
        self._furthest = np.zeros(1)

    def advance(self, older: View, newer: View, matches: Matches) -> None:
        """Take the next keyframe, and its matches with the one before."""
        number = newer.pose.id.number
        if len(matches.a) < MIN_INLIERS:
            self.restart(number)
            return
        zoom, shift = image_similarity(_about_centre(older)[matches.a], _about_centre(newer)[matches.b])
        zooms = np.append(zoom * self._zooms, 1)
        shifts = np.append(zoom * self._shifts + shift, 0)
        apart = np.maximum(np.abs(shifts), np.abs(np.log(np.abs(zooms) + 1e-9)) / np.log(ZOOM))
        furthest = np.maximum(np.append(self._furthest, 0), apart)
        left = np.flatnonzero((apart > MAX_APART) | (furthest - apart > np.maximum(RETURN, apart / 8)))
        first = left[-1] + 1 if len(left) else 0
        self._zooms, self._shifts, self._furthest = zooms[first:], shifts[first:], furthest[first:]
        self.oldest_in_view = number - len(self._zooms) + 1


def _about_centre(view: View) -> Array:
    """The keypoints, in units of the image's side."""
    return normalised_keypoints(view) - complex(*view.size) / (2 * side(view))
