"""The adaptive vocabulary tree: no training, and words that follow the map (Yeh, Lee and Darrell 2007)."""

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.indexes.words import WordBackend
from loop_closure_ros.places.vocabulary.adaptive import GrowingTree


class AdaptiveTree(WordBackend):
    tree: GrowingTree

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.tree = GrowingTree(config.adaptive_tree.capacity, config.adaptive_tree.factor)
        self.file = self.tree.file
        self.points = self.tree.points

    def add(self, description: Array) -> None:
        self.tree.insert(description)
