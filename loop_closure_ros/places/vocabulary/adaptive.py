"""A k-means tree that grows with what it indexes (Yeh, Lee and Darrell 2007)."""

from math import ceil

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.indexes.inverted_file import InvertedFile
from loop_closure_ros.places.indexes.rows import Rows
from loop_closure_ros.places.vocabulary.points import distances, k_means
from loop_closure_ros.places.vocabulary.tree import ROOT, Tree

FAN_OUT = 10
NEIGHBOURHOOD = 4  # Most points that one re-clustering frees, in capacities.


class GrowingTree(Tree):
    """Keeps every point, listed under its leaf in `file`. The number of a word holds only until the next `insert`."""

    def __init__(self, capacity: int, factor: float) -> None:
        super().__init__()
        self.capacity, self.fresh_size = capacity, max(1, int(capacity * factor))
        self.file = InvertedFile()
        self.points = Rows()
        self._parents: list[int] = []  # Of each block of FAN_OUT siblings.

    def insert(self, points: Array) -> None:
        """Add the points of one image, and re-cluster wherever a leaf overflows."""
        if not len(self.children):
            self.reserve(points, 1)
        leaves = self.quantise(points)
        self.points.extend(points)
        self.file.add(leaves)
        for leaf in np.unique(leaves).tolist():
            if self.file.size(leaf) > self.capacity:
                self._recluster(leaf)

    def _recluster(self, leaf: int) -> None:
        group = self._neighbourhood(leaf)
        entries = self.file.take(group)
        points = self.points.array[self.file.rows(entries)]
        leaves = np.full(len(points), leaf) if leaf == ROOT else self._regroup(group, points)
        crowded = np.unique(leaves).tolist()
        while crowded:
            members = np.flatnonzero(leaves == (node := crowded.pop()))
            if len(members) > self.fresh_size:
                centres, labels = k_means(points[members], min(FAN_OUT, ceil(len(members) / self.fresh_size)))
                if len(centres) > 1:  # Identical points cannot be split, so their leaf overflows.
                    first = self.branch(node, centres, FAN_OUT)
                    self._parents.append(node)
                    leaves[members] = first + labels
                    crowded += range(first, first + len(centres))
        self.file.put(leaves, entries)

    def _parent(self, node: int) -> int:
        return self._parents[(node - 1) // FAN_OUT]

    def _neighbourhood(self, leaf: int) -> Array:
        """The leaf, and as many of its nearest sibling leaves as may be re-clustered with it."""
        if leaf == ROOT:
            return np.array([leaf])
        first, count = self.children.array[self._parent(leaf)]
        siblings = first + np.flatnonzero(self.children.array[first : first + count, 1] == 0)
        gaps = distances(self.centres.array, siblings, self.centres.array, np.full(len(siblings), leaf))
        siblings = siblings[np.lexsort((gaps, siblings != leaf))]
        totals = np.cumsum([self.file.size(sibling) for sibling in siblings.tolist()])
        return siblings[: max(1, np.count_nonzero(totals <= NEIGHBOURHOOD * self.capacity))]

    def _regroup(self, group: Array, points: Array) -> Array:
        """Cluster the freed points into the group's nodes and the parent's spare ones. Returns each point's node."""
        parent = self._parent(group[0])
        first, count = self.children.array[parent]
        nodes = np.concatenate([group, np.arange(first + count, first + FAN_OUT)])
        centres, labels = k_means(points, int(np.clip(ceil(len(points) / self.fresh_size), len(group), len(nodes))))
        self.centres.array[nodes[: len(centres)]] = centres
        self.children.array[parent, 1] += max(0, len(centres) - len(group))
        return nodes[labels]
