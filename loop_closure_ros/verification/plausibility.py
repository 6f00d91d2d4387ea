"""Holding a measured pose against what odometry expects."""

import math
from enum import IntEnum

from loop_closure_ros.geometry.poses import angle, between, distance
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.keyframes import KeyframePose
from loop_closure_ros.records.loops import Candidate, Kind
from loop_closure_ros.verification.relative_pose import RelativePose

CLOSE_RADIANS = math.radians(3)
CLOSE_SHARE = 0.05  # Of the scene's range.
LIKELY_FACTOR = 2.5
SAME_PLACE_SHARE = 0.7  # Of the scene's range.
MAX_VIEW_ANGLE = math.radians(70)  # Between the axes of two cameras whose images match.
ROTATION_SIGMAS = 2.5
MAX_SEPARATION = 10.0  # Metres between two views of one place, when nothing tells the scene's range.
DOUBTFUL_FACTOR = 4  # How many times the believable drift may still be true.


class Fit(IntEnum):
    IMPOSSIBLE = 0
    DOUBTFUL = 1  # Only after a drift far beyond what the parameters state.
    PLAUSIBLE = 2
    LIKELY = 3  # So near what odometry says that it is no look-alike from elsewhere.
    EXPECTED = 4  # Odometry says the same, which is a second, independent witness.


def fit(pose: RelativePose, candidate: Candidate, query: KeyframePose, config: Config) -> Fit:
    prior = candidate.prior
    if prior is None:
        return Fit.PLAUSIBLE
    may_move = config.verification.max_drift * prior.travelled
    if pose.rough is not None and pose.scene_range:
        error = between(prior.T_match_query, pose.rough)
        turned, moved = angle(error), distance(error) - CLOSE_SHARE * pose.scene_range
        misfit = max(distance(error) / (CLOSE_SHARE * pose.scene_range), turned / CLOSE_RADIANS)
        if misfit <= LIKELY_FACTOR:
            return Fit.EXPECTED if misfit <= 1 else Fit.LIKELY
    elif pose.kind is Kind.PLACE:
        cameras = between(candidate.view.pose.T_body_camera, prior.T_match_query @ query.T_body_camera)
        turned = max(0.0, math.acos(max(-1.0, min(1.0, cameras[2, 2]))) - MAX_VIEW_ANGLE)
    else:
        turned = angle(between(prior.T_match_query, pose.T_match_query))
    if pose.kind is not Kind.METRIC:
        apart = distance(prior.T_match_query)
        reach = min(SAME_PLACE_SHARE * (pose.scene_range or math.inf), MAX_SEPARATION)
        if pose.kind is Kind.PLACE and pose.scene_range and apart + may_move < reach and turned < CLOSE_RADIANS:
            return Fit.EXPECTED
        moved = apart - min(2 * (pose.scene_range or math.inf), MAX_SEPARATION)
    odometry = config.odometry
    may_turn = ROTATION_SIGMAS * (odometry.rotation_drift * prior.turned + odometry.heading_drift * prior.travelled)
    excess = max(moved / (may_move + 1e-9), turned / (may_turn + CLOSE_RADIANS))
    if excess <= 1:
        return Fit.PLAUSIBLE
    return Fit.DOUBTFUL if pose.kind is Kind.METRIC and excess <= DOUBTFUL_FACTOR else Fit.IMPOSSIBLE
