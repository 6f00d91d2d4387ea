"""The verification stage: which candidates fit the geometry of two views, and with what pose."""

from collections import Counter
from collections.abc import Iterator

from loop_closure_ros.consistency.evidence import is_decisive
from loop_closure_ros.consistency.gate import coincidence, passes_gate
from loop_closure_ros.features.correspondences import Prematch, prematch
from loop_closure_ros.parameters.verification import VerificationParameters
from loop_closure_ros.records.loops import Candidate, Kind, LoopCandidates, Match, Rejection, Verdict
from loop_closure_ros.verification.pair import verify_pair

GREAT_PREMATCH = 20.0  # Such a candidate is verified before any other is looked at.
OTHER_SESSION_WEIGHT = 3.0  # A loop into another session also ties this one to the map.


class VerificationStage:
    """Keeps no state that affects a verdict: the same candidates always get the same verdict."""

    def __init__(self, limits: VerificationParameters) -> None:
        self.limits = limits
        self.counts: Counter[str] = Counter()

    def verify(self, proposed: LoopCandidates) -> Verdict:
        matches, rejections = [], []
        for candidate, first_look in _most_promising_first(proposed):
            result = verify_pair(proposed.query, candidate, first_look, proposed.setup, self.limits)
            if isinstance(result, Rejection):
                rejections.append(result)
                continue
            matches.append(result)
            if self._settles(result, candidate):
                break
        self.counts.update(keyframes=1, matches=len(matches))
        self.counts.update(f"rejected.{rejection.reason}" for rejection in rejections)
        return Verdict(proposed.query.pose.id, tuple(matches), tuple(rejections))

    def _settles(self, match: Match, candidate: Candidate) -> bool:
        """Whether no other candidate can be a rival, or give a better kind of loop."""
        if match.constraint.kind is not Kind.METRIC and match.constraint.query.T_odom_body is not None:
            return False
        if not passes_gate(match, match.prior, self.limits.max_drift):
            return False
        following = candidate.continues and not match.evidence.shortfall
        return following or (is_decisive(match, self.limits) and coincidence(match) == 1)


def _most_promising_first(proposed: LoopCandidates) -> Iterator[tuple[Candidate, Prematch]]:
    def worth(entry: tuple[Candidate, Prematch]) -> float:
        candidate, first_look = entry
        own_session = candidate.view.pose.id.session_id == proposed.query.pose.id.session_id
        return first_look.score * (1 if own_session else OTHER_SESSION_WEIGHT)

    waiting = []
    for candidate in proposed.candidates:
        entry = candidate, prematch(proposed.query, candidate.view)
        if worth(entry) >= GREAT_PREMATCH:
            yield entry
        else:
            waiting.append(entry)
    yield from sorted(waiting, key=worth, reverse=True)
