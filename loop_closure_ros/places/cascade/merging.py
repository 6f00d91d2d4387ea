"""The two searches for one keyframe, as one."""

from dataclasses import replace

from loop_closure_ros.records.loops import LoopCandidates, Verdict


def merged_verdict(first: Verdict, second: Verdict) -> Verdict:
    """No stored keyframe counts in both, since two kinds of features in one pair of images are one witness."""
    matched_again = {match.edge.source for match in second.matches}
    matches = (*second.matches, *(match for match in first.matches if match.edge.source not in matched_again))
    rejections = {each.match: each for each in (*first.rejections, *second.rejections)}
    for match in matches:
        rejections.pop(match.edge.source, None)
    return Verdict(first.query, matches, tuple(rejections.values()))


def merged_candidates(first: LoopCandidates, second: LoopCandidates) -> LoopCandidates:
    """For the record only: their features are of two kinds."""
    known = {candidate.view.pose.view_id for candidate in first.candidates}
    new = (candidate for candidate in second.candidates if candidate.view.pose.view_id not in known)
    return replace(first, candidates=(*first.candidates, *new))
