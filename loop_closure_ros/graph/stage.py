"""The pose graph stage: keyframes and edges in, corrected poses out."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

import numpy as np

from loop_closure_ros.geometry.drift import MIN_SIGMA_METRES, MIN_SIGMA_RADIANS
from loop_closure_ros.geometry.poses import IDENTITY, Array, Pose, adjoint, between, inverse, isotropic, propagated
from loop_closure_ros.geometry.similarity import inverted, rigid, scale_of, to_pose
from loop_closure_ros.graph.culled import CulledPoses
from loop_closure_ros.graph.estimator import Estimator
from loop_closure_ros.graph.frames import STUB_KEYFRAMES, owner_of_map
from loop_closure_ros.graph.levelling import Levelling
from loop_closure_ros.graph.survey import ORIGIN
from loop_closure_ros.parameters.graph import GraphParameters
from loop_closure_ros.records.edges import Culled, Edge, EdgeId, EdgeKind, GraphChange
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose, SessionId

UNCORRECTED_SIGMA = 0.02  # Metres and radians, for the axes that are left to the odometry.

logger = logging.getLogger(__name__)


class PoseGraphStage:
    """Not thread-safe. With `keep_history`, culled keyframes keep a pose, which follows their anchor's."""

    def __init__(self, parameters: GraphParameters, keep_history: bool = False) -> None:
        self.counts: Counter[str] = Counter()
        self._levelling = Levelling(parameters.dof)
        self._estimator = Estimator(self.counts)
        self._keyframes: dict[KeyframeId, KeyframePose] = {}
        self._sessions: defaultdict[SessionId, dict[KeyframeId, None]] = defaultdict(dict)  # Their nodes, in order.
        self._edges: dict[EdgeId, Edge] = {}  # As given.
        self._fixed: dict[KeyframeId, Pose] = {}  # T_map_body in a read-only map.
        self._stored: Mapping[KeyframeId, Pose] = {}
        self._culled = CulledPoses() if keep_history else None
        self._owner: SessionId | None = None
        self._relevel = False

    @property
    def revision(self) -> int:
        """Rises whenever earlier poses may have moved."""
        return self._estimator.revision

    @property
    def size(self) -> int:
        """The number of nodes, which leaves out a read-only map's keyframes."""
        return len(self._estimator.roots)

    @property
    def fault(self) -> str:
        """Why `graph.dof` is refused, if it is. The graph then goes on with six degrees of freedom."""
        return self._levelling.fault

    def restore(self, stored: GraphChange, corrected: Mapping[KeyframeId, Pose], fixed: bool = False) -> None:
        """Take a stored map, before anything else. Its `corrected` poses save most of the work, or with `fixed` all."""
        for keyframe in stored.keyframes:
            self._keyframes[keyframe.id] = keyframe
            self._levelling.follow(keyframe)
        self._edges = {edge.id: edge for edge in stored.edges}
        self._stored = {**corrected, ORIGIN: IDENTITY}
        self._rebuild()
        self._estimator.reshape()
        if not (fixed and self._stored.keys() >= self._estimator.roots.keys()):
            self.optimise()
            if fixed:
                corrected = self.poses()
        else:
            self._estimator.find_roots(self._gauges())
            self._choose_owner()
        if fixed:
            self._fixed = {node: corrected[node] for node in chain(*self._sessions.values()) if self._in_map(node)}
            self._keyframes = {node: self._keyframes[node] for node in self._fixed}
            self._edges = {
                key: edge for key, edge in self._edges.items() if {key.source, key.target} <= self._fixed.keys()
            }
            self._rebuild()
        self.counts.clear()

    def apply(self, change: GraphChange) -> None:
        """It takes effect in `optimise`."""
        for keyframe in change.keyframes:
            self.counts["keyframes"] += keyframe.id not in self._keyframes
            self._keyframes[keyframe.id] = keyframe
            if self._levelling.follow(keyframe):
                self._relevel = True
                if self.fault:
                    logger.error("%s", self.fault)
        edges = [edge for edge in change.edges if edge.source in self._keyframes and edge.target in self._keyframes]
        edges = list(filter(self._is_sound, edges))
        self._edges.update((edge.id, edge) for edge in edges)
        self.counts["loops"] += sum(edge.kind is EdgeKind.LOOP for edge in edges)
        if self._relevel:
            self._rebuild()
            self._estimator.reshape()
        else:
            self._insert(change.keyframes, edges)
        for edge_id in change.removed:
            if edge := self._edges.pop(edge_id, None):
                self._estimator.remove_edge(self._between_nodes(edge).id)
        if change.culled:
            self.optimise()
            self._cull(change.culled)

    def optimise(self) -> None:
        if not self._estimator.must_solve:
            self._estimator.update()
        if self._estimator.must_solve:
            self._solve()
        self._choose_owner()

    def converge(self) -> None:
        """As `optimise`, but to the optimum of the whole graph."""
        self.optimise()
        if not self._estimator.is_optimal:
            self._solve(exactly=True)

    def anchored(self, session: SessionId) -> bool:
        """Whether the session is in the map's frame. Until a loop joins it to that, it has a frame of its own."""
        nodes = self._sessions.get(session)
        return self._in_map(next(reversed(nodes))) if nodes else any(node.session_id == session for node in self._fixed)

    def pose(self, keyframe: KeyframeId) -> Pose | None:
        """T_map_body."""
        T_keyframe_body = IDENTITY
        if self._culled is not None and keyframe not in self._keyframes:
            keyframe, T_keyframe_body = self._culled.resolve(keyframe)
        if keyframe in self._fixed:
            return self._fixed[keyframe] @ T_keyframe_body
        if keyframe not in self._estimator.roots:
            return None
        T_node_body = self._levelling.T_node_body(self._keyframes[keyframe])
        T_map_node = rigid(self._estimator.estimate(keyframe))
        return (T_map_node if T_node_body is None else T_map_node @ T_node_body) @ T_keyframe_body

    def correction(self, keyframe: KeyframePose) -> Pose | None:
        """T_map_odom at a keyframe."""
        T_map_body = self.pose(keyframe.id)
        if T_map_body is None or keyframe.T_odom_body is None:
            return None
        return T_map_body @ inverse(keyframe.T_odom_body)

    def covariance(self, keyframe: KeyframeId) -> Array | None:
        """Of `pose`, in ROS order and on the right, propagated along the shortest way from the map's origin."""
        root = self._estimator.roots.get(keyframe)
        if root == ORIGIN and self._owner and not self._fixed:  # One surveyed place gives no heading.
            root = next(iter(self._sessions.get(self._owner, ())), ORIGIN)
        prior = None if root is None else self._estimator.network.ways(keyframe, [root]).prior(root)
        if prior is None:
            return None
        covariance = to_pose(prior.S_match_query, prior.covariance)[1] + isotropic(MIN_SIGMA_METRES, MIN_SIGMA_RADIANS)
        T_node_body = self._levelling.T_node_body(self._keyframes[keyframe])
        if T_node_body is None:
            return covariance
        held = self._levelling.held_axes
        covariance[held] = 0
        covariance[:, held] = 0
        covariance[held, held] = UNCORRECTED_SIGMA**2
        return propagated(adjoint(inverse(T_node_body)), covariance)

    def keyframes(self) -> list[KeyframePose]:
        """Those that are in the graph."""
        return [self._keyframes[node] for node in chain(self._fixed, *self._sessions.values())]

    def poses(self) -> dict[KeyframeId, Pose]:
        """T_map_body of each keyframe in the graph."""
        poses = ((keyframe.id, self.pose(keyframe.id)) for keyframe in self.keyframes())
        return {keyframe: pose for keyframe, pose in poses if pose is not None}

    def edges(self) -> list[Edge]:
        """Those between the keyframes in the graph."""
        placed = (self._fixed.keys() | self._estimator.roots.keys()) - {ORIGIN}
        return [edge for edge in self._edges.values() if edge.source in placed and edge.target in placed]

    def in_map_unit(self, edge: Edge) -> tuple[Pose, Array]:
        """An edge as a rigid transform with its covariance, at the scale that the graph has found for its source."""
        S_source_target = edge.S_source_target.copy()
        S_source_target[:3] *= self.scale(edge.source)
        return to_pose(S_source_target, edge.covariance)

    def scale(self, keyframe: KeyframeId) -> float:
        """A keyframe's unit of length, in the map's."""
        return scale_of(self._estimator.estimate(keyframe)) if keyframe in self._estimator.roots else 1.0

    def _rebuild(self) -> None:
        """Fill a new estimator from the keyframes and edges as they were given."""
        revision = self.revision
        self._estimator = Estimator(self.counts)
        self._estimator.revision = revision
        self._sessions.clear()
        self._relevel = False
        if self._fixed or any(edge.source == ORIGIN for edge in self._edges):
            self._estimator.add_node(ORIGIN, IDENTITY.copy())
        keyframes = [keyframe for keyframe in self._keyframes.values() if keyframe.id not in self._fixed]
        edges = [edge for edge in self._edges.values() if edge.target not in self._fixed]
        ends = {end for edge in edges if edge.has_position for end in (edge.source, edge.target)}
        for keyframe in keyframes:
            if keyframe.T_odom_body is not None or keyframe.id in ends:
                self._add_node(keyframe, [])
        self._add_edges(edges)

    def _insert(self, keyframes: tuple[KeyframePose, ...], edges: list[Edge]) -> None:
        """A keyframe becomes a node if it has odometry, or once an edge gives it a position."""
        nodes = self._estimator.roots
        for edge in edges:
            if edge.has_position and edge.source not in nodes and edge.source not in self._fixed:
                self._add_node(self._keyframes[edge.source], [])
        for keyframe in keyframes:
            leading = [edge for edge in edges if edge.target == keyframe.id and edge.step and edge.has_position]
            if keyframe.id not in nodes and (leading or keyframe.T_odom_body is not None):
                self._add_node(keyframe, leading)
                edges = [edge for edge in edges if all(edge is not other for other in leading)]
        for edge in edges:
            if edge.has_position and edge.target not in nodes:
                self._add_node(self._keyframes[edge.target], [])
        self._add_edges(edges)

    def _is_sound(self, edge: Edge) -> bool:
        """One malformed edge would make every later solution fail."""
        finite = np.isfinite(edge.S_source_target).all() and np.isfinite(edge.covariance).all()
        if finite and edge.covariance.diagonal().min() > 0:
            return True
        self.counts["malformed edges"] += 1
        logger.error("the edge from %s to %s is not finite, or has a variance of zero or less", *edge.id[:2])
        return False

    def _add_node(self, keyframe: KeyframePose, edges: list[Edge]) -> None:
        self._sessions[keyframe.id.session_id][keyframe.id] = None
        self._estimator.add_node(keyframe.id, self._as_node(keyframe), map(self._between_nodes, edges))

    def _add_edges(self, edges: list[Edge]) -> None:
        nodes = self._estimator.roots
        for edge in map(self._between_nodes, edges):
            if edge.source in nodes and edge.target in nodes and (edge.has_position or edge.step is None):
                self._estimator.add_edge(edge)

    def _between_nodes(self, edge: Edge) -> Edge:
        """An edge from a fixed keyframe becomes one from the origin."""
        source = IDENTITY if edge.source == ORIGIN else self._levelling.T_node_body(self._keyframes[edge.source])
        target = self._levelling.T_node_body(self._keyframes[edge.target])
        if edge.source in self._fixed:
            edge = replace(edge, source=ORIGIN, S_source_target=self._fixed[edge.source] @ edge.S_source_target)
            source = None if source is None else IDENTITY
        return self._levelling.between_nodes(edge, source, target)

    def _as_node(self, keyframe: KeyframePose, T_map_body: Pose | None = None) -> Array:
        """The node's pose for a body's, which by default is where the odometry has it."""
        if T_map_body is None:
            T_map_body = IDENTITY if keyframe.T_odom_body is None else keyframe.T_odom_body
        T_node_body = self._levelling.T_node_body(keyframe)
        return T_map_body.copy() if T_node_body is None else T_map_body @ inverted(T_node_body)

    def _gauges(self) -> dict[KeyframeId, Array]:
        """Each node's pose, should it be the root of its part. The earlier in this order, the more it is preferred."""
        gauges = {ORIGIN: IDENTITY.copy()} if ORIGIN in self._estimator.roots else {}
        for session in sorted(self._sessions, key=lambda session: session != self._owner):
            keyframes = [self._keyframes[node] for node in self._sessions[session]]
            for keyframe in sorted(keyframes, key=lambda keyframe: keyframe.T_odom_body is None):
                stored = self._stored.get(keyframe.id) if session == self._owner else None
                gauges[keyframe.id] = self._as_node(keyframe, stored)
        return gauges

    def _solve(self, exactly: bool = False) -> None:
        if self._owner is None and not self._fixed:
            self._estimator.find_roots(self._gauges())
            self._choose_owner()
        guesses = {}
        if self._stored.keys() >= self._estimator.roots.keys():
            nodes = chain(*self._sessions.values())
            guesses = {node: self._as_node(self._keyframes[node], self._stored[node]) for node in nodes}
            guesses[ORIGIN] = IDENTITY
        self._estimator.solve(self._gauges(), guesses, exactly)

    def _choose_owner(self) -> None:
        """The map keeps its frame, unless that is a stub's."""
        if self._fixed or (self._owner is not None and len(self._sessions.get(self._owner, ())) >= STUB_KEYFRAMES):
            return
        newest = {session: next(reversed(nodes)) for session, nodes in self._sessions.items() if nodes}
        groups = {session: self._estimator.roots[node] for session, node in newest.items()}
        owner = owner_of_map({session: node.number + 1 for session, node in newest.items()}, groups)
        if owner is not None and groups[owner] != groups.get(self._owner):  # type: ignore[arg-type]
            self._owner = owner

    def _in_map(self, node: KeyframeId) -> bool:
        roots = self._estimator.roots
        if self._fixed:
            return roots[node] == ORIGIN
        return self._owner is not None and roots[node] == roots[next(reversed(self._sessions[self._owner]))]

    def _cull(self, culled: tuple[Culled, ...]) -> None:
        for keyframe, anchor in culled:
            T_map_body, T_map_anchor = self.pose(keyframe), self.pose(anchor)
            if self._culled is not None and T_map_body is not None and T_map_anchor is not None:
                self._culled.add(keyframe, anchor, between(T_map_anchor, T_map_body))
            if keyframe in self._estimator.roots:
                self._estimator.remove_node(keyframe)
                del self._sessions[keyframe.session_id][keyframe]
                if not self._sessions[keyframe.session_id]:
                    del self._sessions[keyframe.session_id]
            self._keyframes.pop(keyframe, None)
        gone = {each.keyframe for each in culled}
        for edge_id in [key for key in self._edges if key.source in gone or key.target in gone]:
            del self._edges[edge_id]
        self.counts["culled"] += len(culled)
