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
        self._last_loops: list[Match] = []  # Those of one keyframe.

    @property
    def _last_closed(self) -> int:
        """The number of the keyframe that closed the last loop."""
        return self._last_loops[0].edge.target.number if self._last_loops else -1

    @property
    def is_in_doubt(self) -> bool:
        """Whether views fail that a join predicts, or a rival to it is gathering support."""
        rivals = (track for track in self._tracks if not track.confirmed and track.log_odds >= self.limits.min_score)
        return self.runs.unscreened and (self.runs.doubted or any(rivals))

    def leading_match(self, query: KeyframeId) -> Match | None:
        """The last match of the track that is most likely to go on."""

        def log_odds_by_age(track: Track) -> float:
            return track.log_odds / max(1, query.number - track.last.edge.target.number)

        leading = max(self._tracks, key=log_odds_by_age, default=None)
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

        loops = self._publish(best, gated) if best else []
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

    def _publish(self, best: Weighed, gated: list[Weighed]) -> list[Match]:
        """The match, after the earlier ones that waited for it."""
        late = self._confirmed_late(best, gated)
        track = best.track or Track(best.match)
        best.track = track
        track.run = track.run or self.runs.begin(best.match)
        track.pending = []
        for loop in [*late, best.match]:
            self.runs.add(track.run, loop.edge.id)
        self._last_loops = [*self._into_another_pass(best, gated), best.scored]
        return late + self._last_loops

    def _confirmed_late(self, best: Weighed, gated: list[Weighed]) -> list[Match]:
        """Earlier matches that the best one bears out, or another that is as sure and agrees with it."""
        witnesses = [each for each in gated if not each.doubt and each is not best]
        newest = best.match.edge.target.number
        by_keyframe: dict[KeyframeId, Match] = {}
        for witness in [best, *witnesses]:
            waiting = self._tracks.waiting_for(witness, overrules=witness not in gated)
            waiting = [earlier for earlier in waiting if self._may_still_publish(earlier, newest)]
            if waiting and witness is not best and not self._tracks.consistent(witness.match, best.match):
                continue
            for earlier in waiting:
                is_checked = strength(earlier) <= strength(witness.match)
                by_keyframe.setdefault(earlier.edge.target, earlier if is_checked else _without_pose(earlier))
        return [by_keyframe[keyframe] for keyframe in sorted(by_keyframe)]

    def _may_still_publish(self, earlier: Match, newest: int) -> bool:
        """Each keyframe gets one loop into a pass, and loops come in the order of their keyframes."""
        edge = earlier.edge
        in_map = edge.source in self.network and edge.target in self.network
        if not in_map or edge.target.number < newest - MOST_LATE:
            return False
        if edge.target.number == self._last_closed:
            return all(_are_of_two_passes(earlier, loop) for loop in self._last_loops)
        return edge.target.number > self._last_closed

    def _into_another_pass(self, best: Weighed, gated: list[Weighed]) -> list[Match]:
        """A second loop, where the place was passed twice before. It ties those two passes together as well."""
        second = _strongest(
            [each for each in gated if each.match.has_pose and _are_of_two_passes(each.match, best.match)]
        )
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


def _are_of_two_passes(first: Match, second: Match) -> bool:
    one = first.edge.source
    other = second.edge.source
    return one.session_id != other.session_id or abs(one.number - other.number) > RESUME_WITHIN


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
