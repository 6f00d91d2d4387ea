"""Data association over time: which earlier matches a new one continues."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from loop_closure_ros.consistency.evidence import MIN_CONTRIBUTION, Track, weigh
from loop_closure_ros.consistency.gate import pairwise_consistent
from loop_closure_ros.consistency.network import Network
from loop_closure_ros.parameters.verification import VerificationParameters
from loop_closure_ros.records.keyframes import KeyframeId
from loop_closure_ros.records.loops import Kind, Match, Prior

MOST_MISSES = 4  # Keyframes without a match that end a track.
RESUME_WITHIN = 30  # The same for the track that closed the last loop.
MOST_LATE = 8  # Keyframes by which a loop may be published after its own.
NEIGHBOURHOOD = 120  # Keyframes. Matches further apart in the graph belong to different tracks.


@dataclass(eq=False)
class Weighed:
    """A new match, with the track that it continues and their evidence together."""

    match: Match
    track: Track | None
    log_odds: float
    doubt: str | None  # Why it is no loop, if so.

    @property
    def scored(self) -> Match:
        """As it would be published."""
        return replace(self.match, constraint=replace(self.match.constraint, score=self.log_odds))


class Tracks:
    """Those of one session."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._tracks: list[Track] = []

    def __iter__(self) -> Iterator[Track]:
        return iter(self._tracks)

    def drop(self, track: Track) -> None:
        self._tracks.remove(track)

    def forget_old(self, query: KeyframeId, last_closed: int) -> None:
        """A track that has lapsed may resume, unless another has shown meanwhile that the robot is elsewhere."""

        def is_alive(track: Track) -> bool:
            edge = track.last.edge
            if edge.source not in self._network or edge.target not in self._network:
                return False
            misses = query.number - edge.target.number - 1
            may_resume = track.confirmed and edge.target.number >= last_closed
            return misses <= (RESUME_WITHIN if may_resume else MOST_MISSES)

        self._tracks = list(filter(is_alive, self._tracks))

    def weigh(self, match: Match, limits: VerificationParameters) -> Weighed:
        """A weaker kind than the match's cannot check its pose, so it may follow from it but not confirm it."""
        best_first = sorted(self._tracks, key=lambda track: (-track.carried(match, limits), -track.confirmed))
        track = next((track for track in best_first if self._continues(track.last, match)), None)
        unchecked = track and not track.confirmed and strength(track.last) < strength(match)
        log_odds, doubt = weigh(match, None if unchecked else track, limits)
        return Weighed(match, track, log_odds, doubt)

    def extend(self, weighed: Sequence[Weighed], limits: VerificationParameters) -> None:
        """Each track goes on with its best match."""
        extended = []
        for each in sorted(weighed, key=lambda each: (each.doubt is not None, -each.log_odds)):
            track = each.track or Track(each.match)
            if track in extended or each.log_odds <= 0:
                continue
            refused = each.doubt == "gate"
            if refused and track.confirmed:  # One stray pose does not put a run in doubt.
                track = Track(each.match)
            extended.append(track)
            if not track.is_borne_out_by(each.match) or refused != bool(track.refusals):
                track.pending = []
            track.last = each.match
            track.log_odds = each.log_odds
            track.refusals = track.refusals + 1 if refused else 0
            if each.doubt and each.log_odds >= MIN_CONTRIBUTION * limits.min_score:
                track.pending = [*track.pending[-MOST_LATE:], each.scored]
        self._tracks = list(dict.fromkeys(self._tracks + extended))

    def waiting_for(self, weighed: Weighed, overrules: bool) -> list[Match]:
        """The pending matches of every track that this one continues. Refused ones count only if it `overrules`."""
        waiting = []
        for track in sorted(self._tracks, key=lambda track: track is not weighed.track):
            if not track.pending or not track.is_borne_out_by(weighed.match):
                continue
            if track is weighed.track:
                waiting += track.pending if overrules or not track.refusals else []
            elif not track.refusals and self._continues(track.last, weighed.match):
                waiting += track.pending
        return waiting

    def consistent(self, first: Match, second: Match, reach: int | None = None, strict: bool = False) -> bool | None:
        """Whether both can be true. None if no unbroken way joins their ends."""
        between_matches = self._unbroken_way(second.edge.source, first.edge.source, reach)
        between_queries = self._unbroken_way(second.edge.target, first.edge.target, reach)
        if between_matches is None or between_queries is None:
            return None
        return pairwise_consistent(first, second, between_matches, between_queries, strict)

    def _continues(self, earlier: Match, match: Match) -> bool:
        if match.edge.target.number <= earlier.edge.target.number:
            return False
        nearby = is_nearby(earlier, match)
        if not nearby and not (earlier.has_pose and match.has_pose):
            return False
        consistent = self.consistent(earlier, match, NEIGHBOURHOOD, strict=not nearby)
        return nearby if consistent is None else consistent

    def _unbroken_way(self, start: KeyframeId, end: KeyframeId, reach: int | None) -> Prior | None:
        prior = self._network.ways(start, [end], at_most=reach).prior(end)
        return None if prior is None or prior.broken else prior


def is_nearby(earlier: Match, match: Match) -> bool:
    """Whether the match lies where the earlier one leads, going by the keyframes' numbers alone."""
    if earlier.edge.source.session_id != match.edge.source.session_id:
        return False
    steps = match.edge.target.number - earlier.edge.target.number
    along = match.edge.source.number - earlier.edge.source.number
    if steps <= MOST_MISSES + 1:
        return abs(along) <= 2 + 2 * steps
    return abs(along - steps) <= 2 + steps


def strength(match: Match) -> int:
    """Rises with what its kind of constraint measures."""
    return (Kind.PLACE, Kind.DIRECTION, Kind.METRIC).index(match.constraint.kind)
