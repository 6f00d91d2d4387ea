"""Dropping the keyframes that add nothing to the map, so that a route driven again stops growing it.

A keyframe is covered if a loop shows that the map holds most of its points. It is redundant if its two neighbours close
loops too, so the first and the last of such a stretch stay. It is dropped only once its loop has been screened.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from loop_closure_ros.consistency.network import Network
from loop_closure_ros.geometry.similarity import composed, fused
from loop_closure_ros.records.edges import Culled, Edge, EdgeId, EdgeKind, GraphChange, StepKind
from loop_closure_ros.records.keyframes import KeyframeId
from loop_closure_ros.records.loops import Match

MIN_INLIERS = 30
MIN_OVERLAP = 0.5  # Share of a keyframe's features that lie among the loop's inliers, and at least
STEP_SHARE = 0.7  # so much of the share that its own predecessor has in common with it.
MIN_SHARE = 0.05  # Of the information in the edge to the anchor, so that a mere rotation survives.
SCREENING_KEYFRAMES = 12  # For which a loop must have stood.


class Culling:
    """Follows one session. An index cannot forget, so a keyframe that may be dropped is kept out of it."""

    def __init__(self) -> None:
        self._last: EdgeId | None = None  # The loop of the keyframe that was judged last.
        self._undecided: EdgeId | None = None  # The same, if it covers that keyframe.
        self._redundant: deque[EdgeId] = deque()  # The loop that covers each.

    def stored(self, keyframe: KeyframeId) -> list[KeyframeId]:
        """Take note of a new keyframe, and return it if it is needed whatever its verdict."""
        if self._last is None or self._last.target.number != keyframe.number - 1:
            return [*self._release(), keyframe]
        return []

    def judged(self, keyframe: KeyframeId, loop: Match | None, step_overlap: float) -> list[KeyframeId]:
        """Take the loop that could stand in for a keyframe, and return those keyframes that prove to be needed."""
        follows = self._last is not None and self._last.target.number == keyframe.number - 1
        self._last = None if loop is None else loop.edge.id
        if not follows:
            return []
        if loop is None:
            return [*self._release(), keyframe]
        if self._undecided is not None:
            self._redundant.append(self._undecided)
        enough = max(MIN_OVERLAP, STEP_SHARE * step_overlap)
        covered = loop.constraint.inliers >= MIN_INLIERS and loop.evidence.overlap >= enough
        self._undecided = self._last if covered else None
        return [] if covered else [keyframe]

    def screened(self, newest: int) -> list[EdgeId]:
        """The loops of the redundant keyframes that may go, now that the session has reached this number."""
        loops = []
        while self._redundant and self._redundant[0].target.number <= newest - SCREENING_KEYFRAMES:
            loops.append(self._redundant.popleft())
        return loops

    def spare(self, is_affected: Callable[[EdgeId], bool]) -> list[KeyframeId]:
        """The keyframes that are needed after all, because their loop has gone or the session has ended."""
        spared = [loop.target for loop in self._redundant if is_affected(loop)]
        self._redundant = deque(loop for loop in self._redundant if not is_affected(loop))
        if self._last is not None and is_affected(self._last):
            self._last = None
            spared += self._release()
        return spared

    def _release(self) -> list[KeyframeId]:
        loop = self._undecided
        self._undecided = None
        return [] if loop is None else [loop.target]


def surest_anchor(loop: EdgeId, network: Network) -> KeyframeId:
    """The earlier neighbour that places the loop's query best. A loop without a position must not replace a step."""
    edges = [edge for edge in network.edges_at(loop.target) if edge.target == loop.target]
    placed = [edge for edge in edges if edge.has_position]
    if placed:
        return min(placed, key=_spread).source
    return loop.source if network.edge(loop) or not edges else edges[0].source


def _spread(edge: Edge) -> float:
    return float(edge.covariance[:3, :3].trace() + edge.covariance[6, 6]) ** 0.5


def marginalised(keyframe: KeyframeId, anchor: KeyframeId, network: Network) -> GraphChange:
    """Remove a keyframe, and hang its other neighbours on `anchor` instead, as a reduced pose graph does.

    See Johannsson, Kaess, Fallon and Leonard, 2013. The edge to the anchor goes into each new one, so they share its
    information, as in covariance intersection. A sure edge has more to lose, and gets the larger share.
    """
    by_neighbour: dict[KeyframeId, list[Edge]] = {}
    for edge in network.edges_at(keyframe):
        outward = edge if edge.source == keyframe else edge.reversed()
        by_neighbour.setdefault(outward.target, []).append(outward)
    merged = []
    if anchor in by_neighbour:
        inward = _fused(by_neighbour.pop(anchor)).reversed()
        outwards = {neighbour: _fused(edges) for neighbour, edges in by_neighbour.items()}
        total = sum(1 / _spread(outward) for outward in outwards.values())
        for neighbour, outward in outwards.items():
            shared = inward.covariance / max(MIN_SHARE, 1 / _spread(outward) / total)
            through = composed(inward.S_source_target, shared, outward.S_source_target, outward.covariance)
            broken = StepKind.BROKEN if StepKind.BROKEN in (inward.step, outward.step) else None
            edge = Edge(anchor, neighbour, EdgeKind.MERGED, *through, broken)
            merged.append(_joined_with_existing(edge, network))
    return GraphChange(edges=tuple(merged), culled=(Culled(keyframe, anchor),))


def _joined_with_existing(edge: Edge, network: Network) -> Edge:
    """The same two keyframes keep one merged edge."""
    for oriented in (edge, edge.reversed()):
        existing = network.edge(oriented.id)
        if existing is not None:
            return _fused([existing, oriented])
    return edge


def _fused(edges: Iterable[Edge]) -> Edge:
    first, *others = edges
    result = first.S_source_target, first.covariance
    for edge in others:
        result = fused(*result, edge.S_source_target, edge.covariance)
    return replace(first, S_source_target=result[0], covariance=result[1])
