"""The best poses for a set of nodes and edges, kept up to date as cheaply as each change allows.

A new node follows its predecessor by dead reckoning. A loop updates iSAM2. A change of shape, such as a join or a
retraction, solves the whole graph again, starting from its tree of surest edges.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median

import numpy as np

from loop_closure_ros.consistency.network import Network
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.geometry.similarity import inverted, scale_of
from loop_closure_ros.graph.solver import Solver, SolverError
from loop_closure_ros.records.edges import Edge, EdgeId, EdgeKind, StepKind
from loop_closure_ros.records.keyframes import KeyframeId, SessionId

MAX_SCALE_VARIANCE = 0.1**2  # A loop that measures no scale still says that two sessions' units are much alike.
MIN_OBSOLETE = 100  # Culled nodes stay in iSAM2 until they are so many, and a third of all.

logger = logging.getLogger(__name__)


class Estimator:
    def __init__(self, counts: Counter[str]) -> None:
        self.network = Network()  # The edges that have a position.
        self.roots: dict[KeyframeId, KeyframeId] = {}  # For each node, the one whose frame it is in.
        self.revision = 0
        self.must_solve = False
        self.starts_afresh = False  # The estimates are no guess for the next solution.
        self._counts = counts
        self._rotations: dict[EdgeId, Edge] = {}  # They help, but hold nothing together.
        self._estimates: dict[KeyframeId, Array] = {}
        self._solver: Solver | None = None
        self._solved_roots: set[KeyframeId] = set()
        self._new_nodes: dict[KeyframeId, Array] = {}
        self._new_edges: list[Edge] = []
        self._has_new_loop = False
        self._has_break = False
        self._obsolete = 0
        self._wander: dict[SessionId, float] = {}

    def estimate(self, node: KeyframeId) -> Array:
        """`S_root_node`, with the root at the pose that it was given."""
        if self._solver is not None and node in self._solver:
            return self._solver.estimate(node)
        return self._estimates[node]

    def add_node(self, node: KeyframeId, guess: Array, edges: Iterable[Edge] = ()) -> None:
        """`edges` lead to it from known nodes. Without any, it is a root at `guess`."""
        self.network.add_keyframe(node)
        self.roots[node] = node
        self._estimates[node] = guess
        edges = [self._capped(edge) for edge in edges]
        if not edges:
            return
        for edge in edges:
            self.network.add_edge(edge)
        ways = self.network.ways(node, at_least=2, at_most=2)
        before = ways.keyframe(1)
        self.roots[node] = self.roots[before]
        self._estimates[node] = self.estimate(before) @ inverted(ways.S_start_keyframes[1])
        self._has_break |= any(edge.step is StepKind.BROKEN for edge in edges)
        if any(self.roots[edge.source] != self.roots[node] for edge in edges):
            self.reshape()
        elif self.roots[node] in self._solved_roots:
            self._new_nodes[node] = self._estimates[node]
            self._new_edges += edges

    def add_edge(self, edge: Edge) -> None:
        """Between two known nodes."""
        edge = self._capped(edge)
        root = self.roots[edge.target]
        in_one_frame = self.roots[edge.source] == root
        replaces = self.network.edge(edge.id) is not None
        bridges_break = edge.kind is not EdgeKind.MERGED and self._bridges_break(edge)
        self._has_break |= edge.step is StepKind.BROKEN
        if edge.has_position:
            self.network.add_edge(edge)
        else:
            self._rotations[edge.id] = edge
        if edge.kind is EdgeKind.MERGED or not (in_one_frame or edge.has_position):
            return  # iSAM2 still holds what a merged edge was made of.
        if replaces or not in_one_frame or bridges_break or root not in self._solved_roots:
            self.reshape()
        else:
            self._new_edges.append(edge)
            self._has_new_loop = True

    def remove_edge(self, edge_id: EdgeId) -> None:
        if self._rotations.pop(edge_id, None) or self.network.edge(edge_id):
            self.network.remove_edge(edge_id)
            self.reshape()

    def remove_node(self, node: KeyframeId) -> None:
        self.network.remove_keyframe(node)
        self.must_solve |= self.roots.pop(node) == node
        del self._estimates[node]
        self._obsolete += 1
        self.must_solve |= self._obsolete > max(MIN_OBSOLETE, len(self.network) / 2)

    def reshape(self) -> None:
        self.must_solve = self.starts_afresh = True

    def update(self) -> None:
        """Let the new loops take effect."""
        if not self._has_new_loop or self._solver is None:
            return
        try:
            self._solver.update(self._new_nodes, map(self._with_wander, self._new_edges))
        except SolverError as error:
            self._failed(error)
            self.reshape()
        self._new_nodes, self._new_edges, self._has_new_loop = {}, [], False
        self.revision += 1

    def solve(self, gauges: Mapping[KeyframeId, Array], guesses: Mapping[KeyframeId, Array]) -> None:
        """Solve the whole graph. Each connected part is held by the first of `gauges` in it, which are all nodes."""
        if not self.starts_afresh:
            guesses = {node: self.estimate(node) for node in self.roots}
        self._solver = None
        self._span(gauges, guesses)
        self._rotations = {
            edge_id: edge
            for edge_id, edge in self._rotations.items()
            if {edge.source, edge.target} <= self.roots.keys()
        }
        rotations = [edge for edge in self._rotations.values() if self.roots[edge.source] == self.roots[edge.target]]
        edges = [*self.network.edges(), *rotations]
        self._solved_roots = {self.roots[edge.source] for edge in edges if _closes_cycle(edge)}
        self._wander = _scale_wander(edges)
        self._new_nodes, self._new_edges, self._obsolete = {}, [], 0
        self.must_solve = self.starts_afresh = self._has_new_loop = False
        self.revision += 1
        if not self._solved_roots:
            return
        initial = {node: self._estimates[node] for node, root in self.roots.items() if root in self._solved_roots}
        edges = [self._with_wander(edge) for edge in edges if edge.source in initial]
        solver = Solver(initial, edges, sorted(self._solved_roots))
        try:
            solver.solve()
            self._solver = solver
        except SolverError as error:
            self._failed(error)
        self._counts["solutions"] += 1

    def find_roots(self, gauges: Mapping[KeyframeId, Array]) -> None:
        self._span(gauges, {})

    @property
    def is_incremental(self) -> bool:
        """Whether anything has happened to a solved part since the whole graph was solved."""
        return self._solver is not None and (self._solver.is_incremental or self._obsolete > 0)

    def _bridges_break(self, edge: Edge) -> bool:
        """Whether only a broken step has joined the edge's ends so far, so that they may be any way apart."""
        if not self._has_break or self.must_solve:
            return False
        prior = self.network.ways(edge.target, [edge.source]).prior(edge.source)
        return prior is None or prior.broken

    def _span(self, gauges: Mapping[KeyframeId, Array], guesses: Mapping[KeyframeId, Array]) -> None:
        """Find the roots. Each part starts from the guesses if they cover it, and otherwise from its shortest ways."""
        self.roots = {}
        for root, S_map_root in gauges.items():
            if root in self.roots:
                continue
            ways = self.network.ways(root, at_least=len(self.network))
            nodes = ways.reached()
            self.roots.update(dict.fromkeys(nodes, root))
            if all(node in guesses for node in nodes):
                shift = S_map_root @ inverted(guesses[root])
                self._estimates.update((node, shift @ guesses[node]) for node in nodes)
            if not all(node in guesses for node in nodes) or not any(map(self._has_cycle, nodes)):
                self._estimates.update(zip(nodes, S_map_root @ ways.S_start_keyframes, strict=True))

    def _has_cycle(self, node: KeyframeId) -> bool:
        return any(map(_closes_cycle, self.network.edges_at(node)))

    def _failed(self, error: SolverError) -> None:
        self._counts["solver failures"] += 1
        logger.error("the pose graph could not be solved, so poses follow its surest edges alone: %s", error)
        self._solver = None
        self._solved_roots = set()

    @staticmethod
    def _capped(edge: Edge) -> Edge:
        if edge.step is None and edge.has_position:
            return _with_scale_variance(edge, min(edge.covariance[6, 6], MAX_SCALE_VARIANCE))
        return edge

    def _with_wander(self, edge: Edge) -> Edge:
        if edge.kind is EdgeKind.ODOMETRY:
            return _with_scale_variance(edge, max(edge.covariance[6, 6], self._wander.get(edge.target.session_id, 0)))
        return edge


