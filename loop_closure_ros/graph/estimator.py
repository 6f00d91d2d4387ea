"""The best poses for a set of nodes and edges, kept up to date as cheaply as each change allows.

A new node follows its predecessor by dead reckoning. A loop updates iSAM2. A change of shape, such as a join or a
retraction, solves the whole graph again, starting from its tree of surest edges. In a large graph, both work on
submaps and the newest keyframes.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median

import numpy as np

from loop_closure_ros.consistency.network import Network
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.geometry.similarity import inverted, scale_of
from loop_closure_ros.graph.scales import with_scales
from loop_closure_ros.graph.solver import Solver, SolverError
from loop_closure_ros.graph.submaps import FREE_KEYFRAMES, Submaps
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
        self._submaps = Submaps(self.network)
        self._unsettled: set[KeyframeId] = set()  # Anchors of submaps that an edge has left, or changed in.
        self._is_optimal = True
        self._solved_roots: set[KeyframeId] = set()
        self._new_nodes: dict[KeyframeId, Array] = {}
        self._new_edges: list[Edge] = []
        self._has_new_loop = False
        self._has_break = False
        self._obsolete = 0
        self._wander: dict[SessionId, float] = {}

    def estimate(self, node: KeyframeId) -> Array:
        """`S_root_node`, with the root at the pose that it was given."""
        anchor = self._submaps.anchor(node)
        if self._solver is None or anchor not in self._solver:
            return self._estimates[node]
        if node in self._submaps:
            return self._solver.estimate(anchor) @ self._submaps.S_anchor_node(node)
        return self._solver.estimate(node)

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
        if replaces:
            self._unsettle(edge.id)
        if replaces or not in_one_frame or bridges_break or root not in self._solved_roots:
            self.reshape()
        else:
            self._new_edges.append(edge)
            self._has_new_loop = True

    def remove_edge(self, edge_id: EdgeId) -> None:
        if self._rotations.pop(edge_id, None) or self.network.edge(edge_id):
            self.network.remove_edge(edge_id)
            self._unsettle(edge_id)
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
            self._solver.update(self._new_nodes, self._for_solver(self._new_edges))
            self._is_optimal = False
            self._thin_out(self._solver)
        except SolverError as error:
            self._failed(error)
            self.reshape()
        self._new_nodes = {}
        self._new_edges = []
        self._has_new_loop = False
        self.revision += 1

    def solve(self, gauges: Mapping[KeyframeId, Array], stored: Mapping[KeyframeId, Array], exactly: bool) -> None:
        """Solve the whole graph. Each connected part is held by the first of `gauges` in it, which are all nodes.

        `stored` are rigid poses of all nodes or of none. With `exactly`, no keyframes are held in submaps meanwhile.
        """
        guesses = stored if self.starts_afresh else self._estimates_of(self.roots)
        is_restoring = self.starts_afresh and bool(stored) and not self._submaps.anchors
        self._solver = None
        self._span(gauges, guesses)
        edges = self._edges()
        self._solved_roots = {self.roots[edge.source] for edge in edges if _closes_cycle(edge)}
        self._wander = _scale_wander(edges)
        self._new_nodes = {}
        self._new_edges = []
        self._obsolete = 0
        self.must_solve = self.starts_afresh = self._has_new_loop = False
        self.revision += 1
        self._submaps.release(self._submaps.anchors if exactly else self._unusable_anchors())
        self._unsettled = set()
        if is_restoring:
            self._group_stored()
        self._is_optimal = not self._submaps.anchors
        if not self._solved_roots:
            return
        try:
            self._solver = self._new_solver(self._estimates)
            self._solver.solve()
            self._thin_out(self._solver)
        except SolverError as error:
            self._failed(error)
        self._counts["solutions"] += 1

    def find_roots(self, gauges: Mapping[KeyframeId, Array]) -> None:
        self._span(gauges, {})

    @property
    def is_optimal(self) -> bool:
        """Whether nothing has happened to a solved part since the whole graph was solved exactly."""
        return self._solver is None or (self._is_optimal and not self._obsolete)

    def _edges(self) -> list[Edge]:
        roots = self.roots
        self._rotations = {
            key: edge for key, edge in self._rotations.items() if key.source in roots and key.target in roots
        }
        rotations = [edge for edge in self._rotations.values() if roots[edge.source] == roots[edge.target]]
        return [*self.network.edges(), *rotations]

    def _estimates_of(self, nodes: Iterable[KeyframeId]) -> dict[KeyframeId, Array]:
        return {node: self.estimate(node) for node in nodes}

    def _free_nodes(self) -> list[KeyframeId]:
        """Those of the solved parts that are in no submap, the oldest first."""
        free = (node for node in self.network.keyframes if node not in self._submaps)
        return [node for node in free if self.roots.get(node) in self._solved_roots]

    def _new_solver(self, estimates: Mapping[KeyframeId, Array]) -> Solver:
        initial = {node: estimates[node] for node in (*sorted(self._submaps.anchors), *self._free_nodes())}
        factors = (edge for edge in self._for_solver(self._edges()) if edge.source in initial)
        return Solver(initial, factors, sorted(self._solved_roots))

    def _for_solver(self, edges: Iterable[Edge]) -> Iterator[Edge]:
        cut = filter(self._submaps.is_cut, edges)
        return map(self._submaps.between_anchors, map(self._with_wander, cut))

    def _thin_out(self, solver: Solver) -> None:
        """Where too many keyframes are free, group the older ones, and go on with a solver that lacks them."""
        if len(solver) - len(self._submaps.anchors) <= FREE_KEYFRAMES:
            return
        self._submaps.release()
        free = self._free_nodes()
        estimates = self._estimates_of([*self._submaps.anchors, *free])
        self._submaps.group(free[: -FREE_KEYFRAMES // 2], estimates, self._solved_roots)
        self._solver = self._new_solver(estimates)
        self._obsolete = 0

    def _group_stored(self) -> None:
        """Stored poses make good submaps without being solved again, once they have their scale back."""
        free = self._free_nodes()
        if len(free) <= FREE_KEYFRAMES:
            return
        edges = [self._with_wander(edge) for edge in self.network.edges()]
        self._estimates = with_scales(self._estimates, edges, set(self.roots.values()))
        self._submaps.group(free[: -FREE_KEYFRAMES // 2], self._estimates, self._solved_roots)

    def _unsettle(self, edge_id: EdgeId) -> None:
        self._unsettled |= {self._submaps.anchor(edge_id.source), self._submaps.anchor(edge_id.target)}

    def _unusable_anchors(self) -> set[KeyframeId]:
        """A submap must lie in a solved part, and hold that part's root only as its anchor."""
        unsolved = {anchor for anchor in self._submaps.anchors if self.roots.get(anchor) not in self._solved_roots}
        over_roots = {self._submaps.anchor(root) for root in self._solved_roots} - self._solved_roots
        return unsolved | over_roots | self._unsettled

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
        session = edge.target.session_id
        variance = edge.covariance[6, 6]
        if edge.kind is EdgeKind.ODOMETRY:
            learned[session].append(variance)
        elif edge.kind is EdgeKind.LOOP and edge.has_position and edge.source.session_id == session:
            excess = np.log(scale_of(edge.S_source_target)) ** 2 - 9 * variance
            needed[session].append(excess / (edge.target.number - edge.source.number))
    return {session: max(fmean(learned[session]), median(needed[session] or [0])) for session in learned}
