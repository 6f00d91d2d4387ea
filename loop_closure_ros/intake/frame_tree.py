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
        return self.timeline.poses[-1] if pose is None and hold and not self.moves else pose


class FrameTree:
    def __init__(self) -> None:
        self._edges: dict[str, _Edge] = {}  # By child.

    def add(self, transform: Transform) -> None:
        parent, child, stamp, pose = transform.parent, transform.child, transform.stamp, transform.T_parent_child
        edge = self._edges.get(child)
        if edge is None or edge.parent != parent:
            if child in self.ancestry(parent):
                raise InputError(f"the transform {parent} -> {child} would close a cycle in the frame tree")
            if edge is None and len(self._edges) >= MAX_FRAMES:
                raise InputError(f"the frame tree has more than {MAX_FRAMES} frames")
        elif not (transform.static or edge.static or stamp <= edge.timeline.stamps[-1] - MIN_REWIND):
            timeline = edge.timeline
            if stamp > timeline.stamps[-1]:
                edge.moves = edge.moves or not np.array_equal(pose, timeline.poses[-1])
                timeline.append(stamp, pose)
                timeline.forget_before(
                    max(stamp - HISTORY, timeline.stamps[max(0, len(timeline.stamps) - MAX_SAMPLES)])
                )
            return
        self._edges[child] = _Edge(parent, transform.static, Timeline(stamp, pose))

    def ancestry(self, frame: str) -> list[str]:
        """The frame, its parent, and so on up to the root."""
        frames = [frame]
        while frames[-1] in self._edges:
            frames.append(self._edges[frames[-1]].parent)
        return frames

    def lookup(self, target: str, source: str, stamp: int, hold: bool) -> Pose | None:
        """`T_target_source` at `stamp`, or None. With `hold`, an edge that has never moved counts as static."""
        above_target, above_source = self.ancestry(target), self.ancestry(source)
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
            if (T_parent_child := self._edges[frame].at(stamp, hold)) is None:
                return None
            pose = T_parent_child @ pose
        return pose
