"""Pairwise consistency: neighbouring loops support each other if odometry takes the one to the other."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from loop_closure_ros.geometry.drift import step_sigmas
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.graph import stacks
from loop_closure_ros.graph.edges import Links
from loop_closure_ros.graph.loop import Loop, State
from loop_closure_ros.graph.noise import NoiseModel
from loop_closure_ros.graph.route import Route
from loop_closure_ros.records.loops import UNMEASURED

REACH = 10  # Keyframes, at each end, within which loops are neighbours.
MAX_NEIGHBOURS = 8  # The nearest that a new loop is compared with.
CONSISTENT_CHI_SQUARED = 30.0
MIN_DRIFT = 0.02  # Over a few keyframes, no odometry is held to a smaller share of its motion.


class Groups:
    def __init__(self) -> None:
        self._cells: defaultdict[tuple[Route, Route, int], list[Loop]] = defaultdict(list)

    def add(self, loops: Sequence[Loop], model: NoiseModel) -> None:
        """Put each loop into the largest group of its kind in which a neighbour agrees with it."""
        pairs = []
        for loop in loops:
            pairs += [(other, loop) for other in self._neighbours(loop)]
            self._cells[_cell(loop)].append(loop)
        agreeing = defaultdict(list)
        for (other, loop), agrees in zip(pairs, _agree(pairs, model) if pairs else (), strict=True):
            if agrees:
                agreeing[loop].append(other)
        for loop in loops:
            for other in agreeing[loop]:
                other.neighbours += 1
                loop.neighbours += 1
            groups = (other.group for other in agreeing[loop] if other.metric == loop.metric)
            loop.group = max(groups, key=lambda group: group.support, default=loop.group)
            loop.group.support += 1

    def retain(self, loops: Iterable[Loop]) -> None:
        self._cells.clear()
        for loop in loops:
            self._cells[_cell(loop)].append(loop)

    def _neighbours(self, loop: Loop) -> list[Loop]:
        def apart(other: Loop) -> int:
            return max(abs(other.query - loop.query), abs(other.match - loop.match))

        near = (other for offset in (-1, 0, 1) for other in self._cells.get(_cell(loop, offset), ()))
        usable = (other for other in near if apart(other) <= REACH and other.state is not State.RETRACTED)
        return sorted(usable, key=apart)[:MAX_NEIGHBOURS]


def _cell(loop: Loop, offset: int = 0) -> tuple[Route, Route, int]:
    return loop.source, loop.target, loop.query // REACH + offset


def _agree(pairs: Sequence[tuple[Loop, Loop]], model: NoiseModel) -> Array:
    """Go round each pair, in the odometry frame of the matches: both ways must lead to the second query."""
    first, second = zip(*pairs, strict=True)
    count = len(pairs)
    matches = np.array([loop.constraint.match.T_odom_body for loop in first + second])
    queries = np.array([loop.constraint.query.T_odom_body for loop in first + second])
    rows = range(2 * count)
    links = Links.between(rows, rows, [(loop.constraint.T_match_query, loop.covariance) for loop in first + second])
    reached = matches @ links.motions
    noises = stacks.carried(stacks.to_map_axes(reached), links.covariances)
    indirect = reached[:count] @ stacks.inverses(queries[:count]) @ queries[count:]
    lever = stacks.levers(indirect[:, :3, 3] - reached[:count, :3, 3])
    covariances = stacks.carried(lever, noises[:count]) + noises[count:]
    for odometry in (matches, queries):
        moved, turned = stacks.lengths(stacks.differences(odometry[count:], odometry[:count]).reshape(-1, 2, 3)).T
        floor = MIN_DRIFT * np.column_stack([moved, turned]).repeat(3, axis=1)
        variances = model.odometry_inflation * step_sigmas(moved, turned, model.parameters) ** 2
        covariances += stacks.diagonals(np.maximum(variances, floor**2))
    errors = stacks.differences(indirect, reached[count:])
    bearings = [not (one.metric and other.metric) for one, other in pairs]
    covariances[bearings, :3, :3] += UNMEASURED * np.eye(3)  # Only their rotations can be compared.
    axes = model.axes
    return stacks.chi_squared(errors[:, axes], stacks.restricted(covariances, axes)) < CONSISTENT_CHI_SQUARED
