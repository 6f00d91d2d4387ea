"""A k-means tree that grows with what it indexes (Yeh, Lee and Darrell 2007)."""

from collections import defaultdict
from math import ceil

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.indexes.inverted_file import InvertedFile
from loop_closure_ros.places.indexes.rows import Rows
from loop_closure_ros.places.vocabulary.points import k_means
from loop_closure_ros.places.vocabulary.tree import ROOT, Tree

FAN_OUT = 10
NEIGHBOURHOOD = 10  # Most points that are re-clustered along with a leaf, in capacities.


class GrowingTree(Tree):
    """Keeps every point, listed under its leaf in `file`. The number of a word holds only until the next `insert`.

    A leaf's neighbourhood is always a whole subtree. New centres then capture no point that is stored elsewhere, so
    every point stays in the leaf where a query looks for it.
    """

    def __init__(self, capacity: int, factor: float) -> None:
        super().__init__()
        self.capacity = capacity
        self.fresh_size = max(1, int(capacity * factor))
        self.file = InvertedFile()
        self.points = Rows()
        self._parents: dict[int, int] = {}
        self._spare: defaultdict[int, list[int]] = defaultdict(list)  # Runs of freed nodes, by their length.

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.points.array.nbytes

    def insert(self, points: Array) -> None:
        """Add the points of one image, and re-cluster wherever a leaf overflows."""
        if not len(self.children):
            self.reserve(points, 1)
        leaves = self.quantise(points)
        self.points.extend(points)
        self.file.add(leaves)
        for leaf in np.unique(leaves).tolist():
            if self.file.size(leaf) > self.capacity:
                self._recluster(*self._neighbourhood(leaf))

    def reserve(self, like: Array, count: int) -> int:
        return self._spare[count].pop() if self._spare[count] else super().reserve(like, count)

    def _neighbourhood(self, leaf: int) -> tuple[int, list[int]]:
        """The top of the largest subtree around a leaf that is small enough to re-cluster, and all its nodes."""
        top = leaf
        nodes = [leaf]
        size = self.file.size(leaf)
        while top != ROOT:
            more = [self._parents[top]]
            for node in more:
                first, count = self.children.array[node].tolist()
                more += (child for child in range(first, first + count) if child != top)
                size += self.file.size(node)
                if size > NEIGHBOURHOOD * self.capacity:
                    return top, nodes
            top = more[0]
            nodes += more
        return top, nodes

    def _recluster(self, top: int, nodes: list[int]) -> None:
        entries = self.file.take(np.array(nodes))
        for first, count in self.children.array[nodes].tolist():
            if count:
                self._spare[count].append(first)
        self.children.array[nodes] = 0
        points = self.points.array[self.file.rows(entries)]
        leaves = np.full(len(entries), top)
        crowded = [top]
        while crowded:
            node = crowded.pop()
            members = np.flatnonzero(leaves == node)
            centres, labels = k_means(points[members], min(FAN_OUT, ceil(len(members) / self.fresh_size)))
            if len(centres) > 1:  # Identical points cannot be split, so their leaf overflows.
                first = self.branch(node, centres)
                self._parents |= dict.fromkeys(range(first, first + len(centres)), node)
                leaves[members] = first + labels
                crowded += (first + np.flatnonzero(np.bincount(labels) > self.fresh_size)).tolist()
        self.file.put(leaves, entries)
