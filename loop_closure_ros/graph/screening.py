"""Deciding which loops enter the graph, and which leave it again."""

from collections.abc import Iterable, Sequence

import numpy as np

from loop_closure_ros.graph.fit import Fit
from loop_closure_ros.graph.loop import Group, Loop, State
from loop_closure_ros.graph.network import Network
from loop_closure_ros.graph.plausibility import GATE, judge
from loop_closure_ros.graph.stacks import chi_squared

MAX_ROUNDS = 6  # Fits of the whole graph in one hearing; what is left waits for the next.
STRAIN = 4 * GATE  # Chi-squared with which a loop misfits even the poses that were fitted to it.
STRAINED = "the optimised graph does not fit it"
# A group overrules the noise model, as after a wheel slipped, if it is more than a third of the largest so far.
QUORUM_SHARE = 1 / 3
MIN_QUORUM, MAX_QUORUM = 3, 10
AUDIT_SIZES = (3, 12, 30)  # Of a group that moved the map.


class Screening:
    """A new loop is first compared with the end of its route, which is cheap. The rest wait for a review."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.held: dict[Loop, None] = {}  # An ordered set.
        self.urgent = False  # A review would probably move the map.
        self._unheard = False
        self._quorum = MIN_QUORUM
        self._suspects: set[Group] = set()  # They moved the map.
        self._audit_due = False

    @property
    def pending(self) -> bool:
        return self._unheard or self.network.stale

    def admit(self, loop: Loop) -> None:
        self.held[loop] = None
        if not loop.in_one_frame:
            if _can_join(loop):
                self._accept([loop], decisive=True)
                self._unheard = True
        elif loop.group.accepted and loop.metric:
            self._accept([loop], decisive=False)
        elif (fit := self.network.fit_locally(loop)) and not (opinion := judge(loop, fit, self._quorum)).doubt:
            self._accept([loop], decisive=opinion.decisive)
        else:
            self._unheard = True
            if loop.group.support >= max(2, 2 * loop.group.heard - 1):
                loop.group.heard, self.urgent = loop.group.support, True
        if loop.state is State.ACCEPTED:
            self.network.fit_locally(loop)

    def readmit(self, loops: Sequence[Loop]) -> None:
        """Take the loops of a stored map. They have been screened before, so only the weak ones wait for a review."""
        self.held.update(dict.fromkeys(loops))
        for loop in sorted(loops, key=lambda loop: -loop.group.support):
            if (loop.group.support >= self._quorum) if loop.in_one_frame else _can_join(loop):
                self._accept([loop], decisive=False)

    def drop(self, loops: Sequence[Loop]) -> None:
        """Take loops out for good, whether accepted or held."""
        if accepted := [loop for loop in loops if loop.state is State.ACCEPTED]:
            self._lift(accepted)
        for loop in loops:
            loop.state = State.RETRACTED
            self.held.pop(loop, None)

    def review(self) -> None:
        """Fit the whole graph, and settle what a local fit cannot."""
        self._hear()
        if self._audit_due:
            self._audit()
        if self.urgent:
            self._challenge()
        self.urgent = False

    def _hear(self) -> None:
        """Accept the plausible held loops. Those that move the map go in one group at a time, the strongest first."""
        for _ in range(MAX_ROUNDS):
            for loop in sorted(self.held, key=lambda loop: -loop.group.support):
                if not loop.in_one_frame and _can_join(loop):
                    self._accept([loop], decisive=True)
            watched = [loop for loop in self.held if loop.in_one_frame]
            if (fit := self.network.fit_whole(watched)) is None:
                self._unheard = False
                return
            decisive = []
            for loop in watched:
                if loop.doubt == STRAINED:
                    continue
                loop.doubt, moves = judge(loop, fit, self._quorum)
                if not loop.doubt and moves and not (loop.proven or loop.group.accepted):
                    decisive.append(loop)
                elif not loop.doubt:
                    self._accept([loop], decisive=False)
            if decisive:
                group = max((loop.group for loop in decisive), key=lambda group: group.support)
                self._accept([loop for loop in decisive if loop.group is group], decisive=True)
            if not self.network.stale:
                self._expel(fit)
            if not self.network.stale:
                self._unheard = False
                return
        self.network.fit_whole([])
        self._unheard = True

    def _audit(self) -> None:
        """Hear small groups that moved the map again, now that a larger one has shown how the odometry errs."""
        self._suspects = {group for group in self._suspects if group.accepted}
        small = {group for group in self._suspects if group.support < self._quorum}
        if small:
            self._hear_last([loop for loop in self.network.loops if loop.group in small])
        self._audit_due = False

    def _hear_last(self, loops: Sequence[Loop]) -> None:
        """Settle the graph without some accepted loops, and only then judge them."""
        self.network.withdraw(loops)
        self._hear()
        self.held.update(dict.fromkeys(loops))
        self._hear()

    def _expel(self, fit: Fit) -> None:
        if strained := [fit.loops[index] for index in np.flatnonzero(chi_squared(*fit.solution.loops()) > STRAIN)]:
            self._lift(strained)
            for loop in strained:
                loop.doubt = STRAINED

    def _challenge(self) -> None:
        """Let the strongest refused group go before the weaker ones. It stays if it outnumbers those it displaces."""
        refused = [loop for loop in self.held if loop.doubt and not loop.group.accepted]
        if not refused:
            return
        group = max((loop.group for loop in refused), key=lambda group: group.support)
        if not (rivals := [loop for loop in self.network.loops if loop.group.support < group.support]):
            return
        challengers = [loop for loop in refused if loop.group is group]
        self._hear_last(rivals)
        displaced = [loop for loop in rivals if loop.state is State.HELD]
        if group.accepted and len(displaced) >= group.support:
            self._lift([loop for loop in challengers if loop.state is State.ACCEPTED])
            self._accept(displaced, decisive=False)
            self._hear()

    def _accept(self, loops: Iterable[Loop], *, decisive: bool) -> None:
        for loop in loops:
            del self.held[loop]
            self.network.accept(loop)
            self._quorum = max(self._quorum, min(int(QUORUM_SHARE * loop.group.accepted) + 1, MAX_QUORUM))
            if decisive:
                self._suspects.add(loop.group)
            self._audit_due |= loop.group.accepted in AUDIT_SIZES and loop.group in self._suspects

    def _lift(self, loops: Sequence[Loop]) -> None:
        self.network.withdraw(loops)
        self.held.update(dict.fromkeys(loops))


def _can_join(loop: Loop) -> bool:
    return loop.metric and not (loop.source.root.fixed and loop.target.root.fixed)
