"""The keyframes and edges as a network, in which the shortest way between two keyframes gives a prior.

The shortest way is the one whose rotation is surest. Parallel edges, such as a step's odometry and tracking, are fused.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import UNMEASURED, Array
from loop_closure_ros.geometry.similarity import adjoint, difference, fused, inverted, scale_of
from loop_closure_ros.records.edges import Edge, EdgeId, EdgeKind, GraphChange, StepKind
from loop_closure_ros.records.keyframes import KeyframeId
from loop_closure_ros.records.loops import Prior

# Errors of real odometry and tracking persist from step to step, so they add up faster than white noise. So many steps
# are taken to err alike.
CORRELATED_STEPS = 30
GUESSED_LENS_SIGMA = 0.12  # Share of all turning, where it was seen through a guessed lens.
UNSEEN_WANDER = 0.006  # A step may change the odometry's scale by this share, and one camera not notice.
LAST_RESORT = 1e3  # The cost of an edge that is broken, or lacks position or scale, in squared radians.

Pair = tuple[KeyframeId, KeyframeId]
LINK = np.dtype(
    [
        ("ends", np.int64, 2),
        ("following", np.int64, 2),  # The next link at each end; -1 for none.
        ("S", np.float64, (4, 4)),
        ("covariance", np.float64, (7, 7)),
        ("cost", np.float64),  # Infinite for a link that is removed.
        ("is_step", np.bool_),
        ("is_broken", np.bool_),
        ("has_position", np.bool_),
    ],
    align=True,
)


class Network:
    def __init__(self) -> None:
        self.keyframes: list[KeyframeId] = []  # By node. A culled keyframe leaves its node behind, unlinked.
        self._nodes: dict[KeyframeId, int] = {}
        self._edges: dict[Pair, dict[EdgeKind, Edge]] = {}
        self._pairs_at: defaultdict[KeyframeId, list[Pair]] = defaultdict(list)
        self._pairs: list[Pair] = []  # By link.
        self._link_of: dict[Pair, int] = {}
        self._links = np.zeros(64, LINK)
        self._first = np.full(64, -1)  # Each node's first link.

    def __contains__(self, keyframe: KeyframeId) -> bool:
        return keyframe in self._nodes

    def __len__(self) -> int:
        return len(self._nodes)

    def apply(self, change: GraphChange) -> None:
        for pose in change.keyframes:
            self.add_keyframe(pose.id)
        for edge in change.edges:
            self.add_edge(edge)
        for edge_id in change.removed:
            self.remove_edge(edge_id)
        for culled in change.culled:
            self.remove_keyframe(culled.keyframe)

    def add_keyframe(self, keyframe: KeyframeId) -> None:
        if keyframe in self._nodes:
            return
        if len(self.keyframes) == len(self._first):
            self._first = np.append(self._first, np.full(len(self._first), -1))
        self._nodes[keyframe] = len(self.keyframes)
        self.keyframes.append(keyframe)

    def add_edge(self, edge: Edge) -> None:
        """An edge to an unknown keyframe is ignored."""
        if edge.source in self._nodes and edge.target in self._nodes:
            pair = edge.source, edge.target
            if pair not in self._edges:
                self._add_link(pair)
            self._edges[pair][edge.kind] = edge
            self._update_link(pair)

    def remove_edge(self, edge_id: EdgeId) -> None:
        pair = edge_id.source, edge_id.target
        if self._edges.get(pair, {}).pop(edge_id.kind, None) is not None:
            self._update_link(pair)

    def remove_keyframe(self, keyframe: KeyframeId) -> None:
        if self._nodes.pop(keyframe, None) is None:
            return
        for pair in self._pairs_at.pop(keyframe, ()):
            del self._edges[pair]
            self._links["cost"][self._link_of.pop(pair)] = np.inf
            self._pairs_at[pair[pair[0] == keyframe]].remove(pair)
        if len(self.keyframes) > 2 * len(self._nodes) + 64:
            self._compact()

    def edge(self, edge_id: EdgeId) -> Edge | None:
        return self._edges.get((edge_id.source, edge_id.target), {}).get(edge_id.kind)

    def edges(self) -> Iterator[Edge]:
        return (edge for parallel in self._edges.values() for edge in parallel.values())

    def edges_at(self, keyframe: KeyframeId) -> list[Edge]:
        return [edge for pair in self._pairs_at.get(keyframe, ()) for edge in self._edges[pair].values()]

    def ways(
        self,
        start: KeyframeId,
        targets: Sequence[KeyframeId] = (),
        at_least: int = 0,
        at_most: int | None = None,
        without: Collection[EdgeId] = (),
    ) -> "Ways":
        """Search from `start` (Dijkstra) until all targets and `at_least` keyframes are reached, or `at_most`."""
        pairs = [(edge.source, edge.target) for edge in without]
        hidden = [self._link_of[pair] for pair in pairs if pair in self._link_of]
        costs = self._links["cost"][hidden]
        self._links["cost"][hidden] = np.inf
        wanted = np.array(sorted({self._nodes[each] for each in targets if each in self._nodes}), np.int64)
        limits = at_least, at_most or len(self.keyframes)
        tree = _search(self._links, self._first[: len(self.keyframes)], self._nodes[start], wanted, *limits)
        self._links["cost"][hidden] = costs
        return Ways(self, _Tree(*tree))

    def _add_link(self, pair: Pair) -> None:
        index = len(self._pairs)
        if index == len(self._links):
            self._links = np.append(self._links, np.zeros(index // 2, LINK))
        self._pairs.append(pair)
        self._link_of[pair] = index
        self._edges[pair] = {}
        for keyframe in pair:
            self._pairs_at[keyframe].append(pair)
        _connect(self._links, self._first, index, self._nodes[pair[0]], self._nodes[pair[1]])

    def _update_link(self, pair: Pair) -> None:
        edges = list(self._edges[pair].values())
        if not edges:
            self._links["cost"][self._link_of[pair]] = np.inf
            return
        S, covariance = edges[0].S_source_target, edges[0].covariance
        for other in edges[1:]:
            S, covariance = fused(S, covariance, other.S_source_target, other.covariance)
            covariance[6, 6] = max(
                covariance[6, 6], min(max(edge.covariance[6, 6] for edge in edges), UNSEEN_WANDER**2)
            )
        _set(
            self._links,
            self._link_of[pair],
            S,
            covariance,
            all(edge.step is not None for edge in edges),
            all(edge.step is StepKind.BROKEN for edge in edges),
            any(edge.has_position for edge in edges),
        )

    def _compact(self) -> None:
        keyframes = list(self._nodes)
        edges = list(self.edges())
        self.__init__()  # type: ignore[misc]
        for keyframe in keyframes:
            self.add_keyframe(keyframe)
        for edge in edges:
            self.add_edge(edge)


class _Tree(NamedTuple):
    nodes: Array  # In the order in which they were reached.
    ranks: Array  # By node: its place in that order, or -1.
    arrivals: Array  # By rank: the link by which it was reached.
    S_start_nodes: Array  # By rank.


class Ways:
    """The shortest ways from one keyframe. They hold until the network changes."""

    def __init__(self, network: Network, tree: _Tree) -> None:
        self._network = network
        self._tree = tree
        self.S_start_keyframes = tree.S_start_nodes  # In the order of `keyframe(rank)`.

    def keyframe(self, rank: int) -> KeyframeId:
        return self._network.keyframes[self._tree.nodes[rank]]

    def reached(self) -> list[KeyframeId]:
        return [self._network.keyframes[node] for node in self._tree.nodes.tolist()]

    def prior(self, match: KeyframeId) -> Prior | None:
        """Where the start lies, seen from `match`. None if the search did not reach that."""
        way = self._way(match)
        if way is None:
            return None
        S_match_start = inverted(self._tree.S_start_nodes[self._tree.ranks[self._network._nodes[match]]])
        covariance, travelled, broken = _propagate(self._network._links, way, self._tree)
        return Prior(S_match_start, covariance, travelled * scale_of(S_match_start), broken)

    def loops_on(self, match: KeyframeId) -> list[EdgeId]:
        way = self._way(match)
        if way is None:
            return []
        pairs = (self._network._pairs[link] for link in way[~self._network._links["is_step"][way]].tolist())
        return [EdgeId(source, target, EdgeKind.LOOP) for source, target in pairs]

    def _way(self, match: KeyframeId) -> Array | None:
        node = self._network._nodes.get(match)
        if node is None or self._tree.ranks[node] < 0:
            return None
        return _way_back(self._network._links, self._tree, node)


@compiled
def _connect(links: Array, first: Array, index: int, source: int, target: int) -> None:
    link = links[index]
    for end, node in enumerate((source, target)):
        link["ends"][end] = node
        link["following"][end] = first[node]
        first[node] = index


@compiled
def _set(
    links: Array, index: int, S: Array, covariance: Array, is_step: bool, is_broken: bool, has_position: bool
) -> None:
    link = links[index]
    link["S"][:] = S
    link["covariance"][:] = covariance
    link["is_step"] = is_step
    link["is_broken"] = is_broken
    link["has_position"] = has_position
    # Beyond an edge of unknown scale every length is unknown, and a way over it would open the gate to anything.
    is_vague = not has_position or covariance[6, 6] > UNMEASURED / 2
    link["cost"] = np.trace(covariance[3:6, 3:6]) + LAST_RESORT * (is_broken + is_vague)


@compiled
def _search(
    links: Array, first: Array, start: int, targets: Array, at_least: int, at_most: int
) -> tuple[Array, Array, Array, Array]:
    ranks = np.full(len(first), -1)
    nodes = np.empty(min(at_most, len(first)), np.int64)
    arrivals = np.empty(len(nodes), np.int64)
    front = [(0.0, start, -1)]
    count = 0
    missing = len(targets)
    while front and count < len(nodes) and (missing or count < at_least):
        cost, node, arrival = heapq.heappop(front)
        if ranks[node] >= 0:
            continue
        ranks[node] = count
        nodes[count] = node
        arrivals[count] = arrival
        count += 1
        for target in targets:
            missing -= target == node
        index = first[node]
        while index >= 0:
            link = links[index]
            end = int(link["ends"][1] == node)
            other = link["ends"][1 - end]
            if ranks[other] < 0 and link["cost"] < np.inf:
                heapq.heappush(front, (cost + link["cost"], other, index))
            index = link["following"][end]

    S_start_nodes = np.zeros((count, 4, 4))
    S_start_nodes[:1] = np.eye(4)
    for rank in range(1, count):
        link = links[arrivals[rank]]
        forwards = link["ends"][1] == nodes[rank]
        step = link["S"].copy()
        if not forwards:
            step = inverted(step)
        before = ranks[link["ends"][int(not forwards)]]
        for i in range(4):
            for j in range(4):
                for k in range(4):
                    S_start_nodes[rank, i, j] += S_start_nodes[before, i, k] * step[k, j]
    return nodes[:count], ranks, arrivals[:count], S_start_nodes


@compiled
def _way_back(links: Array, tree: _Tree, node: int) -> Array:
    way = []
    while tree.ranks[node] > 0:
        index = tree.arrivals[tree.ranks[node]]
        way.append(index)
        node = links[index]["ends"].sum() - node
    return np.array(way, np.int64)


@compiled
def _propagate(links: Array, way: Array, tree: _Tree) -> tuple[Array, float, bool]:
    """The covariance at the start, the length of the way in the start's unit, and whether it is broken."""
    steps = 0
    typical_sigma = 0.0
    for index in way:
        if links[index]["is_step"]:
            steps += 1
            typical_sigma += (np.sqrt(np.trace(links[index]["covariance"][3:6, 3:6])) - typical_sigma) / steps

    total = np.zeros((7, 7))
    guessed_turning = np.zeros(7)
    travelled = 0.0
    reach = 0.0
    broken = False
    for index in way:
        link = links[index]
        source = tree.ranks[link["ends"][0]]
        target = tree.ranks[link["ends"][1]]
        jacobian = adjoint(tree.S_start_nodes[target])
        covariance = link["covariance"].copy()
        if link["is_step"]:
            usual = min(1.0, (2 * typical_sigma) ** 2 / np.trace(covariance[3:6, 3:6]))  # A slip does not persist.
            covariance[:6, :6] *= 1 + usual * (min(steps, CORRELATED_STEPS) - 1)
            if not link["has_position"]:
                guessed_turning += jacobian @ difference(np.eye(4), link["S"].copy()) * (1 if target < source else -1)
        total += jacobian @ covariance @ jacobian.T
        travelled += np.sqrt(((tree.S_start_nodes[target, :3, 3] - tree.S_start_nodes[source, :3, 3]) ** 2).sum())
        reach = max(reach, np.sqrt((tree.S_start_nodes[target, :3, 3] ** 2).sum()))
        broken |= link["is_broken"]
    # An error s of the log scale moves a point by exp(s) - 1 of its distance. The Jacobians leave out s² / 2 of that.
    second_order = (reach * min(total[6, 6], 1.0)) ** 2 / 2
    for axis in range(3):
        total[axis, axis] += second_order
    return total + GUESSED_LENS_SIGMA**2 * np.outer(guessed_turning, guessed_turning), travelled, broken
