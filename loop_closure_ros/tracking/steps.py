"""One step between keyframes: what each witness says, who is believed, and the edges that follow."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loop_closure_ros.geometry.drift import step_sigmas
from loop_closure_ros.geometry.poses import (
    IDENTITY,
    Array,
    Pose,
    adjoint,
    between,
    distance,
    inverse,
    isotropic,
    log,
    mahalanobis,
    propagated,
)
from loop_closure_ros.geometry.similarity import from_pose, fused, rigid
from loop_closure_ros.parameters.camera import OdometryParameters
from loop_closure_ros.records.edges import Edge, EdgeKind, StepKind
from loop_closure_ros.records.keyframes import KeyframePose
from loop_closure_ros.tracking.odometry_noise import OdometryNoise

AGREEMENT = 38.3  # Chi-squared with six degrees of freedom, at one in a million.
STUDENT = 4  # Degrees of freedom.
UNVERIFIED_SIGMAS = 2.0  # Times the learned deviation, or the first guess if that is larger.
SHORT_STEP = 0.03  # Of the scene's range. The images alone would measure it too short.
FAR_SURER = 2.0  # In deviations of the translation.
# Deviations of a step without odometry, in radians, scene ranges and log scale alike:
ROUGH_SIGMA, BLIND_SIGMA = 0.15, 0.5  # If its views overlap, and if they do not.


@dataclass(frozen=True)
class ImageMotion:
    """A step as the images show it. Lengths are in the older keyframe's unit."""

    T_older_newer: Pose  # Between the optical frames.
    covariance: Array
    scale: float  # The newer keyframe's unit.
    scale_variance: float
    has_length: bool  # False where one camera starts afresh, and takes the length from elsewhere.
    static: bool  # It rests on points that are known to stand still.


@dataclass(frozen=True)
class Step:
    """All that is kept of a step, so that it can be judged again once more is known of the set-up."""

    older: KeyframePose
    newer: KeyframePose
    scene_range: float
    metre: float  # 1, or what stands in for a metre where the unit is arbitrary.
    odometry_unit: float = 1.0  # In the older keyframe's unit.
    image_motion: ImageMotion | None = None
    broken: bool = False
    rough_rotation: Pose | None = None  # Between the optical frames, for a step that has no other witness.

    @property
    def has_odometry(self) -> bool:
        return self.older.T_odom_body is not None and self.newer.T_odom_body is not None

    def by_odometry(self) -> Pose:
        """Between the body frames."""
        assert self.older.T_odom_body is not None and self.newer.T_odom_body is not None
        motion = between(self.older.T_odom_body, self.newer.T_odom_body)
        motion[:3, 3] *= self.odometry_unit
        return motion

    def by_images(self) -> tuple[Pose, Array]:
        """Between the body frames, with its covariance."""
        assert self.image_motion is not None
        motion = self.older.T_body_camera @ self.image_motion.T_older_newer @ inverse(self.newer.T_body_camera)
        return motion, propagated(adjoint(self.newer.T_body_camera), self.image_motion.covariance)

    def disagreement(self, parameters: OdometryParameters) -> Array:
        """Rows of six: the odometry's error against the images, its first guess of variance, and the images'."""
        odometry = self.by_odometry()
        motion, covariance = self.by_images()
        first_guess = step_sigmas(odometry, parameters, self.metre) ** 2
        return np.array([log(between(motion, odometry)), first_guess, covariance.diagonal()])


class Judgement(NamedTuple):
    kind: StepKind
    odometry_variances: Array | None = None  # None without odometry.


