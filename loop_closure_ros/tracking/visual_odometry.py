"""The motion between two neighbouring keyframes from their images, and the inverse depths that it gives."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from loop_closure_ros.features.correspondences import coherent_matches, matched_observations, observations, prematch
from loop_closure_ros.features.matching import Matches
from loop_closure_ros.geometry.bundle_adjustment import INLIER_SIGMAS, Adjustment, Observations, adjust
from loop_closure_ros.geometry.poses import UNMEASURED, Array, Pose, between, distance
from loop_closure_ros.geometry.relative_pose import (
    MIN_DEPTH_SIGMAS,
    MIN_POINTS,
    has_depth,
    pose_from_depth,
    pose_from_rays,
    rotation_alone,
)
from loop_closure_ros.records.keyframes import KeyframePose, Unit, View

MIN_INLIERS = 15
PLENTY = 60  # Matches. With fewer, the camera may have rolled.
MIN_FITTING_SHARE = 0.5
GOOD_FITTING_SHARE = 0.8  # A first guess that leads to this needs no rival from RANSAC.
MAX_ROTATION_SIGMA = np.radians(2)


@dataclass(frozen=True)
class Reference:
    """A keyframe that later ones are tracked against."""

    view: View
    static: Array  # Which of its features are known to stand still.


@dataclass(frozen=True)
class VisualStep:
    reference: Reference
    matches: Matches  # From the reference to the new keyframe.
    motion: Adjustment  # In the reference's unit.
    has_scale: bool  # False if no inverse depths were known, so that the translation's length is 1 or 0.

    @property
    def consistent(self) -> Array:
        """The matches that fit both the rays and the inverse depths."""
        return self.motion.inliers & ~(self.motion.depth_errors > INLIER_SIGMAS)

    @property
    def static_points(self) -> int:
        return int(np.count_nonzero(self.reference.static[self.matches.a] & self.motion.inliers))

    @property
    def has_parallax(self) -> bool:
        return bool(self.motion.covariance[0, 0] < UNMEASURED)


def match_neighbours(older: View, newer: View) -> Matches:
    matches = coherent_matches(older, newer, older.features.descriptors)
    if len(matches.a) < PLENTY:
        descriptors = prematch(older, newer).descriptors
        if descriptors is not older.features.descriptors:
            return coherent_matches(older, newer, descriptors)
    return matches


def measure_step(reference: Reference, view: View, matches: Matches, guess: Pose | None) -> VisualStep | None:
    """None if no motion fits. `guess` is the newer camera's pose in the older's, if anything tells it."""
    a, b, matches = matched_observations(reference.view, view, matches)
    if len(matches.a) < MIN_INLIERS:
        return None
    if view.unit is Unit.SENSOR and reference.view.unit is not Unit.SENSOR:
        a = a.without_depth()

    steps = []
    if max(has_depth(a).sum(), has_depth(b).sum()) >= MIN_POINTS:
        if guess is not None:
            steps.append(VisualStep(reference, matches, adjust(a, b, guess), has_scale=True))
        if not steps or steps[0].consistent.mean() < GOOD_FITTING_SHARE:
            motion = pose_from_depth(a, b, same_unit=True)
            if motion is not None:
                steps.append(VisualStep(reference, matches, motion, has_scale=True))
    steps = [step for step in steps if _is_sound(step.motion)]
    if steps:
        return max(steps, key=lambda step: step.static_points + step.consistent.sum())
    motion = _without_scale(a, b, guess)
    return None if motion is None else VisualStep(reference, matches, motion, has_scale=False)


def at_pose(step: VisualStep, view: View, T_older_newer: Pose) -> VisualStep:
    """The step with the inverse depths that a better pose gives.

    One camera's errors of pose and of depth bear each other out, and would grow from step to step.
    """
    a = observations(step.reference.view, step.matches.a)
    b = observations(view, step.matches.b)
    if not step.has_scale:
        a = a.without_depth()
    motion = adjust(a, b, T_older_newer, hold_pose=True)
    if motion.inliers.sum() < GOOD_FITTING_SHARE * step.motion.inliers.sum():
        return step
    return replace(step, motion=motion._replace(covariance=step.motion.covariance))


def rough_rotation(older: View, newer: View, matches: Matches) -> Pose | None:
    """Views that share many features show roughly how far the camera turned, even if no motion fits them."""
    if older.camera is None or newer.camera is None:
        return None
    a, b, matches = matched_observations(older, newer, matches)
    return rotation_alone(a, b).T_a_b if len(matches.a) >= 2 * MIN_INLIERS else None


def triangulated(view: View, neighbours: Iterable[View]) -> View:
    """A view with the inverse depths that steps to two of its neighbours give, at the odometry's scale."""
    assert view.pose.T_odom_body is not None
    view = view.with_inverse_depths(np.full((len(view.features), 2), np.nan, np.float32))
    steps = 0
    for neighbour in neighbours:
        if steps == 2:
            break
        if neighbour.camera is None or neighbour.pose.T_odom_body is None:
            continue
        neighbour = replace(neighbour.with_inverse_depths(None), unit=view.unit)
        motion = camera_motion(view.pose, neighbour.pose)
        reference = Reference(view, np.ones(len(view.features), bool))
        step = measure_step(reference, neighbour, match_neighbours(view, neighbour), motion)
        if step is not None and step.has_parallax and motion is not None:
            unit = 1.0 if step.has_scale else distance(motion)
            depths = updated_inverse_depths(view, step.matches.a, step.motion.inverse_depths_a, unit)
            view = view.with_inverse_depths(depths)
            steps += 1
    return view


def camera_motion(older: KeyframePose, newer: KeyframePose) -> Pose | None:
    """Between the optical frames, by odometry and in its own unit."""
    if older.T_odom_body is None or newer.T_odom_body is None:
        return None
    return between(older.T_odom_body @ older.T_body_camera, newer.T_odom_body @ newer.T_body_camera)


def updated_inverse_depths(view: View, features: Array, tracked: Array, unit: float) -> Array:
    """A view's inverse depths, with those that a step found for some `features`. `unit` is the step's, in the view's.

    A sensor's error repeats from one keyframe to the next, so its depth stays unless tracking is far more precise.
    The deviations pass on as they are: widening them would bias the next step's length, and so make the scale drift.
    """
    known = view.features.inverse_depths
    result = np.full((len(view.features), 2), np.nan, np.float32) if known is None else known.copy()
    tracked = tracked / unit
    better = tracked[:, 0] > MIN_DEPTH_SIGMAS * tracked[:, 1]
    if view.unit is Unit.SENSOR:
        better &= ~(result[features, 1] < 2 * tracked[:, 1])
    result[features[better]] = tracked[better]
    return result


def _without_scale(a: Observations, b: Observations, guess: Pose | None) -> Adjustment | None:
    motion = pose_from_rays(a, b)
    if guess is not None and distance(guess) > 0 and (motion is None or distance(motion.T_a_b) > 0):
        start = guess.copy()
        start[:3, 3] /= distance(guess)
        guided = adjust(a.without_depth(), b.without_depth(), start)
        if motion is None or guided.inliers.sum() >= 0.97 * motion.inliers.sum():
            motion = guided
    return motion if motion is not None and _is_sound(motion) else None


def _is_sound(motion: Adjustment) -> bool:
    return bool(
        motion.inliers.sum() >= max(MIN_INLIERS, MIN_FITTING_SHARE * len(motion.inliers))
        and np.isfinite(motion.covariance).all()
        and 0 < motion.covariance[3:, 3:].trace() < MAX_ROTATION_SIGMA**2
    )
