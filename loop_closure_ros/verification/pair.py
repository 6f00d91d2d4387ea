"""One candidate against the query: epipolar inliers, their evidence, and the relative pose."""

from functools import partial

import numpy as np

from loop_closure_ros.consistency.evidence import MOSTLY_HIDDEN
from loop_closure_ros.features.correspondences import MOST_MATCHES, Correspondences, Prematch, correspondences
from loop_closure_ros.features.guided_matching import rematched
from loop_closure_ros.features.kinds import TYPES, type_of
from loop_closure_ros.parameters.verification import VerificationParameters
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.records.loops import Candidate, FailedTest, Kind, LoopConstraint, Match, Rejection, SetupErrors
from loop_closure_ros.verification.inlier_evidence import CHANCE_SCORE, weigh_inliers
from loop_closure_ros.verification.loop_pose import looks_elsewhere, loop_pose

MOST_POINTS = 150  # More cost time and add no precision.
FEW_POINTS = 50  # Guided matching finds more.
MANY_POINTS = MOST_MATCHES // 3  # With so many inliers, the limit on matches has left true ones out.
MAX_ZOOM = 2.5  # Beyond it, one camera sees the place only from afar.


def verify_pair(
    query: View,
    candidate: Candidate,
    first_look: Prematch,
    setup: SetupErrors,
    limits: VerificationParameters,
    supporting: bool = False,
) -> Match | Rejection:
    """A `supporting` pair only adds to what another of a rig's views has shown, and so gets less effort."""
    view = candidate.view
    rejection = partial(Rejection, view.pose.id, views=(query.pose.view, view.pose.view))
    kind = TYPES[type_of(query.features.kind)]
    hopeless = kind.hopeless_prematch
    # The pre-match saves time on unlikely candidates. It misses views from another distance, so not on expected ones.
    if first_look.score < hopeless and not candidate.continues:
        test = FailedTest("match quality of the strongest features", first_look.score, hopeless)
        return rejection("few_inliers", test)
    found = correspondences(query, view, first_look.descriptors, limits.min_inliers)
    if isinstance(found, FailedTest):
        return rejection("few_inliers", found)

    pixels = np.hstack([view.features.pixels[found.inliers.b], query.features.pixels[found.inliers.a]])
    evidence = weigh_inliers(query, view, found, limits.min_coverage)
    least = CHANCE_SCORE if candidate.continues else kind.least_score
    if evidence.score < least:
        test = FailedTest("inlier score", evidence.score, least)
        return rejection("ambiguous_matches", test, pixels)
    if not 1 / MAX_ZOOM < abs(found.zoom) < MAX_ZOOM:
        limit = MAX_ZOOM if abs(found.zoom) > 1 else 1 / MAX_ZOOM
        test = FailedTest("ratio of image scales", abs(found.zoom), limit)
        return rejection("distant_view", test, pixels)
    if evidence.shortfall and len(found.inliers.a) >= MANY_POINTS and not supporting:
        shortfall = _shortfall_of_every_match(query, view, found, limits)
        evidence = evidence._replace(shortfall=min(evidence.shortfall, shortfall))

    inliers = found.inliers
    if len(inliers.a) < FEW_POINTS and query.camera is not None:
        inliers = max(inliers, rematched(query, view, found), key=lambda matches: len(matches.a))
    ambiguity = evidence.chance / CHANCE_SCORE  # Repeated texture also matches one period along.
    most_points = MOST_POINTS // 2 if supporting else MOST_POINTS
    pose = loop_pose(view, query, inliers.select(slice(most_points)), setup, ambiguity)
    # A `place` loop says only that both keyframes are there. That is untrue of two that glimpse one thing from afar.
    if pose.kind is Kind.PLACE and evidence.shortfall > MOSTLY_HIDDEN:
        failed = looks_elsewhere(view, query, pose.edge)
        if failed:
            return rejection("distant_view", failed, pixels)
    constraint = LoopConstraint(
        query.pose, view.pose, pose.kind, pose.T_match_query, pose.covariance, len(inliers.a), evidence.score
    )
    return Match(constraint, pose.edge, evidence, pose.scene_range, candidate.prior, pixels)


def _shortfall_of_every_match(query: View, view: View, found: Correspondences, limits: VerificationParameters) -> float:
    """In a rich view, the matches on faint texture, such as a floor's, are not among the best."""
    every = correspondences(query, view, found.descriptors, limits.min_inliers, most=None)
    return weigh_inliers(query, view, found if isinstance(every, FailedTest) else every, limits.min_coverage).shortfall
