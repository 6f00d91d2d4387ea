"""The back end, kept in step with the map: loaded from it, trained on it and rebuilt from it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from loop_closure_ros.errors import DamagedMapError
from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.views import sound_view
from loop_closure_ros.places.backend import Backend, Sample
from loop_closure_ros.places.registry import filtered, make_backend
from loop_closure_ros.places.view_pairs import ViewPair
from loop_closure_ros.places.wrapper import Wrapper
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose, View

MAX_TRAINING_KEYFRAMES = 2000
MOUNT_STEPS = 3  # To which a camera's axis is rounded, so that mounts which hardly differ count once.

log = logging.getLogger(__name__)


class Search(NamedTuple):
    similarity: Array  # By slot: the mean over the query's views, each with the stored view that is most like it.
    queries: Sequence[KeyframePose]
    of_views: list[Array]  # For each of those, the similarity of every stored view.


class _ByKeyframe(Wrapper):
    """Scores each keyframe by its best view, so that a temporal filter sees a sequence of keyframes."""

    def __init__(self, inner: Backend, first_rows: list[int]) -> None:
        super().__init__(inner)
        self._first_rows = first_rows
        self.of_views: Array = np.zeros(0)  # From the last search.

    def search(self, description: Array, searchable: Array) -> Array:
        if self._first_rows[-1] == len(searchable):  # One view each.
            self.of_views = self.inner.search(description, searchable)
            return self.of_views
        first_rows = np.array(self._first_rows)
        self.of_views = self.inner.search(description, searchable.repeat(np.diff(first_rows)))
        return np.maximum.reduceat(self.of_views, first_rows[:-1])


class PlaceIndex:
    """A back end that holds the map's keyframes. Each has a slot, its place in `keyframes`, and a row for each view.

    `backend` is replaced whole, and only once its successor is complete, so a failure changes nothing.
    """

    def __init__(self, backend: Backend, map_file: MapFile) -> None:
        self._map = map_file
        self._can_train = True
        self._first_rows = [0]  # By slot, and then the number of rows.
        self.mounts: dict[tuple[float, ...], Pose] = {}  # One for each direction in which stored cameras look.
        self.keyframes = [pose.id for pose in map_file.poses()]
        try:
            self.adopt(backend)
        except DamagedMapError:
            self.keyframes = [each for each in self.keyframes if map_file.unless_damaged(self._read_whole, each)]
            self.adopt(make_backend(backend.config))
        for keyframe in self.keyframes:
            self._note_views(keyframe)

    def adopt(self, backend: Backend) -> None:
        """Fill an empty back end from the stored descriptions or, if another model made those, from the keyframes."""
        with self._map.atomically():
            stored = self._map.properties()
            if stored.get("identity") == backend.identity():
                if state := self._map.model():
                    backend.restore(state)
                rows = 0
                for descriptions in self._descriptions(self.keyframes):
                    rows += len(descriptions)
                    for description in descriptions:
                        backend.add(description)
                if rows:  # The work that a back end puts off must not fall on the first keyframe.
                    backend.search(description, np.ones(rows, bool))
            else:
                if self.keyframes:
                    log.warning("re-indexing %d keyframes for %s", len(self.keyframes), backend.identity())
                backend = self._rebuilt(backend)
        self._switch_to(backend)

    def add(self, keyframe: KeyframeId) -> None:
        """Make a stored keyframe searchable."""
        (descriptions,) = self._descriptions([keyframe])
        for description in descriptions:
            self.backend.add(description)
        self.keyframes.append(keyframe)
        self._note_views(keyframe)

    @property
    def has_rigs(self) -> bool:
        return self._first_rows[-1] > len(self.keyframes)

    def rows(self, slot: int) -> range:
        """Those of a keyframe's views."""
        return range(self._first_rows[slot], self._first_rows[slot + 1])

    def view_poses(self, slot: int) -> list[KeyframePose]:
        return self._map.view_poses(self.keyframes[slot])

    def view(self, keyframe: KeyframeId, number: int) -> View | None:
        """None if it is damaged."""
        return sound_view(self._map, keyframe, number)

    def similarities(self, description: Array, searchable: Array) -> Array:
        """Of each keyframe to this view alone."""
        return _ByKeyframe(self.backend, self._first_rows).search(description, searchable)

    def search(self, queries: Sequence[KeyframePose], descriptions: Sequence[Array], searchable: Array) -> Search:
        """Each view goes through the temporal filter that follows its camera and session."""
        total = np.zeros(len(searchable))
        of_views = []
        for query, description in zip(queries, descriptions, strict=True):
            camera = query.id.robot, query.view
            if camera not in self._followers or self._followers[camera][0] != query.id.session:
                by_keyframe = _ByKeyframe(self.backend, self._first_rows)
                self._followers[camera] = query.id.session, by_keyframe, filtered(by_keyframe)
            _, by_keyframe, follower = self._followers[camera]
            total += follower.search(description, searchable)
            of_views.append(by_keyframe.of_views)
        return Search(np.where(searchable, total / len(queries), 0), queries, of_views)

    def most_alike(self, search: Search, slot: int) -> ViewPair:
        rows = self.rows(slot)
        scores = np.array([each[rows] for each in search.of_views])
        query, stored = divmod(int(scores.argmax()), scores.shape[1])
        return ViewPair(search.queries[query], self.view_poses(slot)[stored])

    @property
    def wants_training(self) -> bool:
        return self._can_train and self._wants_training(self.backend)

    def train(self) -> None:
        try:
            with self._map.atomically():
                backend = self._rebuilt(self.backend)
        except DamagedMapError as error:
            self._can_train = False
            log.warning("the back end is not trained again until the map is repaired: %s", error)
        else:
            self._switch_to(backend)

    def _switch_to(self, backend: Backend) -> None:
        self.backend = backend
        self._followers: dict[tuple[str, int], tuple[int, _ByKeyframe, Backend]] = {}

    def _note_views(self, keyframe: KeyframeId) -> None:
        poses = self._map.view_poses(keyframe)
        self._first_rows.append(self._first_rows[-1] + len(poses))
        for pose in poses:
            direction = tuple(round(MOUNT_STEPS * value) for value in pose.T_body_camera[:3, 2].tolist())
            self.mounts[direction] = pose.T_body_camera

    def _wants_training(self, backend: Backend) -> bool:
        return bool(self.keyframes) and backend.wants_training(len(self.keyframes))

    def _rebuilt(self, backend: Backend) -> Backend:
        """Describe every keyframe again. `backend` is empty, or wants training."""
        state: Mapping[str, Array] = {}
        if self._wants_training(backend):
            stride = -(-len(self.keyframes) // MAX_TRAINING_KEYFRAMES)
            state = backend.train(sample for keyframe in self.keyframes[::stride] for sample in self._samples(keyframe))
            backend = make_backend(backend.config)
            if state:
                backend.restore(state)
        for keyframe in self.keyframes:
            descriptions = [backend.describe(*sample) for sample in self._samples(keyframe)]
            for description in descriptions:
                backend.add(description)
            if not self._map.read_only:
                self._map.set_descriptions(keyframe, backend.stored_parts(descriptions))
        if not self._map.read_only:
            for keyframe in {pose.id for pose in self._map.poses()}.difference(self.keyframes, self._map.damaged):
                descriptions = [backend.describe(*sample) for sample in self._samples(keyframe)]
                self._map.set_descriptions(keyframe, backend.stored_parts(descriptions))
            config = backend.config
            self._map.set_properties(features=config.feature_kind, backend=config.backend, identity=backend.identity())
            self._map.set_model(state)
        return backend

    def _descriptions(self, keyframes: Sequence[KeyframeId]) -> Iterator[list[Array]]:
        for keyframe, descriptions in zip(keyframes, self._map.descriptions(keyframes), strict=True):
            if len(descriptions) != len(self._map.view_poses(keyframe)):
                raise DamagedMapError(f"the map {self._map.path} has lost a view of keyframe {keyframe}")
            yield descriptions

    def _read_whole(self, keyframe: KeyframeId) -> tuple[list[Sample], list[list[Array]]]:
        return self._samples(keyframe), list(self._descriptions([keyframe]))

    def _samples(self, keyframe: KeyframeId) -> list[Sample]:
        views = [pose.view_id for pose in self._map.view_poses(keyframe)]
        return [(self._map.keyframe(*view), self._map.view(*view).features) for view in views]
