"""Optimising stretches of routes: from keyframes and loops to the solver's rows, and back."""

from collections.abc import Sequence

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.graph.edges import Links
from loop_closure_ros.graph.loop import Loop
from loop_closure_ros.graph.noise import Steps
from loop_closure_ros.graph.route import Route
from loop_closure_ros.graph.solver import Effort, Problem, Solution
from loop_closure_ros.graph.stacks import diagonals


class Fit:
    """The best poses for `spans` of keyframe indices under `loops`, with all other keyframes held where they are.

    The routes take the result. A `whole` fit covers them entirely and learns their biases; any other also holds the
    first keyframe of each span. The `watched` loops pull on nothing, but can be compared with the result.
    """

    def __init__(
        self, spans: dict[Route, range], loops: Sequence[Loop], watched: Sequence[Loop], effort: Effort, *, whole: bool
    ) -> None:
        self.loops, routes = loops, list(spans)
        model = routes[0].model
        self.numbers = {route: route.numbers[span.start : span.stop] for route, span in spans.items()}
        ends = np.cumsum([len(span) for span in spans.values()])
        self.first_rows = {route: int(end) - len(spans[route]) for route, end in zip(routes, ends, strict=True)}
        self._chained, self._spans = int(ends[-1]), spans
        self._outside: dict[tuple[Route, int], int] = {}
        self.rows = {loop: [self._row(*end) for end in loop.ends] for loop in (*loops, *watched)}

        poses = [route.poses(span.start, span.stop) for route, span in spans.items()]
        poses += [route.pose(number)[None] for route, number in self._outside]
        gauges = [row for route, row in self.first_rows.items() if route.root is route or not whole]
        biases = np.array([route.bias for route in routes])
        if whole:
            priors = np.zeros_like(biases), diagonals(np.array([route.bias_prior() for route in routes]))
        else:
            priors = biases, np.array([route.bias_covariance for route in routes])
        problem = Problem(
            poses=np.concatenate(poses),
            steps=Steps.joined([route.model.steps(route.keyframes[s.start : s.stop]) for route, s in spans.items()]),
            chains=np.array(list(self.first_rows.values())),
            fixed=np.array([*gauges, *self._outside.values()]),
            loops=self.links(loops, [loop.weighted() for loop in loops]),
            watched=np.array([self.rows[loop] for loop in watched], dtype=int),
            biases=biases,
            bias_priors=priors,
            axes=model.axes,
        )
        self.solution = Solution(problem, effort)
        for loop in loops:
            loop.obeyed = True
        for chain, (route, span) in enumerate(spans.items()):
            route.place(self.solution.poses[self.first_rows[route] : ends[chain]], span.start)
            if whole:
                route.bias, route.bias_covariance = self.solution.biases[chain], self.solution.bias_covariance(chain)

    def links(self, loops: Sequence[Loop], measured: Sequence[tuple[Array, Array]]) -> Links:
        return Links.between([self.rows[loop][0] for loop in loops], [self.rows[loop][1] for loop in loops], measured)

    def _row(self, route: Route, number: int) -> int:
        if (index := route.index(number)) in self._spans.get(route, ()):
            return self.first_rows[route] + index - self._spans[route].start
        return self._outside.setdefault((route, number), self._chained + len(self._outside))
