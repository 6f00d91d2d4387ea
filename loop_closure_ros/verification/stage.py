"""The verification stage: which candidates fit the geometry of two views, and with what pose."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from loop_closure_ros.consistency.evidence import is_decisive
from loop_closure_ros.consistency.gate import coincidence, passes_gate
from loop_closure_ros.features.correspondences import Prematch, prematch
from loop_closure_ros.parameters.verification import VerificationParameters
from loop_closure_ros.records.loops import Candidate, Kind, LoopCandidates, Match, Rejection, Verdict
from loop_closure_ros.verification.pair import verify_pair
from loop_closure_ros.verification.rig import joined_matches

GREAT_PREMATCH = 20.0  # Such a candidate is verified before any other is looked at.
OTHER_SESSION_WEIGHT = 3.0  # A loop into another session also ties this one to the map.

Looks = list[tuple[Candidate, Prematch]]  # At one stored keyframe: for each pair of views, the best first.


class VerificationStage:
    """Keeps no state that affects a verdict: the same candidates always get the same verdict."""

    def __init__(self, limits: VerificationParameters) -> None:
        self.limits = limits
        self.counts: Counter[str] = Counter()

    def verify(self, proposed: LoopCandidates) -> Verdict:
        matches, rejections = [], []
        for looks in _most_promising_first(proposed):
            results = list(self._verified(looks, proposed))
            found = joined_matches([result for result in results if isinstance(result, Match)], proposed)
            if isinstance(results[0], Rejection) and not found:
                rejections.append(results[0])
            matches += found
            candidate, _ = looks[0]
            if any(self._settles(match, candidate) for match in found):
                break
        self.counts.update(keyframes=1, matches=len(matches))
        self.counts.update(f"rejected.{rejection.reason}" for rejection in rejections)
        return Verdict(proposed.query.pose.id, tuple(matches), tuple(rejections))

    def _verified(self, looks: Looks, proposed: LoopCandidates) -> Iterator[Match | Rejection]:
        """Where one pair of views has too few inliers, those that promise less are not tried."""
        supporting = False
        for candidate, first_look in looks:
            query = proposed.query_of(candidate)
            result = verify_pair(query, candidate, first_look, proposed.setup, self.limits, supporting)
            yield result
            if isinstance(result, Match):
                supporting |= result.constraint.kind is Kind.METRIC and not result.evidence.shortfall
            elif result.reason == "few_inliers":
                return

    def _settles(self, match: Match, candidate: Candidate) -> bool:
        """Whether no other candidate can be a rival, or give a better kind of loop."""
        if match.constraint.kind is not Kind.METRIC and match.constraint.query.T_odom_body is not None:
            return False
        if not passes_gate(match, match.prior, self.limits.max_drift):
            return False
        following = candidate.continues and not match.evidence.shortfall
        return following or (is_decisive(match, self.limits) and coincidence(match) == 1)


def _most_promising_first(proposed: LoopCandidates) -> Iterator[Looks]:
    def worth(looks: Looks) -> float:
        candidate, first_look = looks[0]
        own_session = candidate.view.pose.id.session_id == proposed.query.pose.id.session_id
        return first_look.score * (1 if own_session else OTHER_SESSION_WEIGHT)

    waiting = []
    for _, candidates in groupby(proposed.candidates, lambda candidate: candidate.view.pose.id):
        looks = [(candidate, prematch(proposed.query_of(candidate), candidate.view)) for candidate in candidates]
        looks.sort(key=lambda look: look[1].score, reverse=True)
        if worth(looks) >= GREAT_PREMATCH:
            yield looks
        else:
            waiting.append(looks)
    yield from sorted(waiting, key=worth, reverse=True)
