"""The place stage: extract features, search the map, propose candidates and store the keyframe."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from loop_closure_ros.errors import MapError
from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.maps.culling import Redundancy
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import frames_of_sessions, map_poses, remember_graph_parameters
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.backend import Backend
from loop_closure_ros.places.hints import Hints, distances_outside
from loop_closure_ros.places.index import PlaceIndex
from loop_closure_ros.places.proposals import Proposer
from loop_closure_ros.places.registry import make_backend
from loop_closure_ros.places.relocalisation import CANDIDATES, localise, places_to_try
from loop_closure_ros.records.keyframes import Keyframe, KeyframeId, KeyframePose, View
from loop_closure_ros.records.localisation import Localisation, Region
from loop_closure_ros.records.loops import LoopCandidates, Retraction, Verdict
from loop_closure_ros.stopwatch import Stopwatch

GROUPS_OF_OTHER_STAGES = ("keyframes", "odometry", "features", "search", "verification", "graph")


@dataclass
class Prepared:
    """A keyframe with its features."""

    keyframe: Keyframe
    view: View
    described: tuple[Backend, Array] | None = None  # Kept from searching to storing, unless the back end changes.
    similarity: Array | None = None  # To each searchable keyframe, once searched.


class PlaceStage:
    """For each keyframe: `prepare`, `propose`, `store`, then `record` the verdict.

    `prepare` may run ahead on another thread. All other calls come one at a time.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.counts: Counter[str] = Counter()
        self.cpu = Stopwatch()
        self._extractor = Extractor(config)
        backend = make_backend(config)  # Before the map, so that a bad parameter leaves no file behind.
        self.map = MapFile(config.map.path, config.map.read_only)
        try:
            self._load(backend)
        except BaseException:
            self.map.close()
            raise

    @property
    def backend(self) -> Backend:
        return self._index.backend

    def configure(self, config: Config) -> None:
        """Another back end takes over every stored keyframe. If it cannot, nothing changes."""
        if replace(config, **{group: getattr(self.config, group) for group in GROUPS_OF_OTHER_STAGES}) != self.config:
            with self.cpu("training"):
                self._index.adopt(make_backend(config))
        self._extractor.configure(config)
        self.config = self._proposer.config = self.backend.config = config

    def next_session(self, robot: str) -> int:
        return 1 + max((pose.id.session for pose in self.map.poses() if pose.id.robot == robot), default=-1)

    def prepare(self, keyframe: Keyframe) -> Prepared:
        height, width = keyframe.image.shape
        return Prepared(
            keyframe, View(keyframe.pose, (width, height), keyframe.camera, self._extractor.extract(keyframe))
        )

    def propose(self, prepared: Prepared) -> LoopCandidates:
        pose = prepared.view.pose
        searchable = self._hints.narrow(pose, self._proposer.searchable(pose))
        similarity = self._index.search(pose.id, self._description(prepared), searchable)
        prepared.similarity = np.where(searchable, similarity, 0)
        proposed = self._proposer.propose(prepared.view, similarity, searchable)
        self.counts.update(keyframes=1, candidates=len(proposed.candidates))
        # A loop into another session also ties this one to the map, so it is worth more than one within it.
        ordered = sorted(proposed.candidates, key=lambda candidate: candidate.view.pose.id.route == pose.id.route)
        return replace(proposed, candidates=tuple(ordered))

    def store(self, prepared: Prepared) -> None:
        """When this returns, the keyframe is on the disk and may be acknowledged."""
        pose = prepared.view.pose
        if self.map.read_only or pose.id in self.map:
            return
        description = self._description(prepared)
        with self.cpu("store"):
            self.map.add(prepared.keyframe, prepared.view, description)
        self.counts["stored"] += 1
        self._admit(self._redundancy.stored(pose, self.config.keyframes.keep_all))

    def record(self, verdict: Verdict) -> None:
        self._proposer.record(verdict)
        if verdict.loops:
            self._hints.forget(verdict.query.robot)
        if self.map.read_only or verdict.query not in self.map:
            return
        with self.cpu("store"):
            self.map.add_loops(verdict.loops)
            needed, redundant = self._redundancy.judged(verdict)
            self.map.remove(redundant)
        self.counts["redundant"] += len(redundant)
        self._admit(needed)

    def retract(self, retraction: Retraction) -> None:
        self._proposer.retract(retraction.constraint_id)
        if not self.map.read_only:
            with self.cpu("store"):
                self.map.retract(retraction)

    def store_poses(self, poses: Mapping[KeyframeId, Pose]) -> None:
        """Keep the pose graph's result, `T_map_body`, for relocalisation and export."""
        if not self.map.read_only:
            with self.cpu("store"):
                self.map.set_corrected(poses)

    def relocalise(self, prepared: Prepared, near: Region | None = None) -> Localisation | None:
        """Search the whole map for one keyframe, trusting no odometry. None if not found. Changes nothing."""
        query, placed = prepared.view, map_poses(self.map)
        frames = frames_of_sessions(self.map)
        searchable = places_to_try(query.pose.id, self._index.keyframes, placed, frames)
        if near is not None:
            searchable &= distances_outside(near, self._index.keyframes, placed) <= 0
        similarity = np.where(searchable, self.backend.search(self._description(prepared), searchable), 0)
        candidates = self._proposer.anywhere(query, similarity, CANDIDATES)
        found = localise(self.config, query, candidates, placed, frames)
        self.counts["relocalised" if found else "not relocalised"] += 1
        return found

    def expect(self, robot: str, region: Region) -> None:
        """Search only around `region` for this robot's next few keyframes, or until one of them closes a loop."""
        self._hints.give(robot, distances_outside(region, self._index.keyframes, map_poses(self.map)))

    def close(self) -> None:
        self.map.close()

    def _load(self, backend: Backend) -> None:
        wanted = self.config.feature_kind
        if len(self.map) and (stored := self.map.properties()["features"]) != wanted:
            raise MapError(
                f"the map {self.map.path} holds {stored} features, but the parameters ask for {wanted}; "
                "change features.type, or convert the map with `loop-closure map reindex`"
            )
        self._index = PlaceIndex(backend, self.map)
        self._redundancy = Redundancy(self.map)
        self._hints = Hints()
        self._proposer = Proposer(self.config, self.map.view)
        for pose in self.map.poses():
            self._proposer.add(pose)
        for loop in self.map.constraints():
            self._proposer.add_loop(loop)
        if not self.map.read_only:
            remember_graph_parameters(self.map, self.config)

    def _admit(self, poses: Iterable[KeyframePose]) -> None:
        """Make stored keyframes searchable."""
        for pose in poses:
            self._index.add(pose.id)
            self._proposer.add(pose)
            if self._index.wants_training:
                with self.cpu("training"):
                    self._index.train()

    def _description(self, prepared: Prepared) -> Array:
        backend = self.backend
        if prepared.described is None or prepared.described[0] is not backend:
            prepared.described = backend, backend.describe(prepared.keyframe, prepared.view.features)
        return prepared.described[1]
