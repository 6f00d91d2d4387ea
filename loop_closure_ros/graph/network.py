"""Routes and the accepted loops that tie them: which share a frame, and fitting a part or the whole."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Sequence

from loop_closure_ros.geometry.poses import Pose, inverse
from loop_closure_ros.graph.fit import Fit
from loop_closure_ros.graph.loop import Loop, State
from loop_closure_ros.graph.noise import NoiseModel
from loop_closure_ros.graph.route import Name, Route, odometry_of
from loop_closure_ros.graph.solver import Effort
from loop_closure_ros.graph.stacks import alignment
from loop_closure_ros.graph.thinning import thinned

WINDOW_TIES = 12  # The newest ends of loops on a route that a local fit covers.
SETTLED_NOISE = 1.5  # A larger change of the learned variances calls for another fit.
LOCAL_EFFORT = Effort(iterations=8, tolerance=3.0)


class Network:
    def __init__(self, model: NoiseModel) -> None:
        self.model = model
        self.routes: dict[Name, Route] = {}  # Oldest first.
        self.loops: dict[Loop, None] = {}  # The accepted, as an ordered set.
        self.whole: Fit | None = None
        self.local: dict[Route, tuple[Fit, Loop]] = {}  # Fits since the whole one, each with its newest loop.
        self.stale = False  # The poses are not the optimum of the whole graph.
        self.revision = 0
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

    def fit_whole(self, watched: Sequence[Loop], effort: Effort) -> Fit:
        spans = {route: range(len(route)) for route in self.routes.values() if not route.fixed}
        for route in spans:
            if route.root is route:
                self._move(
                    route, alignment(route.pose(route.numbers[0]), odometry_of(route.keyframes[0]), self.model.axes)
                )
        with thinned([loop for loop in self.loops if loop.in_one_frame], watched) as loops:
            self.whole = Fit(spans, loops, watched, effort, whole=True)
        self.local.clear()
        self.stale = bool(loops) and self.model.learn(*self.whole.solution.residuals()) > SETTLED_NOISE
        self.revision += 1
        return self.whole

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
