"""Guided re-matching: the inliers say where the other features should be, so that even repeated texture matches.

These matches add points to the pose. They are no evidence for the loop, since look-alikes gain as many.
"""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.features.coherence import distinct, normalised_keypoints, squared
from loop_closure_ros.features.correspondences import Correspondences, epipolar_inliers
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
    keypoints_a, keypoints_b = normalised_keypoints(a), normalised_keypoints(b)
    pairs = _options(keypoints_a, keypoints_b, keypoints_a[inliers.a], keypoints_b[inliers.b], found.zoom)
    distances = descriptor_distances(found.descriptors, b.features.descriptors, pairs)
    order = np.argsort(distances, kind="stable")
    order = order[distances[order] < MAX_DISTANCE]
    extra = Matches(pairs[order, 0], pairs[order, 1], np.zeros(len(order)), distances[order])
    both = Matches(*map(np.concatenate, zip(inliers, extra, strict=True)))
    both = both.select(distinct(keypoints_a[both.a]))
    return epipolar_inliers(a, b, both.select(distinct(keypoints_b[both.b])))


@compiled
def _options(a: Array, b: Array, guides_a: Array, guides_b: Array, zoom: complex) -> Array:
    """Index pairs of the features that lie where the nearest guide predicts."""
    pairs, count = np.empty((MOST_OPTIONS * len(a), 2), np.int64), 0
    order = np.argsort(b.real)
    across = b.real[order]
    for i in range(len(a)):
        guide, least = -1, REACH**2
        for k in range(len(guides_a)):
            if squared(a[i] - guides_a[k]) < least:
                guide, least = k, squared(a[i] - guides_a[k])
        if guide < 0:
            continue
        expected, window = guides_b[guide] + zoom * (a[i] - guides_a[guide]), WINDOW + WINDOW_GROWTH * np.sqrt(least)
        for k in range(np.searchsorted(across, expected.real - window), len(b)):
            if across[k] > expected.real + window or count == len(pairs):
                break
            pairs[count, 0], pairs[count, 1] = i, order[k]
            count += squared(b[order[k]] - expected) < window**2
    return pairs[:count]
