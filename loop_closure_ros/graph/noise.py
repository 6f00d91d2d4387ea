"""How measurements err: the noise and steady biases of odometry, and how much worse than claimed it all proves."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from loop_closure_ros.geometry.drift import step_sigmas
from loop_closure_ros.geometry.poses import IDENTITY, Array
from loop_closure_ros.graph import stacks
from loop_closure_ros.parameters.camera import OdometryParameters
from loop_closure_ros.records.inputs import NANOSECONDS
from loop_closure_ros.records.keyframes import KeyframePose

# A route's bias, in units of its prior deviation: a turn per metre (3) as from unequal wheels, a turn per second (3)
# as from a gyroscope, a share of each turn (1) as from a wrong track width, and a share of each distance (1).
BIAS_SIZE = 8
GYRO_BIAS = 0.001  # Radians per second.
TURN_BIAS_LIMITS = (0.05, 100.0)  # Of the learned deviation.
MAX_STEP_SECONDS = 2.0  # A longer step holds a rest, during which odometry stands still.
LONG_GAP = 10  # Keyframes that a map has dropped in a row.
CLAIM_WEIGHT = 12.0  # A claimed variance counts as much as so many residuals.
MAX_INFLATIONS = (1e4, 1e2)  # Of the variances of odometry and of loops.


@dataclass(frozen=True)
class Steps:
    """The motion that leads to each keyframe of a stretch. The first keyframe's is empty."""

    motions: Array  # (N, 4, 4).
    covariances: Array  # (N, 6, 6), on the right.
    sensitivities: Array  # (N, 6, BIAS_SIZE): how the bias perturbs each motion on the right.
    travelled: Array  # (N,): infinite across a long gap.

    @staticmethod
    def joined(parts: Sequence["Steps"]) -> "Steps":
        return Steps(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Steps)))

    def unbiased(self, bias: Array) -> Array:
        """The motions with the steady errors taken out."""
        return self.motions @ stacks.shifted(np.tile(IDENTITY, (len(self.motions), 1, 1)), self.sensitivities @ bias)


@dataclass
class NoiseModel:
    parameters: OdometryParameters
    axes: Array  # Those that loops may correct.
    odometry_inflation: float = 1.0  # Factors on the claimed variances.
    loop_inflation: float = 1.0

    def learn(self, misfits: Array, redundancies: Array) -> None:
        """Widen the variances of odometry and of loops until they explain a fit's chi-squared.

        They never fall below the claim: errors that loops share leave no residual.
        """
        before = np.array([self.odometry_inflation, self.loop_inflation])
        after = np.clip((before * misfits + CLAIM_WEIGHT) / (redundancies + CLAIM_WEIGHT), 1, MAX_INFLATIONS)
        self.odometry_inflation, self.loop_inflation = after

    def steps(self, keyframes: Sequence[KeyframePose]) -> Steps:
        poses = np.array([keyframe.T_odom_body for keyframe in keyframes])
        before = np.maximum(np.arange(len(poses)) - 1, 0)
        motions = stacks.inverses(poses[before]) @ poses
        turns = stacks.rotation_vectors(motions[:, :3, :3])
        moved, turned = stacks.lengths(motions[:, :3, 3]), stacks.lengths(turns)
        stamps, numbers = np.array([(keyframe.stamp, keyframe.id.number) for keyframe in keyframes]).T
        seconds = np.clip((stamps - stamps[before]) / NANOSECONDS, 0, MAX_STEP_SECONDS)

        sensitivities = np.zeros((len(poses), 6, BIAS_SIZE))
        sensitivities[:, 3:, :3] = np.multiply.outer(self.parameters.heading_drift * moved, np.eye(3))
        sensitivities[:, 3:, 3:6] = np.multiply.outer(GYRO_BIAS * seconds, np.eye(3))
        sensitivities[:, 3:, 6] = self.parameters.rotation_drift * turns
        sensitivities[:, :3, 7] = -self.parameters.translation_drift * stacks.inverses(motions)[:, :3, 3]
        if len(self.axes) < 6:
            free = stacks.to_map_axes(poses)[:, self.axes]
            sensitivities = stacks.transposed(free) @ free @ sensitivities

        hidden = np.maximum(numbers - numbers[before] - 1, 0)
        unseen_metres, unseen_radians = _unseen(moved, hidden), _unseen(turned, hidden)
        sigmas = step_sigmas(moved + unseen_metres, turned + unseen_radians, self.parameters)
        sigmas[:, :3] += sigmas[:, 3:] * unseen_metres[:, None] / 2  # Heading errors on the way move the far end.
        travelled = np.where(hidden < LONG_GAP, moved + unseen_metres, np.inf)
        return Steps(motions, stacks.diagonals(self.odometry_inflation * sigmas**2), sensitivities, travelled)


def bias_variances(bias: Array, covariance: Array, *, with_scale: bool) -> Array:
    """The prior for a route's next fit, from the result of its last.

    Steady turns differ a hundredfold between robots, so their size is learned too (expectation-maximisation). Only a
    fixed map reveals the scale: loops alone would fit best if the whole route shrank.
    """
    turns = (bias**2 + np.diag(covariance))[:6].reshape(2, 3).mean(axis=1).clip(*np.square(TURN_BIAS_LIMITS))
    return np.array([*turns.repeat(3), 1, 1 if with_scale else 1e-8])


def _unseen(amounts: Array, hidden: Array) -> Array:
    """The motion that a gap in the keyframes' numbers may hide. It can be whole laps that end where they began."""
    if not hidden.any():
        return np.zeros(len(amounts))
    whole = amounts[1:][hidden[1:] == 0]
    return np.maximum((hidden + 1) * (whole if len(whole) else amounts).mean() - amounts, 0) * (hidden > 0)
