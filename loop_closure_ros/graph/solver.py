"""Robust Gauss-Newton on chains of odometry tied by loops, with GTSAM's sparse elimination.

The keyframes between two nodes are eliminated in closed form, all at once, so GTSAM sees only the ends of loops.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version

import gtsam
import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import dijkstra

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.graph.edges import Links
from loop_closure_ros.graph.noise import BIAS_SIZE, Steps
from loop_closure_ros.graph.stacks import (
    carried,
    chi_squared,
    definite,
    differences,
    lengths,
    levers,
    restricted,
    shifted,
    times,
    to_map_axes,
)
from loop_closure_ros.records.loops import UNMEASURED

# Python 3.10 has only a preview of GTSAM 4.3, which offers no choice and goes by Cholesky.
BY_QR = () if version("gtsam").startswith("4.3a") else (gtsam.EliminateQR,)
NODE_SPACING = 50  # Most keyframes from one node to the next.
HUBER_CHI_SQUARED = 16.0  # An edge that misfits by more pulls no harder.
MAX_TURN = 0.7  # Radians in one iteration; the linearisation fails beyond.
FIXED_WEIGHT, MIN_WEIGHT = 1e7, 1e-9
MAX_MISFIT = 60.0  # Chi-squared. One slip of a wheel says little about the rest of the odometry.
REDUNDANCY_SAMPLE = 16  # Loops.


@dataclass(frozen=True)
class Effort:
    iterations: int
    tolerance: float  # Stop when an iteration changes the fit by less, in standard deviations.


@dataclass(frozen=True)
class Problem:
    """Chains of poses, end to end in one stack."""

    poses: Array  # (N, 4, 4): the first guess.
    steps: Steps  # From each pose's predecessor, unless it starts a chain.
    chains: Array  # (C,): the first row of each chain. Rows past `len(steps.motions)` are in no chain.
    fixed: Array  # Rows that must not move.
    loops: Links
    watched: Array  # Further rows whose covariance is wanted.
    biases: Array  # (C, BIAS_SIZE): the first guess.
    bias_priors: tuple[Array, Array]  # Means and covariances.
    axes: Array


class Solution:
    """Solves a problem, and then answers for its uncertainty."""

    def __init__(self, problem: Problem, effort: Effort) -> None:
        self.problem, self.poses, self.biases = problem, problem.poses, problem.biases
        chained = len(problem.steps.motions)
        is_node = np.arange(len(self.poses)) % NODE_SPACING == 0
        loops, last_rows = problem.loops, np.append(problem.chains[1:], chained) - 1
        for rows in (problem.chains, last_rows, problem.fixed, loops.sources, loops.targets, problem.watched):
            is_node[rows] = True
        self.nodes = np.flatnonzero(is_node)
        self._keys = np.cumsum(is_node) - 1  # Of the node at or before each row.
        # A segment holds the steps that lead to a node. That of a chain's first node is empty, and no factor.
        self._ends = self.nodes[self.nodes < chained]
        self._firsts = np.append(0, self._ends[:-1] + 1)
        self._segment_of = np.searchsorted(self._ends, np.arange(chained))
        self._chain_of = np.searchsorted(problem.chains, np.arange(chained), side="right") - 1
        self._real = np.flatnonzero(~np.isin(self._ends, problem.chains))
        self._ordering: gtsam.Ordering | None = None
        self._tree: gtsam.GaussianBayesTree | None = None
        with suppress(RuntimeError):  # GTSAM finds the system indeterminate. The last poses stand.
            for _ in range(effort.iterations):
                if self._iterate() < effort.tolerance:
                    break

    def relative_covariance(self, source: int, target: int) -> Array:
        """Of the node at row `target`, seen from that at `source`, in the free axes."""
        axes = self.problem.axes
        lever = restricted(levers(self.poses[target, :3, 3] - self.poses[source, :3, 3]), axes)
        joint = self._joint(self._keys[source], self._keys[target])
        return carried(np.hstack([-lever, np.eye(len(axes))]), joint)

    def covariance_with_bias(self, row: int) -> tuple[int, Array]:
        """The row of the node at or before `row`, and the joint covariance of its free axes and its chain's bias."""
        key = self._keys[row]
        return self.nodes[key], self._joint(key, len(self.nodes) + self._chain_of[row])

    def bias_covariance(self, chain: int) -> Array:
        with suppress(RuntimeError):
            if self._tree is not None:
                return _covariance(self._tree.marginalFactor(len(self.nodes) + chain, *BY_QR).jacobian()[0])
        return self.problem.bias_priors[1][chain]

    def residuals(self) -> tuple[Array, Array]:
        """For odometry and for loops: the chi-squared of the fit, and what it would be with honest covariances."""
        loops = self.problem.loops
        misfits = np.array(
            [np.minimum(chi_squared(*each), MAX_MISFIT).sum() for each in (self._segments, self.loops())]
        )
        sample = np.unique(np.linspace(0, len(loops.sources) - 1, REDUNDANCY_SAMPLE).astype(int))
        fitted = np.array([self.relative_covariance(loops.sources[each], loops.targets[each]) for each in sample])
        size = len(self.problem.axes)
        absorbed = np.einsum("nii->n", np.linalg.solve(definite(self.loops()[1][sample]), fitted)).mean()
        return misfits, len(loops.sources) * np.array([absorbed, size - absorbed]).clip(0)

    def loops(self) -> tuple[Array, Array]:
        """The loops' errors and covariances."""
        return self.problem.loops.misfit(self.poses, self.problem.axes)

    def path_length(self, source: int, target: int) -> float:
        """Metres of odometry on the shortest way between two nodes. Fixed nodes count as one."""
        return float(dijkstra(self._ways, directed=False, indices=self._keys[source])[self._keys[target]])

    @cached_property
    def _ways(self) -> coo_matrix:
        problem, keys, hub = self.problem, self._keys, len(self.nodes)
        ties = {*zip(keys[problem.loops.sources], keys[problem.loops.targets], strict=True)}
        ties |= {(key, hub) for key in keys[problem.fixed]}
        sources, targets = np.array(list(ties)).T
        metres = np.append(np.add.reduceat(problem.steps.travelled, self._firsts)[self._real], np.zeros(len(ties)))
        ends = (np.append(self._real - 1, sources), np.append(self._real, targets))
        return coo_matrix((metres + 1e-9, ends), shape=(hub + 1, hub + 1)).tocsr()  # A zero would be no way at all.

    def _joint(self, first: int, second: int) -> Array:
        """By QR, since GTSAM's own covariances go by Cholesky, which fails where weights differ widely."""
        with suppress(RuntimeError):
            if self._tree is not None:
                order = gtsam.Ordering([int(first), int(second)])
                return _covariance(self._tree.joint(first, second, *BY_QR).jacobian(order)[0])
        size = len(self.problem.axes)
        return UNMEASURED * np.eye(size + (size if second < len(self.nodes) else BIAS_SIZE))

    def _iterate(self) -> float:
        problem, axes, poses = self.problem, self.problem.axes, self.poses
        steps, positions, chained = problem.steps, poses[:, :3, 3], len(problem.steps.motions)

        # Each step's error, noise and bias, carried to the end of its segment and summed there.
        predicted = poses[np.arange(chained) - 1] @ steps.motions
        predicted[problem.chains] = poses[problem.chains]
        turned = to_map_axes(predicted)[:, axes]
        to_ends = restricted(levers(positions[self._ends[self._segment_of]] - positions[:chained]), axes)
        step_biases = to_ends @ turned @ steps.sensitivities
        step_errors = times(to_ends, differences(poses[:chained], predicted)[:, axes])
        step_errors -= times(step_biases, self.biases[self._chain_of])
        step_noises = carried(to_ends @ turned, steps.covariances)
        errors, noises, biases = (
            np.add.reduceat(each, self._firsts) for each in (step_errors, step_noises, step_biases)
        )
        across = restricted(levers(positions[self._ends] - positions[np.roll(self._ends, 1)]), axes)

        graph, size, real = gtsam.GaussianFactorGraph(), len(axes), self._real
        unit, bias_keys = gtsam.noiseModel.Unit.Create(size), len(self.nodes) + self._chain_of[self._ends]
        self._segments = errors[real], noises[real]
        roots = _whitening(*self._segments)
        blocks = -roots @ across[real], roots, -roots @ biases[real], -times(roots, errors[real])
        for key, bias_key, A, B, C, b in zip(real.tolist(), bias_keys[real].tolist(), *blocks, strict=True):
            graph.add(key - 1, A, key, B, bias_key, C, b, unit)
        self._add_loops(graph, unit)
        self._add_priors(graph, unit)

        self._ordering = self._ordering or gtsam.Ordering.MetisGaussianFactorGraph(graph)
        self._tree = graph.eliminateMultifrontal(self._ordering, *BY_QR)
        best = self._tree.optimize()
        vector = best.vector(list(range(len(self.nodes) + len(problem.chains))))
        moves, bias_moves = np.split(vector, [len(self.nodes) * size])
        moves, bias_moves = moves.reshape(-1, size), bias_moves.reshape(-1, BIAS_SIZE)
        moves[self._keys[problem.fixed]] = 0

        # What a segment's ends leave unexplained goes to its steps, by their share of the noise.
        inherited = times(across, np.roll(moves[: len(self._ends)], 1, axis=0))
        explained = inherited + times(biases, bias_moves[self._chain_of[self._ends]]) - errors
        pulls = np.linalg.solve(definite(noises), (moves[: len(self._ends)] - explained)[..., None])[..., 0]
        parts: Array = times(step_noises, pulls[self._segment_of]) + times(step_biases, bias_moves[self._chain_of])
        parts -= step_errors
        sums = np.cumsum(parts, axis=0)
        sums += (inherited - (sums - parts)[self._firsts])[self._segment_of]
        changes = np.zeros((len(poses), 6))
        changes[:chained, axes] = 2 * sums - times(to_ends, sums)  # The inverse of a lever.
        changes[self.nodes[:, None], axes] = moves

        share = MAX_TURN / max(MAX_TURN, lengths(changes[:, 3:]).max())
        self.poses, self.biases = shifted(poses, share * changes), self.biases + share * bias_moves
        return float(np.sqrt(2 * abs(graph.error(best.scale(0.0)) - graph.error(best))))

    def _add_loops(self, graph: gtsam.GaussianFactorGraph, unit: gtsam.noiseModel.Unit) -> None:
        loops, axes, positions = self.problem.loops, self.problem.axes, self.poses[:, :3, 3]
        errors, noises = self.loops()
        roots = _whitening(errors, noises)
        across = restricted(levers(positions[loops.targets] - positions[loops.sources]), axes)
        keys = self._keys[loops.sources].tolist(), self._keys[loops.targets].tolist()
        for source, target, A, B, b in zip(*keys, -roots @ across, roots, -times(roots, errors), strict=True):
            graph.add(source, A, target, B, b, unit)

    def _add_priors(self, graph: gtsam.GaussianFactorGraph, unit: gtsam.noiseModel.Unit) -> None:
        """Each prior has an empty block for a second variable, because METIS crashes on one without neighbours."""
        problem, size, first_bias = self.problem, len(self.problem.axes), len(self.nodes)
        weight, empty = FIXED_WEIGHT * np.eye(size), np.zeros((size, BIAS_SIZE))
        for key in self._keys[problem.fixed].tolist():
            graph.add(key, weight, first_bias, empty, np.zeros(size), unit)
        errors = self.biases - problem.bias_priors[0]
        roots = _whitening(errors, problem.bias_priors[1])
        bias_unit = gtsam.noiseModel.Unit.Create(BIAS_SIZE)
        for chain, (A, b) in enumerate(zip(roots, -times(roots, errors), strict=True)):
            graph.add(first_bias + chain, A, self._keys[problem.chains[chain]], empty.T, b, bias_unit)


def _covariance(root: Array) -> Array:
    """From a square root of the information."""
    _, weights, directions = np.linalg.svd(root, full_matrices=False)
    return directions.T / np.maximum(weights, MIN_WEIGHT) ** 2 @ directions


def _whitening(errors: Array, covariances: Array) -> Array:
    """Square roots of the information, with Huber's weights."""
    roots = np.linalg.inv(np.linalg.cholesky(definite(covariances)))
    misfits = lengths(times(roots, errors)) ** 2
    return roots * ((HUBER_CHI_SQUARED / np.maximum(misfits, HUBER_CHI_SQUARED)) ** 0.25)[:, None, None]
