"""The k-means tree (Nister and Stewenius 2006). With one level it is a flat vocabulary."""

from collections.abc import Mapping

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.indexes.rows import Rows
from loop_closure_ros.places.vocabulary.points import k_means, nearest

ROOT = 0


class Tree:
    """Nodes are numbered, and siblings are consecutive. A word is the number of a leaf."""

    def __init__(self) -> None:
        self.centres = Rows()
        self.children = Rows()  # For each node, its first child and how many it has.

    @classmethod
    def fit(cls, points: Array, branching: int, depth: int) -> "Tree":
        tree = cls()
        tree.reserve(points, 1)
        pending = [(ROOT, points, 1)]
        while pending:
            node, members, level = pending.pop()
            centres, labels = k_means(members, branching)
            if node == ROOT or len(centres) > 1:
                first = tree.branch(node, centres)
                if level < depth:
                    crowded = np.flatnonzero(np.bincount(labels) > branching)
                    pending += [(first + label, members[labels == label], level + 1) for label in crowded.tolist()]
        return tree

    @classmethod
    def from_state(cls, state: Mapping[str, Array]) -> "Tree":
        tree = cls()
        tree.centres.extend(state["centres"])
        tree.children.extend(state["children"])
        return tree

    def state(self) -> dict[str, Array]:
        return {"centres": self.centres.array, "children": self.children.array}

    @property
    def nbytes(self) -> int:
        return self.centres.array.nbytes + self.children.array.nbytes

    def reserve(self, like: Array, count: int) -> int:
        """Append nodes for points of this kind, and return the number of the first."""
        self.centres.extend(np.zeros((count, like.shape[1]), like.dtype))
        self.children.extend(np.zeros((count, 2), np.int32))
        return len(self.children) - count

    def branch(self, leaf: int, centres: Array) -> int:
        """Give a leaf children, and return the first."""
        first = self.reserve(centres, len(centres))
        self.centres.array[first : first + len(centres)] = centres
        self.children.array[leaf] = first, len(centres)
        return first

    def quantise(self, points: Array) -> Array:
        """The leaf that each point reaches by always stepping to the nearest child."""
        if not len(self.children):
            return np.zeros(len(points), np.int32)
        return _descend(points, self.centres.array, self.children.array)


@compiled
def _descend(points: Array, centres: Array, children: Array) -> Array:
    leaves = np.empty(len(points), np.int32)
    squared_distances = np.empty(len(centres), np.int64)
    for i in range(len(points)):
        node = np.int64(ROOT)
        while children[node, 1]:
            node = nearest(points, i, centres, np.int64(children[node, 0]), squared_distances[: children[node, 1]])
        leaves[i] = node
    return leaves
