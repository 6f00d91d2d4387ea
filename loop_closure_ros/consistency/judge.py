"""The one place where a match becomes a loop: gate, evidence, rivals and joins, in that order."""

import math
from dataclasses import dataclass, field, replace

from loop_closure_ros.consistency.evidence import MIN_CONTRIBUTION, Track, decisive_score, weigh
from loop_closure_ros.consistency.gate import coincidence, gate_failure, pairwise_consistent, passes_gate
from loop_closure_ros.consistency.network import Network
from loop_closure_ros.consistency.runs import Run, Runs
from loop_closure_ros.geometry.poses import IDENTITY, UNMEASURED, isotropic
from loop_closure_ros.parameters.verification import VerificationParameters
from loop_closure_ros.records.edges import Edge, EdgeId
from loop_closure_ros.records.keyframes import KeyframeId
from loop_closure_ros.records.loops import Decision, FailedTest, Kind, Match, Prior, Rejection, Retraction, Verdict

MOST_MISSES = 4  # Keyframes without a match that end a track.
RESUME_WITHIN = 30  # Keyframes after which even a confirmed track is forgotten.
MOST_LATE = 8  # Keyframes by which a loop may be published after its own.
NEIGHBOURHOOD = 120  # Keyframes. Matches further apart in the graph belong to different tracks.
RIVAL_SHARE = 0.6  # Of a match's score, from which another place matches alike.
STRENGTH = {Kind.PLACE: 0, Kind.DIRECTION: 1, Kind.METRIC: 2}


@dataclass(eq=False)
class _Weighed:
    match: Match
    track: Track | None
    log_odds: float
    doubt: str | None


