"""Guided re-matching: the inliers say where the other features should be, so that even repeated texture matches.

These matches add points to the pose. They are no evidence for the loop, since look-alikes gain as many.
"""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.features.coherence import carried, distinct, nearest_of, squared_distance
from loop_closure_ros.features.correspondences import Correspondences, epipolar_inliers
from loop_closure_ros.features.keypoints import surfaces
from loop_closure_ros.features.matching import Matches, descriptor_distances
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.records.keyframes import View

MAX_DISTANCE = 0.22
REACH = 0.25  # Of the image's side: how far from an inlier its motion still guides.
WINDOW = 0.01  # Of the image's side, and
WINDOW_GROWTH = 0.15  # of the distance to the guiding inlier.
MOST_OPTIONS = 8


def rematched(a: View, b: View, found: Correspondences) -> Matches:
    """The inliers, followed by those that they lead to."""
    inliers = found.inliers
    keypoints_a, keypoints_b = (surface.keypoints for surface in surfaces(a, b))
    pairs = _options(keypoints_a, keypoints_b, keypoints_a[inliers.a], keypoints_b[inliers.b], found.turn)
    distances = descriptor_distances(found.descriptors, b.features.descriptors, pairs)
    order = np.argsort(distances, kind="stable")
    order = order[distances[order] < MAX_DISTANCE]
    extra = Matches(pairs[order, 0], pairs[order, 1], np.zeros(len(order)), distances[order])
    both = Matches(*map(np.concatenate, zip(inliers, extra, strict=True)))
    both = both.select(distinct(keypoints_a[both.a]))
    return epipolar_inliers(a, b, both.select(distinct(keypoints_b[both.b])))


@compiled
def _options(a: Array, b: Array, guides_a: Array, guides_b: Array, turn: Array) -> Array:
    """Index pairs of the features that lie where the nearest guide predicts."""
    pairs = np.empty((MOST_OPTIONS * len(a), 2), np.int64)
    count = 0
    order = np.argsort(b[:, 0])
    across = b[:, 0][order]
    guides, apart = nearest_of(a, guides_a)
    for i, expected in enumerate(carried(a, guides, guides_a, guides_b, turn)):
        if apart[i] >= REACH**2:
            continue
        window = WINDOW + WINDOW_GROWTH * np.sqrt(apart[i])
        for k in range(np.searchsorted(across, expected[0] - window), len(b)):
            if across[k] > expected[0] + window or count == len(pairs):
                break
            pairs[count, 0], pairs[count, 1] = i, order[k]
            count += squared_distance(b[order[k]], expected) < window**2
    return pairs[:count]
