"""Candidates, verdicts and constraints."""

import numpy as np

from loop_closure_ros import msg
from loop_closure_ros.nodes.conversion.basics import optional_from_msg, optional_to_msg, pose_from_msg, pose_to_msg
from loop_closure_ros.nodes.conversion.keyframes import (
    id_from_msg,
    id_to_msg,
    keyframe_pose_from_msg,
    keyframe_pose_to_msg,
    view_from_msg,
    view_to_msg,
)
from loop_closure_ros.records.loops import Candidate, Kind, LoopCandidates, LoopConstraint, Prior, Rejection, Verdict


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
        matches=[constraint_to_msg(match) for match in verdict.matches],
        loops=[constraint_to_msg(loop) for loop in verdict.loops],
        rejections=[msg.Rejection(match=id_to_msg(each.match), reason=each.reason) for each in verdict.rejections],
    )


def verdict_from_msg(verdict: msg.Verdict) -> Verdict:
    return Verdict(
        id_from_msg(verdict.query),
        tuple(map(constraint_from_msg, verdict.matches)),
        tuple(map(constraint_from_msg, verdict.loops)),
        tuple(Rejection(id_from_msg(each.match), each.reason) for each in verdict.rejections),
    )


def candidates_to_msg(proposed: LoopCandidates) -> msg.LoopCandidates:
    return msg.LoopCandidates(
        query=view_to_msg(proposed.query),
        neighbours=[view_to_msg(view) for view in proposed.neighbours],
        candidates=[_candidate_to_msg(candidate) for candidate in proposed.candidates],
        recent=[verdict_to_msg(verdict) for verdict in proposed.recent],
    )


def candidates_from_msg(proposed: msg.LoopCandidates) -> LoopCandidates:
    return LoopCandidates(
        view_from_msg(proposed.query),
        tuple(map(view_from_msg, proposed.neighbours)),
        tuple(map(_candidate_from_msg, proposed.candidates)),
        tuple(map(verdict_from_msg, proposed.recent)),
    )


def _candidate_to_msg(candidate: Candidate) -> msg.Candidate:
    return msg.Candidate(
        view=view_to_msg(candidate.view),
        neighbours=[view_to_msg(view) for view in candidate.neighbours],
        similarity=float(candidate.similarity),
        prior=optional_to_msg(_prior_to_msg, candidate.prior),
    )


def _candidate_from_msg(candidate: msg.Candidate) -> Candidate:
    return Candidate(
        view_from_msg(candidate.view),
        tuple(map(view_from_msg, candidate.neighbours)),
        candidate.similarity,
        optional_from_msg(_prior_from_msg, candidate.prior),
    )


def _prior_to_msg(prior: Prior) -> msg.Prior:
    pose = pose_to_msg(prior.T_match_query)
    return msg.Prior(pose=pose, travelled=float(prior.travelled), turned=float(prior.turned))


def _prior_from_msg(prior: msg.Prior) -> Prior:
    return Prior(pose_from_msg(prior.pose), prior.travelled, prior.turned)
