"""The one place where a match becomes a loop: gate, evidence, rivals and joins, in that order."""

import math
from dataclasses import replace

from loop_closure_ros.consistency.evidence import Track, decisive_score
from loop_closure_ros.consistency.gate import coincidence, gate_failure, passes_gate
from loop_closure_ros.consistency.network import Network
from loop_closure_ros.consistency.runs import Runs
from loop_closure_ros.consistency.tracks import MOST_LATE, RESUME_WITHIN, Tracks, Weighed, strength
from loop_closure_ros.geometry.poses import IDENTITY, UNMEASURED, isotropic
from loop_closure_ros.parameters.verification import VerificationParameters
from loop_closure_ros.records.edges import Edge, EdgeId
from loop_closure_ros.records.keyframes import KeyframeId
from loop_closure_ros.records.loops import Decision, FailedTest, Kind, Match, Rejection, Retraction, Verdict

RIVAL_SHARE = 0.6  # Of a match's score, from which another place matches alike.


class Judge:
    """Follows one session. It reads the network, and leaves every change of that to its caller."""

    def __init__(self, network: Network, limits: VerificationParameters) -> None:
        self.network = network
        self.limits = limits
        self.runs = Runs()
        self._tracks = Tracks(network)
        self._last_closed = -1  # The number of the keyframe that closed the last loop.

    @property
    def is_in_doubt(self) -> bool:
        """Whether views fail that a join predicts, or a rival to it is gathering support."""
        rivals = (track for track in self._tracks if not track.confirmed and track.log_odds >= self.limits.min_score)
        return self.runs.unscreened and (self.runs.doubted or any(rivals))

    def leading_match(self, query: KeyframeId) -> Match | None:
        """The last match of the track that is most likely to go on."""

        def promise(track: Track) -> float:
            return track.log_odds / max(1, query.number - track.last.edge.target.number)

        leading = max(self._tracks, key=promise, default=None)
        return None if leading is None else leading.last

    def is_following(self, match: Match) -> bool:
        return any(track.last is match and track.log_odds >= self.limits.min_score for track in self._tracks)

    def would_close(self, verdict: Verdict) -> bool:
        """Whether one of the matches has enough evidence, and passes the gate."""
        self._tracks.forget_old(verdict.query, self._last_closed)
        weighed = (self._tracks.weigh(match, self.limits) for match in verdict.matches)
        return any(each.doubt is None and self._passes(each) for each in weighed)

    def decide(self, verdict: Verdict, predicted: KeyframeId | None) -> Decision:
        """`predicted` is a candidate that should have matched, if the loops that stand are true."""
        self._tracks.forget_old(verdict.query, self._last_closed)
        weighed = [self._tracks.weigh(match, self.limits) for match in verdict.matches]
        gated = list(filter(self._passes, weighed))
        vetoed = [each for each in weighed if each not in gated]
        best = _strongest(gated)
        if best and self._has_rival(best, gated):
            for each in gated:
                each.doubt = each.doubt or "rival"
            best = None

        retractions: list[Retraction] = []
        if not any(each.doubt in (None, "rival") or coincidence(each.match) for each in gated):
            best, retractions = self._challenge(vetoed)
        if not best and not gated and predicted and self._has_failed(verdict, predicted):
            retractions = self.runs.note_failure()
        for each in vetoed:
            each.doubt = None if each is best else "gate"

        loops = []
        if best:
            *earlier, loop = self._publish(best, overrules=best in vetoed)
            loops = [*earlier, *self._into_another_pass(best, gated), loop]
        self._tracks.extend(weighed, self.limits)
        rejections = tuple(_rejection(each, self._failed_test(each, gated)) for each in weighed if each.doubt)
        return Decision(tuple(loops), tuple(retractions), rejections)

    def retract(self, loop: EdgeId) -> None:
        """The loop's track lends no more evidence."""
        for track in list(self._tracks):
            if track.run is not None and loop in track.run.loops:
                self._tracks.drop(track)
        self.runs.remove(loop)

    def _passes(self, weighed: Weighed) -> bool:
        """A match that agrees with a refused one shows the same look-alike, even if it is too vague to be refused."""
        match = weighed.match
        track = weighed.track
        binding = match.prior is not None and not match.prior.broken
        if binding and track is not None and track.refusals and not coincidence(match):
            is_more_precise = match.has_pose and not track.last.has_pose
            if not is_more_precise:
                return False
        return passes_gate(match, match.prior, self.limits.max_drift)

    def _failed_test(self, weighed: Weighed, gated: list[Weighed]) -> FailedTest | None:
        """None if the match is refused only for agreeing with a refused one."""
        match, limits = weighed.match, self.limits
        evidence = match.evidence
        if weighed.doubt == "gate":
            return gate_failure(match, match.prior, limits.max_drift)
        if weighed.doubt == "partial_view":
            return FailedTest("share of the needed coverage", 1 - evidence.shortfall, 1.0)
        if weighed.doubt == "rival":
            other = max(each.match.evidence.score for each in gated if each is not weighed)
            return FailedTest("inlier score of the best other match", other, RIVAL_SHARE * evidence.score)
        if weighed.log_odds < limits.min_score:
            return FailedTest("evidence of the track", weighed.log_odds, limits.min_score)
        return FailedTest("inlier score of a single match", decisive_score(match), limits.instant_score)

    def _has_rival(self, best: Weighed, gated: list[Weighed]) -> bool:
        """Whether another place passes the gate too, matches alike, and cannot be true as well."""
        own = best.match
        alike = (
            each.match
            for each in gated
            if each is not best
            and each.match.evidence.score >= RIVAL_SHARE * own.evidence.score
            and each.log_odds >= RIVAL_SHARE * best.log_odds
            and coincidence(each.match) >= coincidence(own)
        )
        return any(self._tracks.consistent(other, own) is False for other in alike)

    def _challenge(self, vetoed: list[Weighed]) -> tuple[Weighed | None, list[Retraction]]:
        """A track that the gate refuses because of some loops replaces those, once it has more support."""
        rival = _strongest(vetoed)
        if rival is None or rival.track is None or self._has_rival(rival, vetoed):
            return None, []
        support = rival.track.refusals + 1
        runs = self.runs.displaced_by(rival.match, support, self.network, self.limits.max_drift)
        if not runs:
            return None, []
        rival.match = replace(rival.match, prior=None if any(run.is_join for run in runs) else rival.match.prior)
        return rival, self.runs.retractions(runs, f"{support} matches at another place contradict it")

    @staticmethod
    def _has_failed(verdict: Verdict, predicted: KeyframeId) -> bool:
        return any(each.match == predicted and each.reason == "few_inliers" for each in verdict.rejections)

    def _publish(self, best: Weighed, overrules: bool) -> list[Match]:
        """The match, after those of its track that waited for it."""
        track = best.track or Track(best.match)
        best.track = track
        number = best.match.edge.target.number
        loops = []
        if track.is_borne_out_by(best.match) and (overrules or not track.refusals):
            loops = [earlier for earlier in track.pending if self._may_still_publish(earlier, number)]
        loops = [loop if strength(loop) <= strength(best.match) else _without_pose(loop) for loop in loops]
        loops.append(best.scored)

        track.run = track.run or self.runs.begin(best.match)
        for loop in loops:
            self.runs.add(track.run, loop.edge.id)
        track.pending = []
        self._last_closed = number
        return loops

    def _may_still_publish(self, earlier: Match, newest: int) -> bool:
        edge = earlier.edge
        is_in_time = edge.target.number > self._last_closed and edge.target.number >= newest - MOST_LATE
        return is_in_time and edge.source in self.network and edge.target in self.network

    def _into_another_pass(self, best: Weighed, gated: list[Weighed]) -> list[Match]:
        """A second loop, where the place was passed twice before. It ties those two passes together as well."""

        def is_of_another_pass(each: Weighed) -> bool:
            one = best.match.edge.source
            other = each.match.edge.source
            return one.session_id != other.session_id or abs(one.number - other.number) > RESUME_WITHIN

        second = _strongest([each for each in gated if each.match.has_pose and is_of_another_pass(each)])
        if second is None or second.track is None or second.track.run is None:
            return []
        if not self._tracks.consistent(second.match, best.match):
            return []
        self.runs.add(second.track.run, second.match.edge.id)
        return [second.scored]


