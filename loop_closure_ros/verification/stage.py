"""The verification stage: decide which candidate, if any, is a loop."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.records.loops import Candidate, Kind, LoopCandidates, LoopConstraint, Rejection, Verdict
from loop_closure_ros.verification import agreement
from loop_closure_ros.verification.evidence import CHANCE_SCORE, Evidence, weigh
from loop_closure_ros.verification.glance import Glance, glance
from loop_closure_ros.verification.guided import rematched
from loop_closure_ros.verification.metric import Side
from loop_closure_ros.verification.plausibility import Fit, fit
from loop_closure_ros.verification.relative_pose import relative_pose
from loop_closure_ros.verification.scale_check import ScaleCheck
from loop_closure_ros.verification.two_view import TwoView, compare

FULL_SHARPNESS = 0.66  # From here on, a match is so good that the rest of the view has no excuse.
FOLLOWING_COVERAGE = 0.5  # Of the coverage that starts a run of loops, to go on with one.
DOUBTFUL_WEIGHT = 0.15
PARTIAL_WEIGHT = 0.35  # Enough to be published once a later match with a full view confirms it.
MOST_POINTS = 100
MIN_SCORE = 1.5 * CHANCE_SCORE
MAX_ZOOM = 2.5  # Beyond it, one camera sees the place only from afar.
FEW_POINTS = 50
MIN_PROMISE = 0.3
GREAT_PROMISE = 20.0  # No other candidate is worth a glance, unless this one fails.
OTHER_SESSION_WEIGHT = 3.0  # A loop into another session also ties this one to the map.


class Overlap(NamedTuple):
    candidate: Candidate
    found: TwoView
    evidence: Evidence


class Refused(Exception):
    """A candidate is no loop; the argument says why."""


class VerificationStage:
    """Keeps no state that affects a verdict: the same candidates always get the same verdict."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.counts: Counter[str] = Counter()
        self._scale = ScaleCheck()

    def configure(self, config: Config) -> None:
        self.config = config

    def verify(self, proposed: LoopCandidates) -> Verdict:
        self._scale.observe(proposed.query, proposed.neighbours)
        rejections = []
        matches: list[LoopConstraint] = []
        confirmed: list[LoopConstraint] = []
        for candidate, seen in _most_promising_first(proposed):
            try:
                match, doubt = self._judge(proposed, self._overlap(proposed.query, candidate, seen))
                matches.append(match)
                if doubt:
                    raise Refused(doubt)
                confirmed.append(match)
                if match.kind is Kind.METRIC or proposed.query.pose.T_odom_body is None:
                    break
            except Refused as refusal:
                rejections.append(Rejection(candidate.view.pose.id, str(refusal)))
        loops = []
        if confirmed:
            best = max(confirmed, key=lambda loop: agreement.STRENGTH[loop.kind])
            loops = [*agreement.led_up_to(best, proposed.recent, self.config.verification.min_score), best]
        self.counts.update(keyframes=1, matches=len(matches), loops=len(loops))
        self.counts.update(f"rejected.{rejection.reason}" for rejection in rejections)
        return Verdict(proposed.query.pose.id, tuple(matches), tuple(loops), tuple(rejections))

    def _overlap(self, query: View, candidate: Candidate, seen: Glance) -> Overlap:
        view, least = candidate.view, self.config.verification.min_inliers
        if seen.promise < MIN_PROMISE or (found := compare(query, view, seen.descriptors, least)) is None:
            raise Refused("few_inliers")
        if (evidence := weigh(query, view, found)).score < MIN_SCORE:
            raise Refused("ambiguous_matches")
        if not 1 / MAX_ZOOM < abs(found.zoom) < MAX_ZOOM:
            raise Refused("distant_view")
        return Overlap(candidate, found, evidence)

    def _judge(self, proposed: LoopCandidates, overlap: Overlap) -> tuple[LoopConstraint, str | None]:
        """The match, scored with the evidence of the keyframes that agree, and why it is no loop yet, if so."""
        candidate, found, evidence = overlap
        limits, inliers = self.config.verification, found.inliers
        if len(inliers.a) < FEW_POINTS and proposed.query.camera is not None:
            inliers = rematched(proposed.query, candidate.view, found)
        best = inliers.select(slice(MOST_POINTS))
        old, new = ([view for view in end.neighbours if view.camera] for end in (candidate, proposed))
        ends = Side(candidate.view, best.b, old), Side(proposed.query, best.a, new)
        seed = proposed.query.pose.id.number * 100_003 + candidate.view.pose.id.number
        pose = relative_pose(*ends, self.config.odometry, seed)
        belief = fit(pose, candidate, proposed.query.pose, self.config)
        if belief is Fit.IMPOSSIBLE:
            raise Refused("against_odometry")
        score = evidence.score - (CHANCE_SCORE if belief >= Fit.LIKELY else evidence.chance)
        if belief is Fit.DOUBTFUL:
            score = min(score, DOUBTFUL_WEIGHT * limits.min_score)
        covariance = pose.covariance * (evidence.chance / CHANCE_SCORE if pose.kind is Kind.METRIC else 1)
        match = LoopConstraint(proposed.query.pose, candidate.view.pose, *pose[:2], covariance, len(inliers.a), score)
        earlier, carried = agreement.predecessor(match, proposed.recent, limits.min_score, match.kind)
        needed = limits.min_coverage * min(1, evidence.sharpness / FULL_SHARPNESS)
        if belief < Fit.LIKELY and evidence.coverage < needed:
            glimpsed = evidence.coverage < FOLLOWING_COVERAGE * needed
            if carried < limits.min_score and (glimpsed or not agreement.resumes(match, proposed.recent)):
                return replace(match, score=min(score + carried, PARTIAL_WEIGHT * limits.min_score)), "partial_view"
            if glimpsed:
                score = -CHANCE_SCORE  # Something may block the view for a moment.
        # The same old image is no new witness.
        repeated = earlier is not None and earlier.match.id == match.match.id and belief < Fit.LIKELY and score > 0
        total = max(score, carried) if repeated else score + carried
        decisive = evidence.score >= limits.instant_score and evidence.coverage >= needed
        if belief is Fit.EXPECTED or (belief >= Fit.PLAUSIBLE and decisive):
            return replace(match, score=max(total, limits.min_score)), None
        return replace(match, score=total), None if earlier is not None and total >= limits.min_score else "unconfirmed"


def _most_promising_first(proposed: LoopCandidates) -> Iterator[tuple[Candidate, Glance]]:
    def worth(entry: tuple[Candidate, Glance]) -> float:
        own_session = entry[0].view.pose.id.route == proposed.query.pose.id.route
        return entry[1].promise * (1 if own_session else OTHER_SESSION_WEIGHT)

    waiting = []
    for candidate in proposed.candidates:
        entry = candidate, glance(proposed.query, candidate.view)
        if worth(entry) >= GREAT_PROMISE:
            yield entry
        else:
            waiting.append(entry)
    yield from sorted(waiting, key=worth, reverse=True)