def judge_step(step: Step, noise: OdometryNoise) -> Judgement:
    """Who is believed, by the Mahalanobis distance between the odometry's motion and the images'."""
    if step.image_motion is None:
        return _unwitnessed(step, StepKind.BROKEN if step.broken else StepKind.UNVERIFIED, noise)
    if not step.has_odometry:
        return Judgement(StepKind.CONFIRMED)

    motion, covariance = step.by_images()
    odometry = step.by_odometry()
    first_guess = step_sigmas(odometry, noise.parameters, step.metre)
    variances = noise.factors * first_guess**2
    error = log(between(odometry, motion))
    # Odometry that has proved better than the first guess is not overruled for what that guess would allow.
    tolerance = covariance + np.diag(np.maximum(variances, first_guess**2))
    if mahalanobis(error, tolerance) < AGREEMENT:
        # Odometry's errors have heavy tails, so a step that disagrees much counts less, as under Student's t.
        chi_squared = mahalanobis(error, covariance + np.diag(variances))
        return Judgement(StepKind.CONFIRMED, variances * max(1.0, (STUDENT + chi_squared) / (STUDENT + 6)))
    # What was seen before a gap may be the twin of what is seen after it, as on another floor.
    spans_gap = step.newer.id.number > step.older.id.number + 1
    if spans_gap or _in_a_lift(step, motion):
        return _unwitnessed(step, StepKind.UNVERIFIED, noise)
    # Where only unproved points disagree, either witness may be right. So the gate must allow for the slip then too.
    kind = StepKind.CORRECTED if step.image_motion.static else StepKind.UNVERIFIED
    slip_metres, slip_radians = np.linalg.norm(error.reshape(2, 3), axis=1)
    return Judgement(kind, variances + isotropic(slip_metres, slip_radians).diagonal())


def step_edges(step: Step, noise: OdometryNoise, judgement: Judgement | None = None) -> list[Edge]:
    """The odometry's edge, and then the images' if they are believed."""
    kind, odometry_variances = judgement or judge_step(step, noise)
    edges = []
    if odometry_variances is not None:
        motion = step.by_odometry()
        similarity = from_pose(motion, np.diag(odometry_variances), scale_variance=noise.scale_wander(distance(motion)))
        edges.append(Edge(step.older.id, step.newer.id, EdgeKind.ODOMETRY, *similarity, kind))
    if step.image_motion is not None and kind is not StepKind.UNVERIFIED:
        similarity = from_pose(*step.by_images(), step.image_motion.scale, step.image_motion.scale_variance)
        edges.append(Edge(step.older.id, step.newer.id, EdgeKind.TRACKING, *similarity, kind))
    return edges or [_blind_edge(step, kind)]


def fused_motion(step: Step, odometry_variances: Array) -> Pose | None:
    """What both witnesses say together, between the optical frames. None if the images do well alone."""
    motion, covariance = step.by_images()
    is_short = distance(motion) < SHORT_STEP * step.scene_range
    if FAR_SURER**2 * odometry_variances[:3].sum() > covariance[:3, :3].trace() and not is_short:
        return None
    by_odometry = from_pose(step.by_odometry(), np.diag(odometry_variances))
    S_older_newer, _ = fused(*by_odometry, *from_pose(motion, covariance))
    return between(step.older.T_body_camera, rigid(S_older_newer) @ step.newer.T_body_camera)


def _in_a_lift(step: Step, by_images: Pose) -> bool:
    """A lift's walls travel with the camera. No wheel slips upwards, so then the odometry is right."""
    assert step.older.T_odom_body is not None
    return is_vertical(step.older.T_odom_body[:3, :3] @ step.by_odometry()[:3, 3], distance(by_images))


def is_vertical(shift: Array, sideways: float = 0.0) -> bool:
    """Of a shift in the odometry's frame. It must also be far longer than `sideways`."""
    x, y, z = np.abs(shift)
    return bool(z > 4 * max(x, y, sideways))


def _unwitnessed(step: Step, kind: StepKind, noise: OdometryNoise) -> Judgement:
    if not step.has_odometry:
        return Judgement(kind)
    first_guess = step_sigmas(step.by_odometry(), noise.parameters, step.metre)
    return Judgement(kind, np.maximum(UNVERIFIED_SIGMAS**2 * noise.factors, 1) * first_guess**2)


def _blind_edge(step: Step, kind: StepKind) -> Edge:
    """For a step with neither odometry nor a measured motion."""
    rotation = step.rough_rotation
    sigma = ROUGH_SIGMA
    if rotation is None:
        rotation = IDENTITY
        sigma = BLIND_SIGMA
        kind = StepKind.BROKEN
    T_older_newer = step.older.T_body_camera @ rotation @ inverse(step.newer.T_body_camera)
    similarity = from_pose(T_older_newer, isotropic(sigma * step.scene_range, sigma), scale_variance=sigma**2)
    return Edge(step.older.id, step.newer.id, EdgeKind.TRACKING, *similarity, kind)
