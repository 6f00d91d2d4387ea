"""Local descriptors, summed over the cells of a coarse grid. It costs next to nothing, and fits nothing."""

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.indexes.dense import DenseBackend, unit, whole_image
from loop_closure_ros.records.keyframes import Features, Keyframe

GRID = 4, 3  # Columns and rows.


class Pooled(DenseBackend):
    def describe(self, keyframe: Keyframe, features: Features) -> Array:
        return pooled(features, keyframe.image.shape[::-1])


def pooled(features: Features, size: tuple[int, ...]) -> Array:
    """A feature counts in the cells around it by bilinear weights, so that a small turn changes little."""
    positions = features.pixels / size * GRID - 0.5
    across, down = ((1 - np.abs(positions[:, axis] - np.arange(GRID[axis])[:, None])).clip(0) for axis in (0, 1))
    weights = (down[:, None] * across).astype(np.float32)
    vectors = features.descriptors
    if vectors.dtype == np.uint8:
        vectors = np.unpackbits(vectors, axis=1).astype(np.float32)
    centred = vectors - vectors.sum(axis=0) / max(1, len(features))
    return whole_image(unit(weights @ centred).ravel(), features)