def _closes_cycle(edge: Edge) -> bool:
    return edge.step is None or (edge.kind is EdgeKind.TRACKING and edge.target.number > edge.source.number + 1)


def _with_scale_variance(edge: Edge, variance: float) -> Edge:
    if variance == edge.covariance[6, 6]:
        return edge
    covariance = edge.covariance.copy()
    covariance[6] = covariance[:, 6] = 0
    covariance[6, 6] = variance
    return replace(edge, covariance=covariance)


def _scale_wander(edges: Sequence[Edge]) -> dict[SessionId, float]:
    """With hindsight, the variance that each step of a session adds to its odometry's log scale.

    It is what tracking has learned on the whole, or more if only that explains the scales of the session's loops.
    """
    learned, needed = defaultdict(list), defaultdict(list)
    for edge in edges:
        session, variance = edge.target.session_id, edge.covariance[6, 6]
        if edge.kind is EdgeKind.ODOMETRY:
            learned[session].append(variance)
        elif edge.kind is EdgeKind.LOOP and edge.has_position and edge.source.session_id == session:
            excess = np.log(scale_of(edge.S_source_target)) ** 2 - 9 * variance
            needed[session].append(excess / (edge.target.number - edge.source.number))
    return {session: max(fmean(learned[session]), median(needed[session] or [0])) for session in learned}
