"""The loops that stand, as hypotheses that later evidence can undo.

A run is the loops of one track. A join is a run that no gate has tested, because nothing joined its session to the map
before, or only a broken step did. Only a robot's current session is ever put in doubt, so that an older one is never
stripped of loops to suit a newer one.
"""

from dataclasses import dataclass, field

from loop_closure_ros.consistency.gate import has_position, passes_gate
from loop_closure_ros.consistency.network import Network, Ways
from loop_closure_ros.records.edges import EdgeId
from loop_closure_ros.records.loops import Match, Retraction, constraint_id

TRIAL_LOOPS = 10  # A join lends no evidence to further matches until so many loops rest on it.
SCREENED_LOOPS = 100  # From here on, failing views mean that the light or the place has changed.
MIN_FAILURES = 4  # Predicted views in a row. A passer-by hides fewer.


@dataclass(eq=False)
class Run:
    is_join: bool
    loops: list[EdgeId] = field(default_factory=list)
    culled: int = 0  # Further loops, which have gone with their keyframes.

    @property
    def support(self) -> int:
        return len(self.loops) + self.culled


class Runs:
    """Those of one session."""

    def __init__(self) -> None:
        self._run_of: dict[EdgeId, Run] = {}
        self._since_join: list[Run] = []  # The latest join, and the runs that rest on it, until they are screened.
        self._failures = 0

    def __contains__(self, loop: EdgeId) -> bool:
        return loop in self._run_of

    @property
    def on_trial(self) -> bool:
        return 0 < self._support < TRIAL_LOOPS

    @property
    def unscreened(self) -> bool:
        return bool(self._since_join)

    @property
    def doubted(self) -> bool:
        return self._failures > 0

    @property
    def _support(self) -> int:
        return sum(run.support for run in self._since_join)

    def begin(self, match: Match) -> Run:
        prior = match.prior
        run = Run(is_join=match.has_pose and (prior is None or prior.broken or not has_position(prior)))
        if run.is_join:
            self._since_join = [run]
        elif self._since_join:
            self._since_join.append(run)
        return run

    def add(self, run: Run, loop: EdgeId) -> None:
        run.loops.append(loop)
        self._run_of[loop] = run
        self._failures = 0
        if self._support >= SCREENED_LOOPS:
            self._since_join = []

    def forget(self, loop: EdgeId) -> None:
        """The loop's keyframe is culled. It still counts for its run."""
        if run := self._run_of.pop(loop, None):
            run.loops.remove(loop)
            run.culled += 1

    def remove(self, loop: EdgeId) -> None:
        if run := self._run_of.pop(loop, None):
            run.loops.remove(loop)
            self._since_join = [run for run in self._since_join if run.support]

    def note_failure(self) -> list[Retraction]:
        """A view that the loops predict has not matched. A join falls when it has failed more often than it held."""
        if not self._since_join:
            return []
        self._failures += 1
        if self._failures < max(MIN_FAILURES, self._support + 1):
            return []
        return self.retractions(self._since_join, f"the next {self._failures} views that it predicts do not match")

    def displaced_by(self, rival: Match, support: int, network: Network, max_drift: float) -> list[Run]:
        """The runs without which `rival` passes the gate, provided that they have less support together.

        The weakest on the way goes first, so that a wrong loop cannot hide behind the true ones that the way uses too.
        """
        query, match = rival.edge.target, rival.edge.source

        def ways_without(runs: list[Run]) -> Ways:
            return network.ways(query, [match], without=[loop for run in runs for loop in run.loops])

        runs: list[Run] = []
        ways = ways_without(runs)
        while not (runs and passes_gate(rival, ways.prior(match), max_drift)):
            crossed = [self._run_of[loop] for loop in ways.loops_on(match) if loop in self._run_of]
            if not crossed:
                return []
            runs.append(min(crossed, key=lambda run: run.support))
            if sum(run.support for run in runs) >= support:
                return []
            ways = ways_without(runs)
        for suspect in runs[:-1]:
            others = [run for run in runs if run is not suspect]
            if passes_gate(rival, ways_without(others).prior(match), max_drift):
                runs = others
        return runs

    def retractions(self, runs: list[Run], reason: str) -> list[Retraction]:
        self._failures = 0
        return [Retraction(constraint_id(loop.target, loop.source), reason) for run in runs for loop in run.loops]

    def all(self) -> list[Run]:
        return list(dict.fromkeys(self._run_of.values()))
