"""The edges that stand in for removed keyframes.

Marginalising a stretch exactly would join all its neighbours to each other. Instead, each removed keyframe goes to the
nearest that stays, and two of those get an edge where their shares meet.
"""

from collections import deque
from collections.abc import Collection, Iterable, Mapping

from scipy.cluster.hierarchy import DisjointSet

from loop_closure_ros.consistency.network import Network
from loop_closure_ros.records.edges import Edge, EdgeKind, StepKind
from loop_closure_ros.records.keyframes import KeyframeId


def network_around(removed: Collection[KeyframeId], edges: Iterable[Edge]) -> Network:
    """The edges with a position that go with the removed keyframes."""
    network = Network()
    for edge in edges:
        if edge.has_position and (edge.source in removed or edge.target in removed):
            network.add_keyframe(edge.source)
            network.add_keyframe(edge.target)
            network.add_edge(edge)
    return network


def nearest_survivors(removed: Collection[KeyframeId], network: Network) -> dict[KeyframeId, KeyframeId]:
    """By the number of edges. A keyframe that stays is its own, and one that is joined to none has none."""
    nearest = {keyframe: keyframe for keyframe in network.keyframes if keyframe not in removed}
    waiting = deque(nearest)
    while waiting:
        keyframe = waiting.popleft()
        for edge in network.edges_at(keyframe):
            for end in (edge.source, edge.target):
                if end not in nearest:
                    nearest[end] = nearest[keyframe]
                    waiting.append(end)
    return nearest


def bridges(network: Network, nearest: Mapping[KeyframeId, KeyframeId]) -> list[Edge]:
    ends = ((nearest[edge.source], nearest[edge.target]) for edge in network.edges() if edge.source in nearest)
    edges = []
    for source, target in sorted({(min(pair), max(pair)) for pair in ends if pair[0] != pair[1]}):
        prior = network.ways(target, [source]).prior(source)
        assert prior is not None
        step = StepKind.BROKEN if prior.broken else None
        edges.append(Edge(source, target, EdgeKind.MERGED, prior.S_match_query, prior.covariance, step))
    return edges


def only_connecting(candidates: Iterable[Edge], keyframes: Iterable[KeyframeId], edges: Iterable[Edge]) -> list[Edge]:
    """The surest candidates that keep the graph in one piece. They close no cycle, and so bend nothing (Kruskal)."""
    parts = DisjointSet(keyframes)
    for edge in edges:
        if edge.has_position:
            parts.merge(edge.source, edge.target)
    by_certainty = sorted(candidates, key=lambda edge: (edge.step is StepKind.BROKEN, edge.covariance.trace()))
    return [edge for edge in by_certainty if parts.merge(edge.source, edge.target)]
