"""The bases of the back ends that compare images by their visual words."""

from collections.abc import Mapping

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.backend import Backend
from loop_closure_ros.places.indexes.inverted_file import FEATURE_BITS, MAX_FEATURES, InvertedFile
from loop_closure_ros.places.indexes.rows import Rows
from loop_closure_ros.places.training import Trainable
from loop_closure_ros.places.vocabulary.points import BYTE_SCALE, as_points, distances
from loop_closure_ros.places.vocabulary.tree import Tree
from loop_closure_ros.records.keyframes import Features, Keyframe

VOTE_BITS = 50
VOTE_DISTANCE = 0.6  # Between unit vectors: the angle at which 50 of 256 random hyperplanes separate them.


class WordBackend(Backend):
    """A description is the image's points. They are kept in `points` if the vocabulary or the voting needs them."""

    tree: Tree
    file: InvertedFile
    points: Rows

    def describe(self, keyframe: Keyframe, features: Features) -> Array:
        return as_points(features.descriptors[:MAX_FEATURES])

    def search(self, description: Array, searchable: Array) -> Array:
        words = self.tree.quantise(description)
        similarity = self.config.retrieval.similarity
        if similarity == "voting":
            reach = VOTE_BITS if description.dtype == np.uint64 else (VOTE_DISTANCE * BYTE_SCALE) ** 2
            return self.votes(description, words, reach)
        return self.file.scores(words, cosine=similarity == "cosine")

    def votes(self, query: Array, words: Array, reach: float) -> Array:
        """For each image, the share of the query's points that have one of its points in their word and in reach."""
        if not len(self.points) or not len(query):
            return np.zeros(len(self.file))
        voters, entries = self.file.occurrences(words)
        close = distances(query, voters, self.points.array, self.file.rows(entries)) <= reach
        ballots = np.unique(voters[close] * len(self.file) + (entries[close] >> FEATURE_BITS))
        return np.bincount(ballots % len(self.file), minlength=len(self.file)) / len(query)


class FixedWordBackend(Trainable, WordBackend):
    """Words from a trained tree, which indexing never changes."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.tree = Tree()
        self.file = InvertedFile()
        self.points = Rows()

    def training_rows(self, keyframe: Keyframe, features: Features) -> Array:
        return self.describe(keyframe, features)

    def restore(self, state: Mapping[str, Array]) -> None:
        super().restore(state)
        if self.model:
            self.tree = Tree.from_state(self.model)

    def add(self, description: Array) -> None:
        self.file.add(self.tree.quantise(description))
        if self.config.retrieval.similarity == "voting":
            self.points.extend(description)
