"""Dropping the keyframes that add nothing to the map, so that a route driven again stops growing it.

A keyframe is covered if a loop shows that the map holds most of its points. It is redundant if its two neighbours are
covered too, so the first and the last of such a stretch stay. It is dropped only once its loop has been screened.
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
MIN_OVERLAP = 0.7  # Share of a keyframe's features that lie among the loop's inliers.
SCREENING_KEYFRAMES = 12  # For which a loop must have stood.


class Culling:
    """Follows one session. An index cannot forget, so a keyframe that may be dropped is kept out of it."""

    def __init__(self) -> None:
        self._undecided: KeyframeId | None = None
        self._covers: deque[EdgeId | None] = deque([None, None], maxlen=2)  # Of the last two keyframes.
        self._redundant: deque[EdgeId] = deque()  # The loop that covers each.

    def stored(self, keyframe: KeyframeId) -> list[KeyframeId]:
        """Take note of a new keyframe, and return it if it is needed whatever its verdict."""
        last = self._covers[-1]
        if last is None or last.target.number != keyframe.number - 1:
            return [*self._release(), keyframe]
        return []

    def judged(self, keyframe: KeyframeId, loop: Match | None) -> list[KeyframeId]:
        """Take the loop that could stand in for a keyframe, and return those keyframes that prove to be needed."""
        covered = loop and loop.constraint.inliers >= MIN_INLIERS and loop.evidence.overlap >= MIN_OVERLAP
        before = self._covers[-1]
        follows = before is not None and before.target.number == keyframe.number - 1
        self._covers.append(loop.edge.id if loop and covered else None)
        if not follows:
            return []
        if not covered:
            return [*self._release(), keyframe]
        if self._undecided is not None and before is not None:
            self._redundant.append(before)
        self._undecided = keyframe
        return []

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
        if self._covers[-1] is not None and is_affected(self._covers[-1]):
            self._covers.append(None)
            spared += self._release()
        return spared

    def _release(self) -> list[KeyframeId]:
        keyframe, self._undecided = self._undecided, None
        return [] if keyframe is None else [keyframe]


def marginalised(keyframe: KeyframeId, anchor: KeyframeId, network: Network) -> GraphChange:
    """Remove a keyframe, and hang its other neighbours on `anchor` instead, as a reduced pose graph does.

    See Johannsson, Kaess, Fallon and Leonard, 2013. The edge to the anchor goes into each new one, so its covariance is
    multiplied by their number.
    """
    by_neighbour: dict[KeyframeId, list[Edge]] = {}
    for edge in network.edges_at(keyframe):
        outward = edge if edge.source == keyframe else edge.reversed()
        by_neighbour.setdefault(outward.target, []).append(outward)
    merged = []
    if anchor in by_neighbour:
        inward = _fused(by_neighbour.pop(anchor)).reversed()
        shared = len(by_neighbour) * inward.covariance
        for neighbour, edges in by_neighbour.items():
            outward = _fused(edges)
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
