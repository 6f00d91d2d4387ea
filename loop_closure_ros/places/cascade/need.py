"""Where the fallback features can change the answer."""

import math

from loop_closure_ros.consistency.gate import has_position
from loop_closure_ros.geometry.sphere import turn_cost
from loop_closure_ros.places.retrieval import MAX_VIEW_DISTANCE
from loop_closure_ros.places.session import Session
from loop_closure_ros.places.view_pairs import view_distances
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose, View
from loop_closure_ros.records.loops import LoopCandidates, Prior, Verdict

SIGMAS = 2.0  # By which the predicted pose may be off.


def needs_fallback(proposed: LoopCandidates, verdict: Verdict, session: Session) -> bool:
    """Not if the usual features see a place well: whatever becomes of that match, the light is not at fault."""
    judge = session.judge
    if any(match.evidence.score >= judge.limits.min_score for match in verdict.matches):
        return False
    if not is_lost(proposed) and not overlapping(proposed, session.tracker.scene_range):
        return False
    return not judge.would_close(verdict)


def overlapping(proposed: LoopCandidates, scene_range: float) -> list[KeyframeId]:
    return [
        each.view.pose.id
        for each in proposed.candidates
        if may_overlap(proposed.query_of(each), each.view.pose, each.prior, scene_range)
    ]


def is_lost(proposed: LoopCandidates) -> bool:
    """Whether the robot may be anywhere in some part of the map."""
    priors = [candidate.prior for candidate in proposed.candidates]
    return not priors or not all(_binds(proposed.query.pose, prior) for prior in priors)


def may_overlap(query: View, match: KeyframePose, prior: Prior | None, scene_range: float) -> bool:
    """Whether the two views could be alike, for all that the graph knows."""
    if prior is None or not _binds(query.pose, prior):
        return True
    mounts = match.T_body_camera, query.pose.T_body_camera
    (distance,) = view_distances(prior.S_match_query[None], *mounts, scene_range, turn_cost(query.camera))
    variances = prior.covariance.diagonal()
    sigma = math.sqrt(variances[:3].max() / scene_range**2 + variances[3:6].max())
    return bool(distance < MAX_VIEW_DISTANCE + SIGMAS * sigma)


def _binds(query: KeyframePose, prior: Prior | None) -> bool:
    return query.T_odom_body is not None and prior is not None and not prior.broken and has_position(prior)