def graph_edge(loop: Match) -> Edge | None:
    """What a loop adds to the graph. A mere place only resets the turning that a guessed lens has added up."""
    if loop.has_pose:
        return loop.edge
    if loop.constraint.kind is Kind.PLACE and loop.constraint.query.T_odom_body is not None:
        return None
    return loop.edge.rotation_only()


def _strongest(weighed: list[Weighed]) -> Weighed | None:
    """Of those with enough evidence, one of the strongest kind: into another session if possible, then the best."""

    def worth(each: Weighed) -> tuple[int, bool, float]:
        edge = each.match.edge
        return strength(each.match), edge.source.session_id != edge.target.session_id, each.match.evidence.score

    return max((each for each in weighed if not each.doubt), key=worth, default=None)


def _rejection(weighed: Weighed, test: FailedTest | None) -> Rejection:
    loop = weighed.match.constraint
    return Rejection(loop.match.id, str(weighed.doubt), test, views=(loop.query.view, loop.match.view))


def _without_pose(match: Match) -> Match:
    """A weaker kind confirms the place, but not the pose."""
    covariance = isotropic(UNMEASURED**0.5, UNMEASURED**0.5)
    constraint = replace(match.constraint, kind=Kind.PLACE, T_match_query=IDENTITY, covariance=covariance)
    return replace(match, constraint=constraint, scene_range=math.nan)
