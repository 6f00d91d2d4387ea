"""In a large graph, the older keyframes move in rigid submaps, so the solver has one variable for each of those.

This is the upper level of a hierarchical pose graph (Grisetti et al., 2010). A keyframe that closes a loop joins the
submap of its match, so their number grows with the site and not with the time spent in it.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from loop_closure_ros.consistency.network import Network
from loop_closure_ros.geometry.poses import IDENTITY, Array, propagated
from loop_closure_ros.geometry.similarity import adjoint, inverted
from loop_closure_ros.records.edges import Edge, EdgeKind, StepKind
from loop_closure_ros.records.keyframes import KeyframeId

FREE_KEYFRAMES = 500  # iSAM2 relinearises so many well within a second. Beyond, the newest half stay free.
SUBMAP_STEPS = 25  # From the anchor. Odometry errs by centimetres over so many, and a rigid submap by no more.


class _Member(NamedTuple):
    anchor: KeyframeId  # The submap's oldest keyframe, which is a member too.
    steps: int


class Submaps:
    def __init__(self, network: Network) -> None:
        self.anchors: set[KeyframeId] = set()
        self._network = network
        self._members: dict[KeyframeId, _Member] = {}
        self._offsets: dict[KeyframeId, Array] = {}  # S_anchor_node.

    def __contains__(self, node: KeyframeId) -> bool:
        return node in self._members

    def anchor(self, node: KeyframeId) -> KeyframeId:
        """A keyframe in no submap is its own."""
        member = self._members.get(node)
        return node if member is None else member.anchor

    def S_anchor_node(self, node: KeyframeId) -> Array:
        return self._offsets.get(node, IDENTITY)

    def group(
        self, nodes: Iterable[KeyframeId], estimates: Mapping[KeyframeId, Array], gauges: Collection[KeyframeId]
    ) -> None:
        """Fix keyframes in submaps, the oldest first, as they now lie. Each of the `gauges` begins one."""
        for node in nodes:
            member = _Member(node, 0) if node in gauges else self._membership(node)
            self._members[node] = member
            self._offsets[node] = inverted(estimates[member.anchor]) @ estimates[node]
            self.anchors.add(member.anchor)

    def release(self, anchors: Collection[KeyframeId] = ()) -> None:
        """Let go of the keyframes that have left the network, and dissolve the submaps of `anchors`."""
        for node, member in list(self._members.items()):
            if member.anchor in anchors or node not in self._network:
                del self._members[node], self._offsets[node]
        self.anchors = {member.anchor for member in self._members.values()}

    def is_cut(self, edge: Edge) -> bool:
        """An edge within a submap has no more to say."""
        return self.anchor(edge.source) != self.anchor(edge.target)

    def between_anchors(self, edge: Edge) -> Edge:
        """An edge between two submaps has to yield for all their steps, which cannot."""
        if edge.source not in self and edge.target not in self:
            return edge
        S_anchor_target = self.S_anchor_node(edge.target)
        S = self.S_anchor_node(edge.source) @ edge.S_source_target @ inverted(S_anchor_target)
        covariance = propagated(adjoint(S_anchor_target), edge.covariance)
        if edge.source in self and edge.target in self:
            covariance *= SUBMAP_STEPS
        return Edge(self.anchor(edge.source), self.anchor(edge.target), edge.kind, S, covariance, edge.step)

    def _membership(self, node: KeyframeId) -> _Member:
        membership = _Member(node, 0)
        for edge in self._network.edges_at(node):
            neighbour = self._members.get(edge.source)
            if neighbour is None or edge.step is StepKind.BROKEN or edge.kind is EdgeKind.SURVEY:
                continue
            if edge.kind is EdgeKind.LOOP:
                return neighbour
            if neighbour.steps + 1 < SUBMAP_STEPS:
                membership = _Member(neighbour.anchor, neighbour.steps + 1)
        return membership
