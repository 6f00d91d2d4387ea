"""Retrieval by the fallback features, among those keyframes that have been given them."""

from collections.abc import Sequence

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.backends.pooled import Pooled, pooled
from loop_closure_ros.places.index import PlaceIndex, Search
from loop_closure_ros.records.keyframes import View


class FallbackIndex:
    """It has the slots of the place index, and fills them in any order."""

    def __init__(self, places: PlaceIndex, config: Config) -> None:
        self._places = places
        self._backend = Pooled(config)
        self._described: set[int] = set()
        self._slots: list[int] = []  # Of each description.
        self._rows: list[int] = []  # The same, in the place index.

    def __contains__(self, slot: int) -> bool:
        return slot in self._described

    def add(self, slot: int, views: Sequence[View | None]) -> None:
        """With each view of the keyframe, or None for a damaged one."""
        self._described.add(slot)
        for row, view in zip(self._places.rows(slot), views, strict=True):
            if view is not None and len(view.features):
                self._backend.add(pooled(view.features, view.size))
                self._slots.append(slot)
                self._rows.append(row)

    def missing(self, searchable: Array, most: int) -> list[int]:
        """Slots that are not described yet, in an order in which any first few are spread over the map."""
        lacking = searchable.copy()
        lacking[list(self._described)] = False
        slots = np.flatnonzero(lacking)
        return slots[np.argsort(-((slots + 1) & -(slots + 1)), kind="stable")[:most]].tolist()

    def search(self, queries: Sequence[View], searchable: Array) -> Search:
        """A keyframe that is not described has the similarity 0."""
        similarity = np.zeros(len(searchable))
        of_views = []
        for query in queries:
            scores = self._backend.search(pooled(query.features, query.size), searchable[self._slots])
            best = np.zeros(len(searchable))
            np.maximum.at(best, self._slots, scores)
            similarity += best / len(queries)
            of_views.append(np.zeros(self._places.rows(len(searchable) - 1).stop))
            of_views[-1][self._rows] = scores
        return Search(similarity, [query.pose for query in queries], of_views)
