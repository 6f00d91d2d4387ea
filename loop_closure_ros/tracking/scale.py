"""The unit of each keyframe's inverse depths, and how uncertain the images leave a step.

With depth or stereo the unit is the metre, and the odometry is rescaled if it disagrees. One camera hands its unit
on from step to step, and so drifts. Its inverse depths are therefore rescaled to follow the odometry, and each edge
says by how much, so that the pose graph can weigh the one scale against the other.
"""

import numpy as np

from loop_closure_ros.geometry.bundle_adjustment import MODEL_SIGMAS
from loop_closure_ros.geometry.poses import Pose, angle, distance
from loop_closure_ros.records.keyframes import Unit, View
from loop_closure_ros.records.loops import SetupErrors
from loop_closure_ros.tracking.odometry_noise import UNIT_WINDOW, UnitRatio
from loop_closure_ros.tracking.steps import ImageMotion
from loop_closure_ros.tracking.visual_odometry import MIN_INLIERS, VisualStep

SCALE_DRIFT = 0.03  # One camera's scale drifts by this share while it moves as far as the scene is away.
SCALE_DRIFT_BY_TURN = 0.15  # The same for each radian: blur and a rolling shutter pass for parallax.
CORRELATED_TURN = 0.2  # Radians over which that error persists, into however many steps they are cut.
# A view's noise enters two steps with opposite signs, so a step with little parallax is always measured short.
PARALLAX_NOISE, MIN_PARALLAX = 0.0015, 0.02  # Radians.
UNIT_SIGMA = 0.03  # How closely one camera's unit follows the odometry's.
FRESH_SCALE_SIGMA = 0.3  # Where one camera starts afresh with no odometry, the scene is taken to be as far as before.
FADE = 0.08  # The drift of one camera's scale over which earlier steps stop counting for the odometry's unit.
WRONG_UNIT = 1.1  # Odometry is rescaled if depth or stereo shows it to be off by this factor.
MIN_LENGTH_SIGMAS = 5.0


class Scale:
    def __init__(self) -> None:
        self._ratio = UnitRatio()
        self._unit = Unit.ARBITRARY

    @property
    def odometry_unit(self) -> float:
        """In the keyframes' unit."""
        ratio = self._ratio.value
        wrong = self._unit is Unit.SENSOR and not 1 / WRONG_UNIT < ratio < WRONG_UNIT
        return 1 / ratio if wrong else 1.0

    @property
    def settled(self) -> bool:
        return len(self._ratio) == UNIT_WINDOW

    def image_motion(
        self, step: VisualStep, view: View, by_odometry: Pose | None, scene_range: float, setup: SetupErrors
    ) -> tuple[ImageMotion, float]:
        """The step with its full covariance, and the factor that takes the lengths of `step` to the older unit."""
        motion = step.motion
        factor = 1.0
        if not step.has_scale and step.has_parallax:
            factor = scene_range * float(np.nanmedian(motion.inverse_depths_a[:, 0]))
            if by_odometry is not None:
                factor = distance(by_odometry) * self.odometry_unit
            factor = max(factor, 1e-6 * scene_range)
        T_older_newer = motion.T_a_b.copy()
        T_older_newer[:3, 3] *= factor
        units = np.array([factor, 1.0]).repeat(3)
        covariance = MODEL_SIGMAS**2 * motion.covariance * np.outer(units, units)
        if not step.has_parallax:
            covariance[:3, :3] = (MODEL_SIGMAS * scene_range) ** 2 * covariance[3:, 3:].trace() * np.eye(3)

        along = T_older_newer[:3, :3].T @ T_older_newer[:3, 3]
        length = distance(T_older_newer)
        covariance += setup.of_edge(T_older_newer)
        scale_variance = 0.0
        if view.unit is not Unit.SENSOR or step.reference.view.unit is not Unit.SENSOR:
            scale_variance = SCALE_DRIFT**2 * (length / scene_range + 1 / motion.inliers.sum())
            turned = angle(T_older_newer)
            scale_variance += SCALE_DRIFT_BY_TURN**2 * turned * max(turned, CORRELATED_TURN)
            shortening = PARALLAX_NOISE / max(length / scene_range, MIN_PARALLAX) if step.has_parallax else 0.0
            scale_variance += shortening**2
            length_sigma = UNIT_SIGMA if by_odometry is not None else 0.0
            if not step.has_scale:
                length_sigma = FRESH_SCALE_SIGMA
                if by_odometry is None and step.has_parallax:
                    scale_variance = FRESH_SCALE_SIGMA**2
            covariance[:3, :3] += length_sigma**2 * np.outer(along, along)
        # What was seen before a gap may be the twin of what is seen after it, as on another floor.
        static = step.static_points >= max(MIN_INLIERS, motion.inliers.sum() / 10)
        static &= view.pose.id.number == step.reference.view.pose.id.number + 1
        return ImageMotion(T_older_newer, covariance, 1.0, scale_variance, step.has_scale, static), factor

    def follow(self, image_motion: ImageMotion, view: View, by_odometry: Pose | None) -> float:
        """Take a step that is believed, and return the newer keyframe's unit in the older's."""
        if view.unit is not self._unit and (view.unit is Unit.SENSOR or not image_motion.has_length):
            self._unit = view.unit
            self._ratio = UnitRatio()
        length = distance(image_motion.T_older_newer)
        if by_odometry is None or not distance(by_odometry) or not length:
            return 1.0
        self._ratio.fade(max(0.1, np.exp(-image_motion.scale_variance / (2 * FADE**2))))
        if not image_motion.has_length and self._unit is not Unit.SENSOR:
            self._ratio = UnitRatio()
            self._ratio.add(length, length)
        elif length**2 > MIN_LENGTH_SIGMAS**2 * image_motion.covariance[:3, :3].trace() / 3:
            self._ratio.add(distance(by_odometry), length)
        if self._unit is Unit.SENSOR:
            return 1.0
        ratio = self._ratio.value
        self._ratio.rescale(ratio)
        return 1 / ratio
