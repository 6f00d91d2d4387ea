"""The verification stage: decide which candidate, if any, is a loop."""

from collections import Counter
from collections.abc import Iterator

from loop_closure_ros.features.matching import Matches
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.loops import Candidate, Kind, LoopCandidates, LoopConstraint, Rejection, Verdict
from loop_closure_ros.verification import agreement
from loop_closure_ros.verification.acceptance import judge, needed_coverage
from loop_closure_ros.verification.evidence import CHANCE_SCORE, weigh
from loop_closure_ros.verification.glance import Glance, glance
from loop_closure_ros.verification.guided import rematched
from loop_closure_ros.verification.metric import Side
from loop_closure_ros.verification.plausibility import Fit, fit
from loop_closure_ros.verification.relative_pose import UNPOSED, RelativePose, relative_pose
from loop_closure_ros.verification.scale_check import ScaleCheck
from loop_closure_ros.verification.two_view import compare

MOST_POINTS = 100
MIN_SCORE = 1.5 * CHANCE_SCORE
MAX_ZOOM = 2.5  # Beyond it, one camera sees the place only from afar.
FEW_POINTS = 50
MIN_PROMISE = 0.3
GREAT_PROMISE = 20.0  # No other candidate is worth a glance, unless this one fails.
OTHER_SESSION_WEIGHT = 3.0  # A loop into another session also ties this one to the map.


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
                match, doubt = self._judge(proposed, candidate, seen, bool(confirmed))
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

    def _judge(
        self, proposed: LoopCandidates, candidate: Candidate, seen: Glance, settled: bool
    ) -> tuple[LoopConstraint, str | None]:
        """`settled` means that a better candidate has shown the place, and only a pose is still wanted."""
        query, view, limits = proposed.query, candidate.view, self.config.verification
        if seen.promise < MIN_PROMISE or (found := compare(query, view, seen.descriptors, limits.min_inliers)) is None:
            raise Refused("few_inliers")
        if (evidence := weigh(query, view, found)).score < MIN_SCORE:
            raise Refused("ambiguous_matches")
        if not 1 / MAX_ZOOM < abs(found.zoom) < MAX_ZOOM:
            raise Refused("distant_view")
        inliers = found.inliers
        if len(inliers.a) < FEW_POINTS and query.camera is not None:
            inliers = rematched(query, view, found)
        pose = self._pose(proposed, candidate, inliers.select(slice(MOST_POINTS)))
        belief = fit(pose, candidate, query.pose, self.config)
        # Where the better view fits no single motion, this one may see only the thing that has moved.
        if belief is Fit.IMPOSSIBLE or (settled and candidate.prior is not None and belief < Fit.EXPECTED):
            raise Refused("against_odometry")
        if pose.kind is Kind.METRIC:  # Repeated texture also matches one period along.
            pose = pose._replace(covariance=pose.covariance * evidence.chance / CHANCE_SCORE)
        elif pose.rough is not None and belief < Fit.LIKELY and evidence.coverage < needed_coverage(evidence, limits):
            pose = UNPOSED  # Nothing shows that the pose is not that of a thing which has moved.
        match = LoopConstraint(query.pose, view.pose, *pose[:3], len(inliers.a), evidence.score)
        return judge(match, evidence, belief, proposed.recent, limits)

    def _pose(self, proposed: LoopCandidates, candidate: Candidate, points: Matches) -> RelativePose:
        old, new = ([view for view in end.neighbours if view.camera] for end in (candidate, proposed))
        ends = Side(candidate.view, points.b, old), Side(proposed.query, points.a, new)
        seed = proposed.query.pose.id.number * 100_003 + candidate.view.pose.id.number
        return relative_pose(*ends, self.config.odometry, seed)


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
