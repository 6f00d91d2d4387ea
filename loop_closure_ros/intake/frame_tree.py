"""The tree of coordinate frames, as /tf and /tf_static describe it."""

from dataclasses import dataclass

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Pose, between
from loop_closure_ros.intake.timeline import MIN_REWIND, Timeline
from loop_closure_ros.records.inputs import NANOSECONDS, Transform

MAX_FRAMES = 10_000
HISTORY = 15 * NANOSECONDS
MAX_SAMPLES = 20_000


@dataclass
class _Edge:
    parent: str
    static: bool
    timeline: Timeline
    moves: bool = False

    def at(self, stamp: int, hold: bool) -> Pose | None:
        if self.static:
            return self.timeline.poses[-1]
        pose = self.timeline.at(stamp)
        if pose is None and hold and not self.moves:
            return self.timeline.poses[-1]
        return pose

    def is_continued_by(self, transform: Transform) -> bool:
        """Whether the transform is a further sample of this moving edge, rather than its replacement."""
        if self.static or transform.static or transform.parent != self.parent:
            return False
        return transform.stamp > self.timeline.stamps[-1] - MIN_REWIND

    def append(self, stamp: int, pose: Pose) -> None:
        """A sample that is out of order is ignored."""
        timeline = self.timeline
        if stamp <= timeline.stamps[-1]:
            return
        self.moves = self.moves or not np.array_equal(pose, timeline.poses[-1])
        timeline.append(stamp, pose)
        oldest_kept = timeline.stamps[max(0, len(timeline.stamps) - MAX_SAMPLES)]
        timeline.forget_before(max(stamp - HISTORY, oldest_kept))


class FrameTree:
    def __init__(self) -> None:
        self._edges: dict[str, _Edge] = {}  # By child.

    def add(self, transform: Transform) -> None:
        parent, child = transform.parent, transform.child
        edge = self._edges.get(child)
        if edge is not None and edge.is_continued_by(transform):
            edge.append(transform.stamp, transform.T_parent_child)
            return
        if edge is None or edge.parent != parent:
            if child in self.ancestry(parent):
                raise InputError(f"the transform {parent} -> {child} would close a cycle in the frame tree")
            if edge is None and len(self._edges) >= MAX_FRAMES:
                raise InputError(f"the frame tree has more than {MAX_FRAMES} frames")
        self._edges[child] = _Edge(parent, transform.static, Timeline(transform.stamp, transform.T_parent_child))

    def ancestry(self, frame: str) -> list[str]:
        """The frame, its parent, and so on up to the root."""
        frames = [frame]
        while frames[-1] in self._edges:
            frames.append(self._edges[frames[-1]].parent)
        return frames

    def lookup(self, target: str, source: str, stamp: int, hold: bool) -> Pose | None:
        """`T_target_source` at `stamp`, or None. With `hold`, an edge that has never moved counts as static."""
        above_target = self.ancestry(target)
        above_source = self.ancestry(source)
        if above_target[-1] != above_source[-1]:
            return None
        shared = set(above_target) & set(above_source)
        T_shared_target = self._chain([frame for frame in above_target if frame not in shared], stamp, hold)
        T_shared_source = self._chain([frame for frame in above_source if frame not in shared], stamp, hold)
        if T_shared_target is None or T_shared_source is None:
            return None
        return between(T_shared_target, T_shared_source)

    def _chain(self, frames: list[str], stamp: int, hold: bool) -> Pose | None:
        pose = np.eye(4)
        for frame in frames:
            T_parent_child = self._edges[frame].at(stamp, hold)
            if T_parent_child is None:
                return None
            pose = T_parent_child @ pose
        return pose
