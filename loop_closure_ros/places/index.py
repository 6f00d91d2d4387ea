"""The back end, kept in step with the map: loaded from it, trained on it and rebuilt from it."""

import logging
from collections.abc import Mapping

import numpy as np

from loop_closure_ros.errors import DamagedMapError
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.places.backend import Backend, Sample
from loop_closure_ros.places.registry import filtered, make_backend
from loop_closure_ros.records.keyframes import KeyframeId

MAX_TRAINING_KEYFRAMES = 2000

log = logging.getLogger(__name__)


class PlaceIndex:
    """A back end that holds the map's keyframes, in the order of `keyframes`.

    `backend` is replaced whole, and only once its successor is complete, so a failure changes nothing.
    """

    def __init__(self, backend: Backend, map_file: MapFile) -> None:
        self._map = map_file
        self._can_train = True
        self.keyframes = [pose.id for pose in map_file.poses()]
        try:
            self.adopt(backend)
        except DamagedMapError:
            self.keyframes = [each for each in self.keyframes if map_file.unless_damaged(self._read_whole, each)]
            self.adopt(make_backend(backend.config))

    def adopt(self, backend: Backend) -> None:
        """Fill an empty back end from the stored descriptions or, if another model made those, from the keyframes."""
        with self._map.atomically():
            stored = self._map.properties()
            if stored.get("identity") == backend.identity():
                if state := self._map.model():
                    backend.restore(state)
                for description in self._map.descriptions(self.keyframes):
                    backend.add(description)
                if self.keyframes:  # The work that a back end puts off must not fall on the first keyframe.
                    backend.search(description, np.ones(len(self.keyframes), bool))
            else:
                if self.keyframes:
                    log.warning("re-indexing %d keyframes for %s", len(self.keyframes), backend.identity())
                backend = self._rebuilt(backend)
        self._switch_to(backend)

    def add(self, keyframe: KeyframeId) -> None:
        """Make a stored keyframe searchable."""
        self.backend.add(*self._map.descriptions([keyframe]))
        self.keyframes.append(keyframe)

    def similarities(self, description: Array, searchable: Array) -> Array:
        """Of each keyframe to this one alone."""
        return self.backend.search(description, searchable)

    def search(self, query: KeyframeId, description: Array, searchable: Array) -> Array:
        """The similarity of each keyframe, through the temporal filter that follows the query's session."""
        session, follower = self._followers.get(query.robot, (None, self.backend))
        if session != query.session:
            follower = filtered(self.backend)
            self._followers[query.robot] = query.session, follower
        return follower.search(description, searchable)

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
        self._followers: dict[str, tuple[int, Backend]] = {}

    def _wants_training(self, backend: Backend) -> bool:
        return bool(self.keyframes) and backend.wants_training(len(self.keyframes))

    def _rebuilt(self, backend: Backend) -> Backend:
        """Describe every keyframe again. `backend` is empty, or wants training."""
        state: Mapping[str, Array] = {}
        if self._wants_training(backend):
            stride = -(-len(self.keyframes) // MAX_TRAINING_KEYFRAMES)
            state = backend.train(map(self._sample, self.keyframes[::stride]))
            backend = make_backend(backend.config)
            if state:
                backend.restore(state)
        for keyframe in self.keyframes:
            description = backend.describe(*self._sample(keyframe))
            backend.add(description)
            if not self._map.read_only:
                self._map.set_description(keyframe, description)
        if not self._map.read_only:
            for keyframe in {pose.id for pose in self._map.poses()}.difference(self.keyframes, self._map.damaged):
                self._map.set_description(keyframe, backend.describe(*self._sample(keyframe)))
            config = backend.config
            self._map.set_properties(features=config.feature_kind, backend=config.backend, identity=backend.identity())
            self._map.set_model(state)
        return backend

    def _read_whole(self, keyframe: KeyframeId) -> tuple[Sample, list[Array]]:
        return self._sample(keyframe), list(self._map.descriptions([keyframe]))

    def _sample(self, keyframe: KeyframeId) -> Sample:
        return self._map.keyframe(keyframe), self._map.view(keyframe).features
