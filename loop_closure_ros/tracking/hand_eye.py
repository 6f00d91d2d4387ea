"""The camera's mount and the offset of its clock, from motions that both the images and the odometry measured.

This is hand-eye calibration, A X = X B. The rotation follows from aligning the two sets of rotation axes and
translations (Park and Martin, 1994), and is refined together with the lever arm. The offset is searched for.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from loop_closure_ros.geometry.poses import Array, Pose, exp, isotropic, make_pose
from loop_closure_ros.geometry.relative_pose import aligning_rotation
from loop_closure_ros.records.inputs import NANOSECONDS
from loop_closure_ros.tracking.steps import Step

ROUNDS = 4
TURN_SIGMA, TURN_SHARE_SIGMA = 0.002, 0.03  # Radians, and a share of the turn.
DIRECTION_SIGMA = 0.05  # Radians.
PRIOR_RADIANS = 0.5  # An axis that the motion does not show stays as it was given.
PRIOR_METRES = 0.3
MIN_NOISE = 0.1  # Share of the deviations above.
DELAYS = np.linspace(-1, 1, 201)  # Seconds.
MIN_CLOCK_STEPS = 12
MAX_UNEXPLAINED = 0.4  # Share of the disagreement that may remain. Poor odometry lags a little by itself.


class HandEye(NamedTuple):
    T_body_camera: Pose
    misfit: float  # Median, in sigmas.
    given_misfit: float  # With the mount that was given.
    turn_ratio: float  # The odometry's turning over the images'.


class Motions(NamedTuple):
    turns: Array  # (N, 3) rotation vectors.
    shifts: Array  # (N, 3).

    @staticmethod
    def of(poses: Sequence[Pose]) -> "Motions":
        stack = np.array(poses)
        return Motions(Rotation.from_matrix(stack[:, :3, :3]).as_rotvec(), stack[:, :3, 3])


def fit_mount(
    steps: Sequence[Step], T_body_camera: Pose, odometry: Motions | None = None, with_lever: bool = False
) -> HandEye:
    """`steps` have both witnesses. `odometry` replaces theirs."""
    image_motions = [step.image_motion for step in steps if step.image_motion]
    camera = Motions.of([image_motion.T_older_newer for image_motion in image_motions])
    odometry = odometry or Motions.of([step.by_odometry() for step in steps])
    lengths = np.linalg.norm(camera.shifts, axis=1) + 1e-12
    shift_sigmas = np.sqrt([np.linalg.eigvalsh(image_motion.covariance[:3, :3])[1] for image_motion in image_motions])
    direction_sigmas = DIRECTION_SIGMA + shift_sigmas / lengths
    turn_sigmas = TURN_SIGMA + TURN_SHARE_SIGMA * np.linalg.norm(camera.turns, axis=1)
    seen = np.vstack([camera.turns / turn_sigmas[:, None], camera.shifts / (lengths * direction_sigmas)[:, None]])
    swings = Rotation.from_rotvec(odometry.turns).as_matrix() - np.eye(3)
    given_rotation = T_body_camera[:3, :3]
    given_lever = T_body_camera[:3, 3]

    def expected(lever: Array) -> Array:
        shifts = odometry.shifts + swings @ lever
        sigmas = (np.linalg.norm(shifts, axis=1) + 1e-12) * direction_sigmas
        return np.vstack([odometry.turns / turn_sigmas[:, None], shifts / sigmas[:, None]])

    def typical_misfit(rotation: Array, lever: Array) -> float:
        errors = np.linalg.norm(expected(lever) - seen @ rotation.T, axis=1)
        return float(np.median(np.hypot(*errors.reshape(2, -1))))

    def rotation_for(lever: Array) -> Array:
        targets = np.vstack([expected(lever), given_rotation.T])
        vectors = np.vstack([seen, np.eye(3)])
        weights = np.append(np.ones(len(seen)), [PRIOR_RADIANS**-2 / 2] * 3)
        for _ in range(ROUNDS):
            rotation = aligning_rotation(targets, vectors, weights)
            errors = np.linalg.norm(targets - vectors @ rotation.T, axis=1)[:-3]
            weights[:-3] = 1 / (1 + (errors / max(1.0, np.median(errors))) ** 2)  # Cauchy's.
        return rotation

    def misfits(change: Array) -> Array:
        return (expected(given_lever + change[:3]) - seen @ (exp(change)[:3, :3] @ rotation).T).ravel()

    rotation = rotation_for(given_lever)
    lever = given_lever
    if with_lever:
        lever = given_lever + _significant_lever(misfits)
        rotation = rotation_for(lever)
    found = make_pose(rotation, lever)
    turned = np.linalg.norm(camera.turns, axis=1)
    clear = turned > 10 * TURN_SIGMA
    ratios = np.linalg.norm(odometry.turns[clear], axis=1) / turned[clear]
    return HandEye(
        found,
        typical_misfit(found[:3, :3], found[:3, 3]),
        typical_misfit(given_rotation, given_lever),
        float(np.median(ratios)) if len(ratios) >= ROUNDS else 1.0,
    )


def _significant_lever(misfits: Callable[[Array], Array]) -> Array:
    """One Gauss-Newton step in the mount, of which only those parts of the lever arm are kept that the motion shows."""
    errors = misfits(np.zeros(6))
    jacobian = np.column_stack([(misfits(1e-4 * axis) - errors) / 1e-4 for axis in np.eye(6)])
    noise = max(MIN_NOISE, 1.48 * float(np.median(np.abs(errors))))
    weights = 1 / (noise**2 + errors**2 / 9)
    information = jacobian.T @ (weights[:, None] * jacobian) + np.linalg.inv(isotropic(PRIOR_METRES, PRIOR_RADIANS))
    covariance = np.linalg.inv(information)
    change = -(covariance @ jacobian.T @ (weights * errors))[:3]
    variances, axes = np.linalg.eigh(covariance[:3, :3])
    shown = (variances < (PRIOR_METRES / 5) ** 2) & ((change @ axes) ** 2 > 9 * variances)
    return axes[:, shown] @ (change @ axes[:, shown])


def fit_delay(steps: Sequence[Step], path: Sequence[Step], rotation: Array) -> float:
    """The seconds by which the images are stamped late, or 0 unless that explains most of the disagreement.

    `steps` have both witnesses, and `path` is every step of odometry around them. `rotation` is the mount's.
    """
    if len(steps) < MIN_CLOCK_STEPS or any(step.newer.stamp <= step.older.stamp for step in path):
        return 0.0
    seen = Motions.of([step.image_motion.T_older_newer for step in steps if step.image_motion]).turns @ rotation.T
    errors: Array = delayed_odometry(steps, path, DELAYS).turns - seen
    errors -= np.median(errors, axis=1, keepdims=True)  # A steady false turn is no offset.
    misfits = np.median(np.linalg.norm(errors, axis=2), axis=1)
    best = int(misfits.argmin())
    return float(DELAYS[best]) if misfits[best] < MAX_UNEXPLAINED * misfits[len(DELAYS) // 2] else 0.0


def delayed_odometry(steps: Sequence[Step], path: Sequence[Step], delays: Array) -> Motions:
    """For each delay, the odometry's motions over the times at which the images were really taken."""
    start = path[0].older.stamp
    times = np.array([0, *(step.newer.stamp - start for step in path)]) / NANOSECONDS
    motions = np.hstack(Motions.of([step.by_odometry() for step in path]))
    sums = np.vstack([np.zeros(6), motions.cumsum(axis=0)])
    ends = np.array([(step.older.stamp - start, step.newer.stamp - start) for step in steps]) / NANOSECONDS
    at_ends = CubicSpline(times, sums)(np.clip(ends - delays[:, None, None], times[0], times[-1]))
    spans = at_ends[:, :, 1] - at_ends[:, :, 0]
    return Motions(spans[..., :3], spans[..., 3:])
