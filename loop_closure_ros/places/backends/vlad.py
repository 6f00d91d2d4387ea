"""VLAD: the summed residuals of an image's descriptors from a small codebook (Jegou et al. 2010)."""

from collections.abc import Mapping

import numpy as np

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.indexes.dense import DenseBackend, signed_root, unit
from loop_closure_ros.places.training import Trainable, fit_projection, project
from loop_closure_ros.places.vocabulary.points import as_points
from loop_closure_ros.places.vocabulary.tree import Tree
from loop_closure_ros.records.keyframes import Features, Keyframe

DIMENSIONS = 128
MOST_POINTS = 50_000


class Vlad(Trainable, DenseBackend):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        words = config.vlad.words
        depth = config.vlad.depth
        self.branching = int((words + 0.5) ** (1 / depth))
        if self.branching < 2:
            raise ParameterError(f"vlad.depth {depth} needs vlad.words of at least {2**depth}, not {words}")

    def settings(self) -> object:
        return self.config.vlad

    def sample_size(self) -> int:
        return MOST_POINTS

    def fit(self, rows: Array) -> Mapping[str, Array]:
        projection = fit_projection(rows, DIMENSIONS)
        return projection | Tree.fit(_reduced(projection, rows), self.branching, self.config.vlad.depth).state()

    def describe(self, keyframe: Keyframe, features: Features) -> Array:
        if not self.model:
            return np.empty(0, np.float16)
        sums = residuals(Tree.from_state(self.model), _reduced(self.model, features.descriptors))
        return normalised(sums, self.config.vlad.normalisation).astype(np.float16)


def _reduced(projection: Mapping[str, Array], descriptors: Array) -> Array:
    return as_points(unit(project(projection, descriptors)))


def residuals(codebook: Tree, points: Array) -> Array:
    """One row for each leaf: the sum of its points' offsets from its centre."""
    leaves = np.flatnonzero(codebook.children.array[:, 1] == 0)
    words = codebook.quantise(points)
    assignments = (leaves[:, None] == words).astype(np.float32)
    offsets = points.astype(np.float32) - codebook.centres.array[words]
    return assignments @ offsets


def normalised(sums: Array, method: str) -> Array:
    if method == "intra":  # Arandjelovic and Zisserman 2013.
        sums = unit(sums)
    elif method == "sqrt":
        sums = signed_root(sums)
    return unit(sums.ravel())
