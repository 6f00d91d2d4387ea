"""Routes and the accepted loops that tie them: which share a frame, and fitting a part or the whole."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose, inverse
from loop_closure_ros.graph.fit import Fit
from loop_closure_ros.graph.loop import Loop, State
from loop_closure_ros.graph.noise import NoiseModel
from loop_closure_ros.graph.route import Name, Route, odometry_of
from loop_closure_ros.graph.solver import Effort
from loop_closure_ros.graph.stacks import alignment
from loop_closure_ros.graph.thinning import thinned

WINDOW_TIES = 12  # The newest ends of loops on a route that a local fit covers.
LOCAL_EFFORT = Effort(iterations=8, tolerance=3.0)
ROUTINE_EFFORT = Effort(iterations=12, tolerance=1.0)
FULL_EFFORT = Effort(iterations=60, tolerance=0.01)
# A larger factor on a learned variance calls for another fit: in any review, and when polishing.
STALE_NOISE, SETTLED_NOISE = 1.5, 1.1
MAX_POLISHES = 10


class Network:
    def __init__(self, model: NoiseModel) -> None:
        self.model = model
        self.routes: dict[Name, Route] = {}  # Oldest first.
        self.loops: dict[Loop, None] = {}  # The accepted, as an ordered set.
        self.whole: Fit | None = None
        self.local: dict[Route, tuple[Fit, Loop]] = {}  # Fits since the whole one, each with its newest loop.
        self.stale = False  # The poses are not the optimum of the whole graph.
        self.revision = 0
        self._learned = np.ones(2)  # The factors by which the last whole fit changed `_variances`.
        self._ties: defaultdict[Route, list[tuple[int, Loop]]] = defaultdict(list)  # By keyframe number.

    def accept(self, loop: Loop) -> None:
        """Add a loop, joining the frames of its two routes if they differ."""
        loop.state, loop.proven, loop.doubt = State.ACCEPTED, True, ""
        loop.group.accepted += 1
        self.loops[loop], self.stale = None, True
        for route, number in loop.ends:
            if not route.fixed:
                insort(self._ties[route], (number, loop), key=lambda tie: tie[0])
        if not loop.in_one_frame:
            self._join(loop)

    def withdraw(self, loops: Iterable[Loop]) -> None:
        """Take accepted loops out. Routes that only they joined return to their own frames."""
        touched = set()
        for loop in loops:
            loop.state, loop.obeyed = State.HELD, False
            loop.group.accepted -= 1
            del self.loops[loop]
            touched |= {loop.source, loop.target}
        for route in touched & self._ties.keys():
            self._ties[route] = [tie for tie in self._ties[route] if tie[1] in self.loops]
        self.stale = True
        self._regroup()

    def fit_whole(self, watched: Sequence[Loop], effort: Effort = ROUTINE_EFFORT) -> Fit | None:
        """Fit every route that a loop has touched, and learn from the result how the measurements err."""
        touched = {*self._ties, *(route for loop in watched for route, _ in loop.ends)}
        spans = {route: range(len(route)) for route in self.routes.values() if route in touched and not route.fixed}
        if not spans:
            self.stale = False
            return None
        for route in spans:
            if route.root is route:
                first = route.pose(route.numbers[0])
                self._move(route, alignment(first, odometry_of(route.keyframes[0]), self.model.axes))
        before = self._variances(spans)
        with thinned([loop for loop in self.loops if loop.in_one_frame], watched) as loops:
            self.whole = Fit(spans, loops, watched, effort, whole=True)
        if loops:
            self.model.learn(*self.whole.solution.residuals())
        self._learned = self._variances(spans) / before
        self.stale = self._learned.max() > STALE_NOISE or self._learned[:2].min() < 1 / STALE_NOISE
        self.local.clear()
        self.revision += 1
        return self.whole

    def polish(self) -> None:
        """Fit closely, and again until what is learned has settled."""
        for _ in range(MAX_POLISHES):
            self.fit_whole([], FULL_EFFORT)
            if np.abs(np.log(self._learned)).max() < np.log(SETTLED_NOISE):
                break

    def fit_locally(self, loop: Loop) -> Fit | None:
        """Fit the end of a loop's query route to the rest of the map. None if the loop is not at that end."""
        route, ties = loop.target, self._ties[loop.target][-WINDOW_TIES:]
        numbers = [number for number, _ in ties] or [min(number for end, number in loop.ends if end is route)]
        if loop.query < numbers[0]:
            return None
        last = max(numbers[-1], *(number for end, number in loop.ends if end is route))
        span = range(route.index(numbers[0]), route.index(last) + 1)
        loops = [each for each in dict.fromkeys(tied for _, tied in ties) if each.in_one_frame]
        fit = Fit({route: span}, loops, [loop], LOCAL_EFFORT, whole=False)
        if loop.state is State.ACCEPTED:
            self.local[route] = fit, loop
        self.revision += 1
        return fit

    def fix(self) -> None:
        """Hold every route where it is from now on."""
        for route in self.routes.values():
            route.fixed = True
        self.loops, self.whole, self.stale = {}, None, False
        self._ties.clear()

    def forget(self, route: Route) -> None:
        """Drop a route that no loop touches."""
        del self.routes[route.keyframes[0].id.route]
        self._ties.pop(route, None)
        self.local.pop(route, None)

    def _variances(self, routes: Iterable[Route]) -> Array:
        """All that is learned: the two inflations, then the priors of the biases."""
        return np.hstack([self.model.odometry_inflation, self.model.loop_inflation, *map(Route.bias_prior, routes)])

    def _join(self, loop: Loop) -> None:
        """Move the younger frame so that the loop holds. A fixed map is the oldest."""
        reached = loop.source.pose(loop.match) @ loop.constraint.T_match_query
        transform = alignment(loop.target.pose(loop.query), reached, self.model.axes)
        order = list(self.routes.values())
        older, younger = sorted((loop.source.root, loop.target.root), key=order.index)
        self._move(younger, transform if younger is loop.target.root else inverse(transform))
        for route in order:
            if route.root is younger:
                route.root = older
                self.local.pop(route, None)
        self.revision += 1

    def _move(self, root: Route, transform: Pose) -> None:
        for route in self.routes.values():
            if route.root is root:
                route.move(transform)

    def _regroup(self) -> None:
        neighbours = defaultdict(set)
        for loop in self.loops:
            if loop.metric:
                neighbours[loop.source].add(loop.target)
                neighbours[loop.target].add(loop.source)
        reached: set[Route] = set()
        for first in self.routes.values():
            root, front = first.root if first.fixed else first, {first} - reached
            while front:
                reached |= front
                for route in front:
                    route.root = route.root if route.fixed else root
                front = set().union(*(neighbours[route] for route in front)) - reached
