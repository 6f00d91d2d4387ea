"""Candidates, verdicts and constraints."""

from dataclasses import astuple

import numpy as np

from loop_closure_ros import msg
from loop_closure_ros.nodes.conversion.basics import (
    matrix_from_msg,
    optional_from_msg,
    optional_to_msg,
    pose_from_msg,
    pose_to_msg,
)
from loop_closure_ros.nodes.conversion.graph import edge_from_msg, edge_to_msg
from loop_closure_ros.nodes.conversion.keyframes import (
    id_from_msg,
    id_to_msg,
    keyframe_pose_from_msg,
    keyframe_pose_to_msg,
    view_from_msg,
    view_to_msg,
)
from loop_closure_ros.records.loops import (
    Candidate,
    Evidence,
    Kind,
    LoopCandidates,
    LoopConstraint,
    Match,
    Prior,
    Rejection,
    SetupErrors,
    Verdict,
)


def constraint_to_msg(loop: LoopConstraint) -> msg.LoopConstraint:
    return msg.LoopConstraint(
        id=loop.id,
        query=keyframe_pose_to_msg(loop.query),
        match=keyframe_pose_to_msg(loop.match),
        between_robots=loop.query.id.robot != loop.match.id.robot,
        kind=loop.kind.value,
        pose=pose_to_msg(loop.T_match_query),
        covariance=np.array(loop.covariance, float).ravel(),
        inliers=int(loop.inliers),
        score=float(loop.score),
    )


def constraint_from_msg(loop: msg.LoopConstraint) -> LoopConstraint:
    return LoopConstraint(
        keyframe_pose_from_msg(loop.query),
        keyframe_pose_from_msg(loop.match),
        Kind(loop.kind),
        pose_from_msg(loop.pose),
        np.reshape(loop.covariance, (6, 6)),
        loop.inliers,
        loop.score,
    )


def verdict_to_msg(verdict: Verdict) -> msg.Verdict:
    return msg.Verdict(
        query=id_to_msg(verdict.query),
        matches=[_match_to_msg(match) for match in verdict.matches],
        rejections=[msg.Rejection(match=id_to_msg(each.match), reason=each.reason) for each in verdict.rejections],
    )


def verdict_from_msg(verdict: msg.Verdict) -> Verdict:
    return Verdict(
        id_from_msg(verdict.query),
        tuple(map(_match_from_msg, verdict.matches)),
        tuple(Rejection(id_from_msg(each.match), each.reason) for each in verdict.rejections),
    )


def candidates_to_msg(proposed: LoopCandidates) -> msg.LoopCandidates:
    return msg.LoopCandidates(
        query=view_to_msg(proposed.query),
        others=[view_to_msg(view) for view in proposed.others],
        candidates=[_candidate_to_msg(candidate) for candidate in proposed.candidates],
        setup_errors=np.array(astuple(proposed.setup), float),
    )


def candidates_from_msg(proposed: msg.LoopCandidates) -> LoopCandidates:
    return LoopCandidates(
        view_from_msg(proposed.query),
        tuple(map(_candidate_from_msg, proposed.candidates)),
        SetupErrors(*proposed.setup_errors.tolist()),
        tuple(map(view_from_msg, proposed.others)),
    )


def _match_to_msg(match: Match) -> msg.Match:
    return msg.Match(
        constraint=constraint_to_msg(match.constraint),
        edge=edge_to_msg(match.edge),
        evidence=np.array(match.evidence, float),
        scene_range=float(match.scene_range),
        prior=optional_to_msg(_prior_to_msg, match.prior),
    )


def _match_from_msg(match: msg.Match) -> Match:
    return Match(
        constraint_from_msg(match.constraint),
        edge_from_msg(match.edge),
        Evidence(*match.evidence.tolist()),
        match.scene_range,
        optional_from_msg(_prior_from_msg, match.prior),
    )


def _candidate_to_msg(candidate: Candidate) -> msg.Candidate:
    return msg.Candidate(
        view=view_to_msg(candidate.view),
        similarity=float(candidate.similarity),
        prior=optional_to_msg(_prior_to_msg, candidate.prior),
        continues=candidate.continues,
        query_view=candidate.query_view,
    )


def _candidate_from_msg(candidate: msg.Candidate) -> Candidate:
    prior = optional_from_msg(_prior_from_msg, candidate.prior)
    return Candidate(
        view_from_msg(candidate.view), candidate.similarity, prior, candidate.continues, candidate.query_view
    )


def _prior_to_msg(prior: Prior) -> msg.Prior:
    return msg.Prior(
        similarity=prior.S_match_query.flatten(),
        covariance=prior.covariance.flatten(),
        travelled=float(prior.travelled),
        broken=bool(prior.broken),
        on_trial=prior.on_trial,
    )


def _prior_from_msg(prior: msg.Prior) -> Prior:
    matrices = matrix_from_msg(prior.similarity), matrix_from_msg(prior.covariance)
    return Prior(*matrices, prior.travelled, prior.broken, prior.on_trial)
