"""From a back end's similarities to the few candidates that are worth verifying."""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.neighbours import REACH, best_neighbours
from loop_closure_ros.places.priors import Priors
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose, View
from loop_closure_ros.records.loops import Candidate, LoopCandidates, LoopConstraint, Verdict

RECENT_VERDICTS = 8
LOOP_MEMORY = 30  # Keyframes for which the last loop counts as recent.
SAME_PLACE = 3  # Keyframes each way.
RUNNER_UP_SHARE = 0.4  # Of the best similarity; less is not worth verifying.
LIKELY_ENOUGH = 0.1
FOLLOWING_SPREAD = 2.0  # Keyframes.
MATCH_NEIGHBOURS = 2
QUERY_NEIGHBOURS = 1


@dataclass
class Trail:
    """What a robot saw last."""

    views: deque[View] = field(default_factory=lambda: deque(maxlen=REACH))
    verdicts: deque[Verdict] = field(default_factory=lambda: deque(maxlen=RECENT_VERDICTS))
    last_closed: Verdict | None = None

    def recent(self, query: KeyframeId) -> tuple[Verdict, ...]:
        def age(verdict: Verdict) -> float:
            return query.number - verdict.query.number if verdict.query.route == query.route else math.inf

        latest = tuple(verdict for verdict in self.verdicts if 0 < age(verdict) <= RECENT_VERDICTS)
        if self.last_closed and RECENT_VERDICTS < age(self.last_closed) <= LOOP_MEMORY:
            return self.last_closed, *latest
        return latest


class Proposer:
    """Knows keyframes by slot: their order of insertion, as in the back end."""

    def __init__(self, config: Config, view_of: Callable[[KeyframeId], View]) -> None:
        self.config = config
        self.poses: list[KeyframePose] = []
        self._view_of = view_of
        self._routes: defaultdict[tuple[str, int], list[int]] = defaultdict(list)  # The slots of each session.
        self._ranks: dict[KeyframeId, int] = {}  # Positions in those lists.
        self._neighbours: dict[int, list[KeyframePose]] = {}
        self._trails: defaultdict[str, Trail] = defaultdict(Trail)
        self._priors = Priors()

    def add(self, pose: KeyframePose) -> None:
        route = self._routes[pose.id.route]
        self._ranks[pose.id] = len(route)
        route.append(len(self.poses))
        self.poses.append(pose)
        self._priors.add(pose)

    def add_loop(self, loop: LoopConstraint) -> None:
        self._priors.add_loop(loop)

    def retract(self, constraint_id: str) -> None:
        self._priors.retract(constraint_id)

    def record(self, verdict: Verdict) -> None:
        trail = self._trails[verdict.query.robot]
        trail.verdicts.append(verdict)
        for loop in verdict.loops:
            trail.last_closed = verdict
            self.add_loop(loop)

    def searchable(self, query: KeyframePose) -> Array:
        """Every slot but the session's newest, which always look alike."""
        mask, skip = np.ones(len(self.poses), bool), self.config.search.skip_recent
        newest = self._routes[query.id.route][-skip:]
        mask[[slot for slot in newest if query.id.number - self.poses[slot].id.number <= skip]] = False
        return mask

    def propose(self, query: View, similarity: Array, searchable: Array) -> LoopCandidates:
        pose, trail = query.pose, self._trails[query.pose.id.robot]
        self._priors.advance(pose)
        recent = trail.recent(pose.id)
        slots = self._choose(np.where(searchable, similarity, 0), self._expected(pose.id, recent, searchable))
        before = {view.pose.id: view for view in trail.views}
        trail.views.append(query)
        if not slots:
            return LoopCandidates(query)
        neighbours = best_neighbours(pose, (view.pose for view in before.values()), QUERY_NEIGHBOURS)
        candidates = tuple(self._candidate(slot, pose, float(similarity[slot])) for slot in slots)
        return LoopCandidates(query, tuple(before[other.id] for other in neighbours), candidates, recent)

    def anywhere(self, query: View, similarity: Array, count: int) -> list[Candidate]:
        """The most similar keyframes, for a robot that is lost: neither its odometry nor its last matches count."""
        slots = [slot for slot in np.argsort(-similarity, kind="stable")[:count] if similarity[slot] > 0]
        return [replace(self._candidate(slot, query.pose, float(similarity[slot])), prior=None) for slot in slots]

    def _expected(self, query: KeyframeId, recent: tuple[Verdict, ...], searchable: Array) -> dict[int, float]:
        """The slots along the old route to which the last match leads, each with how likely it is."""
        matches = [match for verdict in recent for match in verdict.matches if match.match.id in self._ranks]
        if not matches:
            return {}
        last = max(matches, key=lambda match: match.score / (query.number - match.query.id.number))
        route, steps = self._routes[last.match.id.route], query.number - last.query.id.number
        centre, spread = self._ranks[last.match.id] + steps, FOLLOWING_SPREAD * steps**0.5
        ranks = range(max(0, int(centre - 3 * spread)), min(len(route), int(centre + 3 * spread)))
        return {
            route[rank]: np.exp(-(((rank - centre) / spread) ** 2) / 2) for rank in ranks if searchable[route[rank]]
        }

    def _choose(self, similarity: Array, expected: dict[int, float]) -> list[int]:
        """The likeliest continuations of the last match, and the most similar other places."""
        peaks: list[int] = []
        left, count = similarity.copy(), self.config.search.candidates
        while len(peaks) < count and left.size:
            best = int(left.argmax())
            if left[best] <= (RUNNER_UP_SHARE * similarity[peaks[0]] if peaks else 0):
                break
            peaks.append(best)
            left[self._around(self.poses[best].id, SAME_PLACE)] = 0
        if not expected:
            return peaks
        floor = np.mean(similarity[list(expected)]) + 1e-12
        ahead = sorted(expected, key=lambda slot: -expected[slot] * (similarity[slot] + floor))
        elsewhere = [slot for slot in peaks if slot not in expected]
        first = peaks[0] if peaks and expected.get(peaks[0], 0) > LIKELY_ENOUGH else ahead[0]
        return list(dict.fromkeys([first, *peaks[:1], *elsewhere[:1], *ahead]))[:count]

    def _candidate(self, slot: int, query: KeyframePose, similarity: float) -> Candidate:
        pose = self.poses[slot]
        if (others := self._neighbours.get(slot)) is None:
            around = self._around(pose.id, REACH)
            others = best_neighbours(pose, (self.poses[other] for other in around), MATCH_NEIGHBOURS)
            if len(around) > 2 * REACH:
                self._neighbours[slot] = others
        neighbours = tuple(self._view_of(other.id) for other in others)
        return Candidate(self._view_of(pose.id), neighbours, similarity, self._priors.prior(pose.id, query.id))

    def _around(self, keyframe: KeyframeId, reach: int) -> list[int]:
        rank = self._ranks[keyframe]
        return self._routes[keyframe.route][max(0, rank - reach) : rank + reach + 1]
