"""Several pairs of views of the same two keyframes, as one match between the bodies."""

from collections.abc import Sequence
from dataclasses import replace

from loop_closure_ros.consistency.gate import GATE
from loop_closure_ros.geometry.poses import Array, mahalanobis
from loop_closure_ros.geometry.similarity import difference, from_pose, fused, to_pose
from loop_closure_ros.records.loops import Kind, LoopCandidates, Match


def joined_matches(matches: Sequence[Match], proposed: LoopCandidates) -> list[Match]:
    """One match for each group of views that agree. Where there are several, the gate and the judge choose."""
    left = sorted(matches, key=_worth, reverse=True)
    joined = []
    while left:
        best, *rest = left
        agreeing = [match for match in rest if _agree(best, match)]
        left = [match for match in rest if not _agree(best, match)]
        joined.append(_with_evidence(_with_pose(best, agreeing), agreeing, proposed))
    return joined


def _worth(match: Match) -> tuple[bool, bool, bool, float]:
    kind = match.constraint.kind
    return kind is Kind.METRIC, kind is Kind.DIRECTION, not match.evidence.shortfall, match.evidence.score


def _agree(one: Match, other: Match) -> bool:
    error = difference(one.edge.S_source_target, other.edge.S_source_target)
    return mahalanobis(error, one.edge.covariance + other.edge.covariance) < GATE[-1]


def _with_pose(best: Match, agreeing: Sequence[Match]) -> Match:
    """A view that gives less than the best one, such as a direction beside a metric pose, adds nothing to it."""
    equals = [match for match in agreeing if match.constraint.kind is best.constraint.kind and match.has_pose]
    if not equals or not best.has_pose:
        return best
    views = [best, *equals]
    S_match_query, covariance = _intersection([(each.edge.S_source_target, each.edge.covariance) for each in views])
    best = replace(best, edge=replace(best.edge, S_source_target=S_match_query, covariance=covariance))
    if best.constraint.kind is not Kind.METRIC:
        return best
    poses = [from_pose(each.constraint.T_match_query, each.constraint.covariance) for each in views]
    T_match_query, covariance = to_pose(*_intersection(poses))
    return replace(best, constraint=replace(best.constraint, T_match_query=T_match_query, covariance=covariance))


def _intersection(estimates: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Covariance intersection (Julier and Uhlmann, 1997), since the views share errors of mounts, clock and scale."""
    result = estimates[0]
    for estimate in estimates[1:]:
        result = fused(*result, *estimate)
    return result[0], len(estimates) * result[1]


def _with_evidence(best: Match, agreeing: Sequence[Match], proposed: LoopCandidates) -> Match:
    """Each further view adds what it says beyond chance. The map covers a keyframe only as well as its worst view."""
    score = best.evidence.score
    for evidence in (match.evidence for match in agreeing):
        score += max(0.0, evidence.score - evidence.chance) * (1 - evidence.shortfall)
    overlaps = {view.pose.view: 0.0 for view in (proposed.query, *proposed.others) if view.is_rich}
    overlaps |= {match.constraint.query.view: match.evidence.overlap for match in (best, *agreeing)}
    inliers = sum(match.constraint.inliers for match in (best, *agreeing))
    return replace(
        best,
        constraint=replace(best.constraint, inliers=inliers, score=score),
        evidence=best.evidence._replace(score=score, overlap=min(overlaps.values())),
    )
