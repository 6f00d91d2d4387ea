"""How far a depth camera or a stereo pair is trusted, learned from its disagreement with the tracked rays."""

from collections import deque
from statistics import median

import numpy as np

from loop_closure_ros.records.keyframes import Unit, View
from loop_closure_ros.tracking.visual_odometry import MIN_INLIERS, VisualStep

WINDOW = 9  # Steps.
HONEST_ERROR = 0.8  # The median error, in sigmas, of a sensor that is as good as it claims.
MAX_FACTOR = 30.0


class DepthNoise:
    def __init__(self) -> None:
        self.factor = 1.0  # On the deviations that the sensor claims.
        self._factors = deque([1.0], maxlen=WINDOW)

    def widened(self, view: View) -> View:
        depths = view.features.inverse_depths
        if depths is None or self.factor == 1:
            return view
        return view.with_inverse_depths(depths * np.array([1, self.factor], np.float32))

    def learn(self, step: VisualStep, view: View) -> None:
        if view.unit is not Unit.SENSOR:
            return
        errors = step.motion.depth_errors[np.isfinite(step.motion.depth_errors)]
        if not step.has_scale:  # The rays fit a motion, and the depths fit none.
            self._factors.append(2 * self.factor)
        elif len(errors) >= MIN_INLIERS:
            self._factors.append(self.factor * float(np.sort(errors)[len(errors) // 2]) / HONEST_ERROR)
        self.factor = min(max(median(self._factors), 1.0), MAX_FACTOR)
