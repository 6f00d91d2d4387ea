"""The gate: a measured pose against the one that the rest of the graph predicts, by Mahalanobis distance."""

import math

import numpy as np

from loop_closure_ros.geometry.poses import UNMEASURED, Array, mahalanobis, propagated
from loop_closure_ros.geometry.similarity import MIN_SCALE_VARIANCE, composed, difference, reversed_, scale_of
from loop_closure_ros.records.loops import FailedTest, Kind, Match, Prior

GATE = 15.1, 15.1, 18.4, 21.1, 23.5, 25.7, 27.9, 29.9  # Chi-squared at one in ten thousand, by degrees of freedom.
JITTER = 0.008  # Radians, and of the scene's range: errors of single keyframes, which do not add up along a way.
BEARING_SIGMA, BASELINE_SIGMA = 0.12, 0.03  # Radians; and of how far apart two matching views may be.
# One camera alone may lose its scale, or follow repeated texture, with nothing to contradict it. Its way then shows
# only roughly how far the camera has turned.
ONE_WITNESS = np.diag(np.repeat([UNMEASURED, 0.2**2, UNMEASURED], [3, 3, 1]))
# A look-alike lands anywhere within the scene. So a pose this near the prediction, which a way of any length hits only
# by being right, is a second witness. Its weight falls to nothing at NO_COINCIDENCE times the distance.
CLOSE_RADIANS = math.radians(3)
CLOSE_SHARE = 0.05  # Of the scene's range.
NO_COINCIDENCE = 2.5


def passes_gate(match: Match, prior: Prior | None, max_drift: float) -> bool:
    return gate_failure(match, prior, max_drift) is None


def gate_failure(match: Match, prior: Prior | None, max_drift: float) -> FailedTest | None:
    """`max_drift` caps the correction, as a share of the way, so it can only tighten the gate."""
    if prior is None or prior.broken:
        return None
    edge = match.edge
    if _has_one_witness(match):
        return _pose_failure(prior.S_match_query, prior.covariance + ONE_WITNESS, match)
    failure = _pose_failure(prior.S_match_query, prior.covariance, match)
    if failure or not has_position(prior):
        return failure
    failure = None if match.has_pose else _bearing_failure(match, prior)
    if failure:
        return failure
    correction = float(np.linalg.norm(difference(edge.S_source_target, prior.S_match_query)[:3]))
    own_noise = math.sqrt(GATE[3] * _measured_covariance(match)[:3, :3].trace())
    allowed = own_noise + max_drift * prior.travelled / scale_of(edge.S_source_target)
    return None if correction <= allowed else FailedTest("correction of the position", correction, allowed)


def _has_one_witness(match: Match) -> bool:
    """A loop into a map with depth is metric, but the way of a camera that has none is no better for that."""
    both_have_depth = match.constraint.kind is Kind.METRIC and match.edge.covariance[6, 6] <= MIN_SCALE_VARIANCE
    return match.constraint.query.T_odom_body is None and not both_have_depth


def _pose_failure(S_predicted: Array, covariance: Array, match: Match) -> FailedTest | None:
    error = difference(S_predicted, match.edge.S_source_target)
    covariance = covariance + _measured_covariance(match)
    variances = covariance.diagonal()
    freedoms = np.count_nonzero(variances[:3] < UNMEASURED / 2) + np.count_nonzero(variances[3:] < 1)
    squared = mahalanobis(error, covariance)
    return None if squared < GATE[freedoms] else FailedTest("χ² of the pose", squared, GATE[freedoms])


def _bearing_failure(match: Match, prior: Prior) -> FailedTest | None:
    """The predicted camera must lie along the measured bearing. Without one, there is nothing to object to."""
    loop = match.constraint
    bearing = loop.T_match_query[:3, 3]
    if not bearing.any():
        return None
    baseline = (prior.S_match_query @ loop.query.T_body_camera)[:3, 3] - loop.match.T_body_camera[:3, 3]
    off = baseline - max(0.0, float(baseline @ bearing)) * bearing
    covariance = propagated(prior.S_match_query[:3, :3], prior.covariance[:3, :3])
    variance = BEARING_SIGMA**2 * (baseline @ baseline) + BASELINE_SIGMA**2 * match.edge.covariance[0, 0]
    covariance += variance * np.eye(3)
    squared = mahalanobis(off, covariance)
    return None if squared < GATE[3] else FailedTest("χ² of the bearing", squared, GATE[3])


def _measured_covariance(match: Match) -> Array:
    scene_range = match.scene_range if match.has_pose else 0.0
    return match.edge.covariance + np.diag(np.repeat([JITTER * scene_range, JITTER, 2 * JITTER], [3, 3, 1]) ** 2)


def has_position(prior: Prior) -> bool:
    return bool(prior.covariance[0, 0] < UNMEASURED / 2)


def coincidence(match: Match) -> float:
    """From 1 where the prior predicts the match so closely that it is no look-alike, down to 0."""
    prior = match.prior
    if prior is None or prior.on_trial or not has_position(prior) or not match.has_pose:
        return 0.0
    edge = match.edge
    error = difference(prior.S_match_query, edge.S_source_target)
    metres = np.linalg.norm(error[:3]) * scale_of(prior.S_match_query)
    misfit = max(metres / (CLOSE_SHARE * match.scene_range), np.linalg.norm(error[3:6]) / CLOSE_RADIANS)
    return float(np.clip((NO_COINCIDENCE - misfit) / (NO_COINCIDENCE - 1), 0, 1))


def pairwise_consistent(
    first: Match, second: Match, between_matches: Prior, between_queries: Prior, strict: bool
) -> bool:
    """Whether the cycle through both matches closes (Mangelson et al., 2018).

    Each prior gives the second match's keyframe, seen from the first's. With `strict`, even one camera's way must fit.
    """
    way = reversed_(between_matches.S_match_query, between_matches.covariance)
    way = composed(*way, first.edge.S_source_target, first.edge.covariance)
    S_predicted, covariance = composed(*way, between_queries.S_match_query, between_queries.covariance)
    covariance = covariance + ONE_WITNESS * (_has_one_witness(second) and not strict)
    return _pose_failure(S_predicted, covariance, second) is None
