"""Retrieval by the fallback features, among those keyframes that have been given them."""

from collections.abc import Iterable, Sequence

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.maps.other_features import OtherFeatures
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.backends.pooled import Pooled, pooled
from loop_closure_ros.places.index import PlaceIndex, Search
from loop_closure_ros.records.keyframes import KeyframeId, View

MOST_READ = 256  # Keyframes that one step of catching up indexes, if they have their features already.


class FallbackIndex:
    """It has the slots of the place index, and fills them in any order. An empty slot has the similarity 0."""

    def __init__(self, places: PlaceIndex, features: OtherFeatures, config: Config) -> None:
        self.keyframes = places.keyframes
        self._places = places
        self._features = features
        self._backend = Pooled(config)
        self._filled: set[int] = set()
        self._slots: list[int] = []  # Of each description.
        self._rows: list[int] = []  # The same, in the place index.

    def view(self, keyframe: KeyframeId, number: int) -> View | None:
        """A stored view with the fallback features, or None if it is damaged."""
        view = self._places.view(keyframe, number)
        return view and self._features.unless_damaged(view)

    def fill(self, slots: Iterable[int]) -> bool:
        """Index those that are empty, and say whether there were any."""
        empty = [slot for slot in dict.fromkeys(slots) if slot not in self._filled]
        for slot in empty:
            for row, pose in zip(self._places.rows(slot), self._places.view_poses(slot), strict=True):
                view = self.view(*pose.view_id)
                if view is not None:
                    self._backend.add(pooled(view.features, view.size))
                    self._slots.append(slot)
                    self._rows.append(row)
            self._filled.add(slot)
        return bool(empty)

    def catch_up(self, searchable: Array, most_extracted: int) -> None:
        """Index more of the map, from coarse to fine: every 64th keyframe, then every 32nd, and so on."""
        is_empty = searchable.copy()
        is_empty[list(self._filled)] = False
        slots = np.flatnonzero(is_empty)
        spacing = (slots + 1) & -(slots + 1)  # The largest power of two that divides each.
        empty = slots[np.argsort(-spacing, kind="stable")[:MOST_READ]].tolist()
        lacking = [slot for slot in empty if not self._features.has(self._places.view_poses(slot)[0].view_id)]
        self.fill(slot for slot in empty if slot not in lacking[most_extracted:])

    def similarities(self, description: Array, searchable: Array) -> Array:
        """Of each keyframe to one view."""
        return self._by_slot(self._backend.search(description, searchable[self._slots]))

    def search(self, queries: Sequence[View], searchable: Array) -> Search:
        scores = [self._backend.search(pooled(each.features, each.size), searchable[self._slots]) for each in queries]
        of_views = np.zeros((len(queries), self._places.rows(len(searchable) - 1).stop))
        of_views[:, self._rows] = scores
        similarity = np.mean([self._by_slot(each) for each in scores], axis=0)
        return Search(similarity, [query.pose for query in queries], list(of_views))

    def _by_slot(self, scores: Array) -> Array:
        best = np.zeros(len(self.keyframes))
        np.maximum.at(best, self._slots, scores)
        return best
