"""The vocabulary tree: recursive k-means, scored at the leaves (Nister and Stewenius 2006)."""

from collections.abc import Mapping

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.indexes.words import FixedWordBackend
from loop_closure_ros.places.vocabulary.tree import Tree

MOST_POINTS = 1_000_000


class VocabularyTree(FixedWordBackend):
    def settings(self) -> object:
        return self.config.vocabulary_tree

    def sample_size(self) -> int:
        return MOST_POINTS

    def fit(self, rows: Array) -> Mapping[str, Array]:
        return Tree.fit(rows, self.config.vocabulary_tree.branching, self.config.vocabulary_tree.depth).state()
