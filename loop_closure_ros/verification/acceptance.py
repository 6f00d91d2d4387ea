"""Whether a match is a loop, going by its evidence, the odometry and the matches before it."""

from collections.abc import Sequence
from dataclasses import replace

from loop_closure_ros.parameters.verification import VerificationParameters
from loop_closure_ros.records.loops import LoopConstraint, Verdict
from loop_closure_ros.verification import agreement
from loop_closure_ros.verification.evidence import CHANCE_SCORE, Evidence
from loop_closure_ros.verification.plausibility import Fit

FULL_SHARPNESS = 0.66  # From here on, a match is so good that the rest of the view has no excuse.
FOLLOWING_COVERAGE = 0.5  # Of the coverage that starts a run of loops, to go on with one.
# Of the score that confirms a loop:
DOUBTFUL_WEIGHT = 0.15
PARTIAL_WEIGHT = 0.35  # Enough to be published once a later match with a full view confirms it.


def needed_coverage(evidence: Evidence, limits: VerificationParameters) -> float:
    """With less, what matches may be a thing that has moved, or that stands at many places."""
    return limits.min_coverage * min(1, evidence.sharpness / FULL_SHARPNESS)


def judge(
    match: LoopConstraint, evidence: Evidence, belief: Fit, recent: Sequence[Verdict], limits: VerificationParameters
) -> tuple[LoopConstraint, str | None]:
    """The match, scored with the evidence of the keyframes that agree, and why it is no loop yet, if so."""
    enough, witnessed, needed = limits.min_score, belief >= Fit.LIKELY, needed_coverage(evidence, limits)
    score = evidence.score - (CHANCE_SCORE if witnessed else evidence.chance)
    earlier, carried = agreement.predecessor(match, recent, enough, match.kind)
    if belief is Fit.DOUBTFUL:
        score = min(score, DOUBTFUL_WEIGHT * enough)
        if earlier is not None and earlier.score >= enough:  # The prior rests on that loop, and contradicts this one.
            carried = 0
    if evidence.coverage < needed and not witnessed:
        glimpsed = evidence.coverage < FOLLOWING_COVERAGE * needed
        if carried < enough and (glimpsed or not agreement.resumes(match, recent)):
            most = max(carried, PARTIAL_WEIGHT * enough)
            return replace(match, score=min(score + carried, most)), "partial_view"
        if glimpsed:
            score = -CHANCE_SCORE  # Something may block the view for a moment.
    # The same old image is no new witness.
    repeated = earlier is not None and earlier.match.id == match.match.id and not witnessed and score > 0
    total = max(score, carried) if repeated else score + carried
    decisive = evidence.score >= limits.instant_score and evidence.coverage >= needed
    if belief is Fit.EXPECTED or (belief >= Fit.PLAUSIBLE and decisive):
        return replace(match, score=max(total, enough)), None
    return replace(match, score=total), None if earlier is not None and total >= enough else "unconfirmed"
