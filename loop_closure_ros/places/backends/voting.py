"""The default back end: each feature votes for the keyframe that holds its nearest neighbour. It needs no training."""

from functools import cache

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.features.steering import steered
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.backend import Backend
from loop_closure_ros.places.indexes.hash_tables import HashTables
from loop_closure_ros.records.keyframes import Features, Keyframe

BITS = 256
DESCRIBED = 320
STORED = 144  # 72 bytes each, with the tables.
STEERED_EVERY = 4  # Upright descriptors tell places apart best; the steered ones find a camera that has rolled.
RADIUS = 56  # Bits.
FALLOFF = 12.0  # Bits over which a vote falls to 1 / e.
NEIGHBOUR_SHARE = 0.3


class Voting(Backend):
    stored_rows = STORED

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._tables = HashTables()
        self._ends = np.zeros(1, np.int64)  # Keyframe k holds the rows from _ends[k] to _ends[k + 1].
        self._sizes: list[int] = []

    def describe(self, keyframe: Keyframe, features: Features) -> Array:
        descriptors = features.descriptors[:DESCRIBED]
        if descriptors.dtype != np.uint8:
            return _hashed(descriptors)
        description = descriptors.copy()
        description[::STEERED_EVERY] = steered(description[::STEERED_EVERY].copy())
        return description

    def add(self, description: Array) -> None:
        self._tables.extend(description[:STORED])
        self._sizes.append(min(STORED, len(description)))

    def search(self, description: Array, searchable: Array) -> Array:
        if self._sizes:
            self._ends = np.append(self._ends, self._ends[-1] + np.cumsum(self._sizes))
            self._sizes = []
        if not len(description) or not searchable.any():
            return np.zeros(len(searchable))
        queries, rows, distances = self._tables.near(description, RADIUS)
        return _votes(queries, rows, distances, self._ends, searchable, len(description))


def _hashed(descriptors: Array) -> Array:
    """Float descriptors as bits: their side of each of some fixed random hyperplanes (Charikar 2002)."""
    planes = _planes(descriptors.shape[1])
    return np.packbits(descriptors @ planes > 0, axis=1)


@cache
def _planes(length: int) -> Array:
    planes = np.random.RandomState(0).standard_normal((length, BITS)).astype(np.float32)
    return planes - planes.mean(axis=0)  # So that they also split descriptors whose entries are all positive.


@compiled
def _votes(queries: Array, rows: Array, distances: Array, ends: Array, searchable: Array, count: int) -> Array:
    nearest = np.full(count, RADIUS + 1)
    choice = np.full(count, -1)
    for hit in range(len(queries)):
        if distances[hit] < nearest[queries[hit]]:
            keyframe = np.searchsorted(ends, rows[hit], side="right") - 1
            if searchable[keyframe]:
                nearest[queries[hit]] = distances[hit]
                choice[queries[hit]] = keyframe
    votes = np.zeros(len(searchable))
    for query in range(count):
        if choice[query] >= 0:
            vote = np.exp(-nearest[query] / FALLOFF) / count
            for keyframe in range(max(0, choice[query] - 1), min(len(votes), choice[query] + 2)):
                votes[keyframe] += vote if keyframe == choice[query] else NEIGHBOUR_SHARE * vote
    return votes
