"""Bag of visual words: a flat k-means vocabulary, tf-idf and an inverted file (Sivic and Zisserman 2003)."""

from collections.abc import Mapping

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.indexes.words import FixedWordBackend
from loop_closure_ros.places.vocabulary.tree import Tree

POINTS_PER_WORD = 30


class Bovw(FixedWordBackend):
    def settings(self) -> object:
        return self.config.bovw

    def sample_size(self) -> int:
        return POINTS_PER_WORD * self.config.bovw.words

    def fit(self, rows: Array) -> Mapping[str, Array]:
        return Tree.fit(rows, self.config.bovw.words, depth=1).state()
