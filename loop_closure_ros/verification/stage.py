"""The verification stage: which candidates fit the geometry of two views, and with what pose."""

from collections import Counter
from collections.abc import Iterator

from loop_closure_ros.consistency.evidence import is_decisive
from loop_closure_ros.consistency.gate import coincidence, passes_gate
from loop_closure_ros.features.correspondences import MOST_MATCHES, Correspondences, Prematch, correspondences, prematch
from loop_closure_ros.features.guided_matching import rematched
from loop_closure_ros.parameters.verification import VerificationParameters
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.records.loops import Candidate, Kind, LoopCandidates, LoopConstraint, Match, Rejection, Verdict
from loop_closure_ros.verification.inlier_evidence import CHANCE_SCORE, weigh_inliers
from loop_closure_ros.verification.loop_pose import loop_pose

MOST_POINTS = 150  # More cost time and add no precision.
FEW_POINTS = 50  # Guided matching finds more.
MANY_POINTS = MOST_MATCHES // 3  # With so many inliers, the limit on matches has left true ones out.
MAX_ZOOM = 2.5  # Beyond it, one camera sees the place only from afar.
HOPELESS_PREMATCH, GREAT_PREMATCH = 0.3, 20.0  # The second is verified before any other candidate is looked at.
OTHER_SESSION_WEIGHT = 3.0  # A loop into another session also ties this one to the map.


class VerificationStage:
    """Keeps no state that affects a verdict: the same candidates always get the same verdict."""

    def __init__(self, limits: VerificationParameters) -> None:
        self.limits = limits
        self.counts: Counter[str] = Counter()

    def verify(self, proposed: LoopCandidates) -> Verdict:
        matches, rejections = [], []
        for candidate, first_look in _most_promising_first(proposed):
            result = self._verify(proposed, candidate, first_look)
            if isinstance(result, Rejection):
                rejections.append(result)
                continue
            matches.append(result)
            if self._settles(result, candidate):
                break
        self.counts.update(keyframes=1, matches=len(matches))
        self.counts.update(f"rejected.{rejection.reason}" for rejection in rejections)
        return Verdict(proposed.query.pose.id, tuple(matches), tuple(rejections))

    def _verify(self, proposed: LoopCandidates, candidate: Candidate, first_look: Prematch) -> Match | Rejection:
        query, view = proposed.query, candidate.view
        found = None
        if first_look.score >= HOPELESS_PREMATCH:
            found = correspondences(query, view, first_look.descriptors, self.limits.min_inliers)
        if found is None:
            return Rejection(view.pose.id, "few_inliers")
        evidence = weigh_inliers(query, view, found, self.limits.min_coverage)
        if evidence.score < CHANCE_SCORE:
            return Rejection(view.pose.id, "ambiguous_matches")
        if not 1 / MAX_ZOOM < abs(found.zoom) < MAX_ZOOM:
            return Rejection(view.pose.id, "distant_view")
        if evidence.shortfall and len(found.inliers.a) >= MANY_POINTS:
            evidence = evidence._replace(shortfall=min(evidence.shortfall, self._full_shortfall(query, view, found)))

        inliers = found.inliers
        if len(inliers.a) < FEW_POINTS and query.camera is not None:
            inliers = rematched(query, view, found)
        ambiguity = evidence.chance / CHANCE_SCORE  # Repeated texture also matches one period along.
        pose = loop_pose(view, query, inliers.select(slice(MOST_POINTS)), proposed.setup, ambiguity)
        constraint = LoopConstraint(
            query.pose, view.pose, pose.kind, pose.T_match_query, pose.covariance, len(inliers.a), evidence.score
        )
        return Match(constraint, pose.edge, evidence, pose.scene_range, candidate.prior)

    def _full_shortfall(self, query: View, view: View, found: Correspondences) -> float:
        """With every match. In a rich view, those on faint texture, such as a floor's, are not among the best."""
        every = correspondences(query, view, found.descriptors, self.limits.min_inliers, most=None)
        return weigh_inliers(query, view, every or found, self.limits.min_coverage).shortfall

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
