"""Deciding which keyframes add nothing to the map, so that a route driven again stops growing it.

A keyframe retraces the map if it and its predecessor each closed a strong loop, to places that the map already joins.
It is redundant if its successor retraces the map too. So the first and the last of such a stretch stay, and their loops
tie in whatever is new on either side.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.records.loops import Kind, LoopConstraint, Verdict

MIN_INLIERS = 30
MIN_INLIER_SHARE = 0.05  # Of the keyframe's features.
MAX_WAITING = 12  # Keyframes in a row without a metric loop, as when one camera turns on the spot.
MAX_HOPS = 12  # Along odometry and loops, between places that count as joined.


@dataclass
class Stretch:
    """One robot's newest keyframes."""

    newest: KeyframeId | None = None
    waiting: list[KeyframePose] = field(default_factory=list)  # On the disk, but kept out of the index for now.
    cover: LoopConstraint | None = None  # The strong loop of the keyframe that was judged last.


class Redundancy:
    """Hands back each stored keyframe once, as needed or redundant. An index cannot forget, so it has to wait."""

    def __init__(self, map_file: MapFile) -> None:
        self._map = map_file
        self._stretches: defaultdict[str, Stretch] = defaultdict(Stretch)

    def stored(self, pose: KeyframePose, keep_all: bool) -> list[KeyframePose]:
        """Take note of a new keyframe, and return those that are now known to be needed."""
        stretch = self._stretches[pose.id.robot]
        stretch.newest = pose.id
        stretch.waiting.append(pose)
        if not keep_all and stretch.cover and stretch.cover.query.id == _step(pose.id, -1):
            return []
        needed, stretch.waiting = stretch.waiting, []
        return needed

    def judged(self, verdict: Verdict) -> tuple[list[KeyframePose], list[KeyframeId]]:
        """The keyframes that a verdict shows to be needed, and those that it shows to be redundant."""
        stretch = self._stretches[verdict.query.robot]
        if verdict.query != stretch.newest:  # It came late, and the keyframe was kept.
            return [], []
        before, stretch.cover, stretch.newest = stretch.cover, self._cover(verdict), None
        if stretch.waiting and before and stretch.cover and self._joined(before.match.id, stretch.cover):
            if self._ties_in(stretch.cover):
                redundant, stretch.waiting = stretch.waiting[:-1], stretch.waiting[-1:]
                return [], [pose.id for pose in redundant]
            if len(stretch.waiting) < MAX_WAITING:
                return [], []
        needed, stretch.waiting = stretch.waiting, []
        return needed, []

    def _cover(self, verdict: Verdict) -> LoopConstraint | None:
        own = [loop for loop in verdict.loops if loop.query.id == verdict.query]
        best = max(own, key=lambda loop: loop.inliers, default=None)
        features = len(self._map.view(verdict.query).features)
        return best if best and best.inliers >= max(MIN_INLIERS, MIN_INLIER_SHARE * features) else None

    def _ties_in(self, loop: LoopConstraint) -> bool:
        """Whether the loop can stand in for the odometry that is dropped before its query, or no loop could."""
        ends = self._map.view(loop.query.id), self._map.view(loop.match.id)
        return loop.kind is Kind.METRIC or any(end.camera is None or end.pose.T_odom_body is None for end in ends)

    def _joined(self, start: KeyframeId, loop: LoopConstraint) -> bool:
        """Whether a few steps lead from `start` to the loop's match, without the help of the loop's query."""
        seen, front = {start, loop.query.id}, {start}
        for _ in range(MAX_HOPS):
            if loop.match.id in seen:
                break
            steps = (step for at in front for step in (_step(at, -1), _step(at, 1), *self._map.linked(at)))
            front = {step for step in steps if step in self._map} - seen
            seen |= front
        return loop.match.id in seen


def _step(keyframe: KeyframeId, by: int) -> KeyframeId:
    return keyframe._replace(number=keyframe.number + by)
