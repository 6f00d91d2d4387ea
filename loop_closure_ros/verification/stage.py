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
from loop_closure_ros.verification.two_view import TwoView, compare

SHARP_DENSITY = 0.8  # From here on, a match is so good that the rest of the view has no excuse.
DOUBTFUL_WEIGHT = 0.15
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
    """Keeps no state but its counts: the same candidates always get the same verdict."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.counts: Counter[str] = Counter()

    def configure(self, config: Config) -> None:
        self.config = config

    def verify(self, proposed: LoopCandidates) -> Verdict:
        rejections = []
        matches: list[LoopConstraint] = []
        confirmed: list[LoopConstraint] = []
        for candidate, seen in _most_promising_first(proposed):
            try:
                match, is_loop = self._judge(proposed, self._overlap(proposed.query, candidate, seen))
                matches.append(match)
                if not is_loop:
                    raise Refused("unconfirmed")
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

    def _is_decisive(self, evidence: Evidence) -> bool:
        limits = self.config.verification
        return evidence.score >= limits.instant_score and evidence.coverage >= limits.min_coverage

    def _judge(self, proposed: LoopCandidates, overlap: Overlap) -> tuple[LoopConstraint, bool]:
        """The match, scored with the evidence of the keyframes that agree, and whether that confirms it."""
        candidate, found, evidence = overlap
        limits, inliers = self.config.verification, found.inliers
        if len(inliers.a) < FEW_POINTS and proposed.query.camera is not None:
            inliers = rematched(proposed.query, candidate.view, found)
        best = inliers.select(slice(MOST_POINTS))
        ends = Side(candidate.view, best.b, candidate.neighbours), Side(proposed.query, best.a, proposed.neighbours)
        seed = proposed.query.pose.id.number * 100_003 + candidate.view.pose.id.number
        pose = relative_pose(*ends, self.config.odometry, seed)
        belief = fit(pose, candidate, proposed.query.pose, self.config)
        if belief is Fit.IMPOSSIBLE:
            raise Refused("against_odometry")
        score = evidence.score - (CHANCE_SCORE if belief >= Fit.LIKELY else evidence.chance)
        if belief is Fit.DOUBTFUL:
            score = min(score, DOUBTFUL_WEIGHT * limits.min_score)
        match = LoopConstraint(proposed.query.pose, candidate.view.pose, *pose[:3], len(inliers.a), score)
        earlier, carried = agreement.predecessor(match, proposed.recent, limits.min_score)
        if belief < Fit.LIKELY and evidence.coverage < limits.min_coverage * min(1, evidence.density / SHARP_DENSITY):
            if carried < limits.min_score:
                raise Refused("partial_view")
            score = -CHANCE_SCORE  # Something may block the view for a moment.
        # The same old image is no new witness.
        repeated = earlier is not None and earlier.match.id == match.match.id and belief < Fit.LIKELY and score > 0
        total = max(score, carried) if repeated else score + carried
        if belief is Fit.EXPECTED or (belief >= Fit.PLAUSIBLE and self._is_decisive(evidence)):
            return replace(match, score=max(total, limits.min_score)), True
        return replace(match, score=total), earlier is not None and total >= limits.min_score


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
