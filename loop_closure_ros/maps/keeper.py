"""Keeping the map: the file, and the network of its edges, changed together."""

import logging
import shutil
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

from loop_closure_ros.consistency.network import Network
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.maps.culling import marginalised, surest_anchor
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.named_places import hand_over_places
from loop_closure_ros.maps.rows import rounded
from loop_closure_ros.records.edges import Edge, EdgeId, EdgeKind, GraphChange
from loop_closure_ros.records.keyframes import Keyframe, KeyframeId, KeyframePose, View
from loop_closure_ros.records.loops import LoopConstraint, Retraction

HISTORY = 2000  # Keyframes that localisation in a read-only map remembers.

logger = logging.getLogger(__name__)


class MapKeeper:
    """With a read-only file or a disk that is nearly full, new keyframes and edges are in the network alone.

    Every change of the network is also queued for the pose graph.
    """

    def __init__(self, map_file: MapFile, min_free_megabytes: int = 0) -> None:
        self.file = map_file
        self.fault = ""  # Why mapping has stopped, if it has.
        self._min_free_megabytes = min_free_megabytes
        self.network = Network()
        self.network.apply(map_file.graph())
        self._changes: list[GraphChange] = []
        self._unstored: deque[KeyframeId] = deque()

    @property
    def is_mapping(self) -> bool:
        return not (self.file.read_only or self.fault)

    def take_changes(self) -> list[GraphChange]:
        changes = self._changes
        self._changes = []
        return changes

    def connect(self, pose: KeyframePose, edges: Iterable[Edge], revised: Iterable[KeyframePose]) -> GraphChange:
        """Add a keyframe to the network. The edges of a step replace all that the step had."""
        self.network.add_keyframe(pose.id)
        new = {edge.id: edge for edge in edges if edge.source in self.network and edge.target in self.network}
        outdated = {EdgeId(edge.source, edge.target, EdgeKind.TRACKING): None for edge in new.values()}
        removed = tuple(edge for edge in outdated if edge not in new and self.network.edge(edge))
        keyframes = (*(each for each in revised if each.id in self.network), pose)
        change = GraphChange(keyframes, tuple(new.values()), removed)
        self._apply(change)
        self._check_room()
        if not self.is_mapping:
            self._unstored.append(pose.id)
            self._forget_the_past()
        return change

    def store(
        self,
        keyframe: Keyframe,
        views: Sequence[View],
        descriptions: Sequence[Array],
        change: GraphChange,
        deepened: Iterable[View],
    ) -> None:
        """Write a keyframe with what its step changed, in one transaction."""
        newest = {view.pose.view: view for view in views}
        with self.file.atomically():
            self.file.add(keyframe, list(map(rounded, views)), descriptions)
            for view in deepened:
                if view.pose.id in self.file:
                    self.file.set_inverse_depths(rounded(view))
            for pose in change.keyframes[:-1]:
                self.file.set_mount(pose)
                view = newest[pose.view]
                if view.features.inverse_depths is None:
                    self.file.drop_inverse_depths(pose.view_id, and_calibration=view.camera is None)
            self.file.apply(change)

    def add_loops(self, loops: Iterable[LoopConstraint], edges: Iterable[Edge]) -> None:
        change = GraphChange(edges=tuple(edges))
        if not self.file.read_only:
            with self.file.atomically():
                self.file.add_loops(loops)
                self.file.apply(change)
        if change.edges:
            self._apply(change)

    def retract(self, retraction: Retraction, loop: EdgeId) -> None:
        change = GraphChange(removed=(loop,))
        if not self.file.read_only:
            with self.file.atomically():
                self.file.retract(retraction)
                self.file.apply(change)
        self._apply(change)

    def cull(self, loops: Iterable[EdgeId]) -> None:
        """Drop the query of each loop, and keep its evidence."""
        with self.file.atomically():
            for loop in loops:
                anchor = surest_anchor(loop, self.network)
                change = marginalised(loop.target, anchor, self.network)
                hand_over_places(self.file, loop.target, anchor, self.network)
                self.file.apply(change)
                self._apply(change)

    def _check_room(self) -> None:
        if not self.is_mapping or self.file.path is None:
            return
        free = shutil.disk_usage(self.file.path.parent).free // 10**6
        if free < self._min_free_megabytes:
            self.fault = (
                f"mapping has stopped, and localisation goes on: the disk of {self.file.path} has {free} MB free, "
                f"and map.min_free_megabytes is {self._min_free_megabytes}; make room and start again"
            )
            logger.error("%s", self.fault)

    def _apply(self, change: GraphChange) -> None:
        self.network.apply(change)
        self._changes.append(change)

    def _forget_the_past(self) -> None:
        """The oldest keyframe hands what ties it to the map to its successor, unless that has a loop of its own."""
        while len(self._unstored) > HISTORY:
            oldest = self._unstored.popleft()
            successor = oldest._replace(number=oldest.number + 1)
            change = marginalised(oldest, successor, self.network)
            ties = [edge for edge in change.edges if edge.target in self.file]
            if any(edge.source in self.file for edge in self.network.edges_at(successor)):
                ties = []
            self._apply(replace(change, edges=tuple(edge.reversed() for edge in ties[:1])))