@dataclass
class Judge:
    """Follows one session. It reads the network, and leaves every change of that to its caller."""

    network: Network
    limits: VerificationParameters
    runs: Runs = field(default_factory=Runs)
    _tracks: list[Track] = field(default_factory=list)
    _run_of: dict[Track, Run] = field(default_factory=dict)
    _last_closed: int = -1

    @property
    def is_in_doubt(self) -> bool:
        """Whether views fail that a join predicts, or a rival to it is gathering support."""
        rivals = (track for track in self._tracks if not track.confirmed and track.log_odds >= self.limits.min_score)
        return self.runs.unscreened and (self.runs.doubted or any(rivals))

    def leading_match(self, query: KeyframeId) -> Match | None:
        """The last match of the track that is most likely to go on."""

        def promise(track: Track) -> float:
            return track.log_odds / max(1, query.number - track.last.edge.target.number)

        return max(self._tracks, key=promise).last if self._tracks else None

    def is_following(self, match: Match) -> bool:
        return any(track.last is match and track.log_odds >= self.limits.min_score for track in self._tracks)

    def decide(self, verdict: Verdict, predicted: KeyframeId | None) -> Decision:
        """`predicted` is a candidate that should have matched, if the loops that stand are true."""
        self._forget_old_tracks(verdict.query)
        weighed = [self._weighed(match) for match in verdict.matches]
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

        loops = self._publish(best, overrules=best in vetoed) if best else []
        self._extend_tracks(weighed)
        rejections = tuple(_rejection(each, self._failed_test(each, gated)) for each in weighed if each.doubt)
        return Decision(tuple(loops), tuple(retractions), rejections)

    def retract(self, loop: EdgeId) -> None:
        """The loop's track lends no more evidence."""
        self._tracks = [track for track in self._tracks if track not in self._run_of or loop not in self._loops(track)]
        self.runs.remove(loop)

    def _loops(self, track: Track) -> list[EdgeId]:
        return self._run_of[track].loops

    def _forget_old_tracks(self, query: KeyframeId) -> None:
        def is_alive(track: Track) -> bool:
            misses = query.number - track.last.edge.target.number - 1
            in_map = track.last.edge.source in self.network and track.last.edge.target in self.network
            return in_map and misses <= (RESUME_WITHIN if track.confirmed else MOST_MISSES)

        self._tracks = list(filter(is_alive, self._tracks))
        self._run_of = {track: run for track, run in self._run_of.items() if track in self._tracks}

    def _weighed(self, match: Match) -> _Weighed:
        """A weaker kind than the match's cannot check its pose, so it may follow from it but not confirm it."""
        tracks = sorted(self._tracks, key=lambda track: (-track.carried(match, self.limits), -track.confirmed))
        track = next((track for track in tracks if self._continues(track.last, match)), None)
        unchecked = track and not track.confirmed and _strength(track.last) < _strength(match)
        return _Weighed(match, track, *weigh(match, None if unchecked else track, self.limits))

    def _passes(self, weighed: _Weighed) -> bool:
        """A match that agrees with a refused one shows the same look-alike, even if it is too vague to be refused."""
        match = weighed.match
        binding = match.prior is not None and not match.prior.broken
        if binding and weighed.track is not None and weighed.track.refusals and not coincidence(match):
            return False
        return passes_gate(match, match.prior, self.limits.max_drift)

    def _failed_test(self, weighed: _Weighed, gated: list[_Weighed]) -> FailedTest | None:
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

    def _continues(self, earlier: Match, match: Match) -> bool:
        old, new = earlier.edge, match.edge
        steps = new.target.number - old.target.number
        if steps < 1:
            return False
        along = new.source.number - old.source.number
        nearby = abs(along) <= 2 + 2 * steps if steps <= MOST_MISSES + 1 else abs(along - steps) <= 2 + steps
        nearby &= old.source.session_id == new.source.session_id
        if not nearby and not (earlier.has_pose and match.has_pose):
            return False
        consistent = self._consistent(earlier, match, NEIGHBOURHOOD, strict=not nearby)
        return nearby if consistent is None else consistent

    def _consistent(self, first: Match, second: Match, reach: int | None, strict: bool = False) -> bool | None:
        """None if no unbroken way joins their ends."""
        old, new = first.edge, second.edge
        between_matches = self._unbroken_way(new.source, old.source, reach)
        between_queries = self._unbroken_way(new.target, old.target, reach)
        if between_matches is None or between_queries is None:
            return None
        return pairwise_consistent(first, second, between_matches, between_queries, strict)

    def _unbroken_way(self, start: KeyframeId, end: KeyframeId, reach: int | None) -> Prior | None:
        prior = self.network.ways(start, [end], at_most=reach).prior(end)
        return None if prior is None or prior.broken else prior

    def _has_rival(self, best: _Weighed, gated: list[_Weighed]) -> bool:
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
        return any(self._consistent(other, own, None) is False for other in alike)

    def _challenge(self, vetoed: list[_Weighed]) -> tuple[_Weighed | None, list[Retraction]]:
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

    def _publish(self, best: _Weighed, overrules: bool) -> list[Match]:
        """The match, after those of its track that waited for it."""
        best.track = track = best.track or Track(best.match)
        number = best.match.edge.target.number
        loops = []
        borne_out = number <= track.last.edge.target.number + 2 and (overrules or not track.refusals)
        for earlier in track.pending if borne_out else ():
            if earlier.edge.target.number > max(self._last_closed, number - MOST_LATE - 1):
                loops.append(earlier if _strength(earlier) <= _strength(best.match) else _without_pose(earlier))
        loops = [loop for loop in loops if loop.edge.source in self.network and loop.edge.target in self.network]
        loops.append(_scored(best.match, best.log_odds))
        if track not in self._run_of:
            self._run_of[track] = self.runs.begin(best.match)
        for loop in loops:
            self.runs.add(self._run_of[track], loop.edge.id)
        track.pending = []
        track.confirmed = True
        self._last_closed = number
        return loops

    def _extend_tracks(self, weighed: list[_Weighed]) -> None:
        """Each track goes on with its best match."""
        extended = []
        for each in sorted(weighed, key=lambda each: (each.doubt is not None, -each.log_odds)):
            track = each.track or Track(each.match)
            if track in extended or each.log_odds <= 0:
                continue
            if each.doubt == "gate" and track.confirmed:  # One stray pose does not put a run in doubt.
                track = Track(each.match)
            extended.append(track)
            if each.match.edge.target.number > track.last.edge.target.number + 2:  # What waits is no longer borne out.
                track.pending = []
            track.last = each.match
            track.log_odds = each.log_odds
            refused = each.doubt == "gate"
            if refused != bool(track.refusals):
                track.pending = []
            track.refusals = track.refusals + 1 if refused else 0
            if each.doubt and each.log_odds >= MIN_CONTRIBUTION * self.limits.min_score:
                track.pending = [*track.pending[-MOST_LATE:], _scored(each.match, each.log_odds)]
        self._tracks = list(dict.fromkeys(self._tracks + extended))


def graph_edge(loop: Match) -> Edge | None:
    """What a loop adds to the graph. A mere place only resets the turning that a guessed lens has added up."""
    if loop.has_pose:
        return loop.edge
    if loop.constraint.kind is Kind.PLACE and loop.constraint.query.T_odom_body is not None:
        return None
    return loop.edge.rotation_only()


def _strength(match: Match) -> int:
    return STRENGTH[match.constraint.kind]


def _strongest(weighed: list[_Weighed]) -> _Weighed | None:
    """Of those with enough evidence, one of the strongest kind: into another session if possible, then the best."""

    def worth(each: _Weighed) -> tuple[int, bool, float]:
        edge = each.match.edge
        return _strength(each.match), edge.source.session_id != edge.target.session_id, each.match.evidence.score

    return max((each for each in weighed if not each.doubt), key=worth, default=None)


def _rejection(weighed: _Weighed, test: FailedTest | None) -> Rejection:
    loop = weighed.match.constraint
    return Rejection(loop.match.id, str(weighed.doubt), test, views=(loop.query.view, loop.match.view))


def _scored(match: Match, log_odds: float) -> Match:
    return replace(match, constraint=replace(match.constraint, score=log_odds))


def _without_pose(match: Match) -> Match:
    """A weaker kind confirms the place, but not the pose."""
    covariance = isotropic(UNMEASURED**0.5, UNMEASURED**0.5)
    constraint = replace(match.constraint, kind=Kind.PLACE, T_match_query=IDENTITY, covariance=covariance)
    return replace(match, constraint=constraint, scene_range=math.nan)
