"""Features that stay put in the image while the scene moves: a bonnet, a lens rim, an overlay. They match anywhere."""

from collections import deque

import cv2
import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.features.matching import unlikeness
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.records.keyframes import Features

THUMBNAIL = (32, 24)
CHANGED_LEVELS = 0.3  # Of the thumbnail's standard deviation.
CHANGED_SHARE = 0.25
REMEMBERED_VIEWS = 6
MAX_UNLIKENESS = 0.2
MAX_SHIFT_SIGMAS = 1.5


class FixedFeatures:
    """Compares each image with earlier ones of a different scene, so that a robot at rest keeps its features."""

    def __init__(self) -> None:
        self._views: deque[tuple[Array, Features]] = deque(maxlen=REMEMBERED_VIEWS)

    def removed(self, image: Array, features: Features) -> Features:
        stride = max(1, image.shape[0] // 100)
        thumbnail = cv2.resize(image[::stride, ::stride], THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)
        thumbnail = (thumbnail - thumbnail.mean()) / (thumbnail.std() + 1)
        others = [seen for old, seen in self._views if np.mean(abs(old - thumbnail) > CHANGED_LEVELS) > CHANGED_SHARE]
        if len(others) == len(self._views):
            self._views.append((thumbnail, features.select(np.argsort(features.pixels[:, 0]))))
        moving = np.ones(len(features), bool)
        for seen in others[:1] + others[2:3]:  # The scene has moved most since the older ones.
            pairs = _in_place(features.pixels, MAX_SHIFT_SIGMAS * features.sigmas, seen.pixels)
            moving[pairs[unlikeness(features.descriptors, seen.descriptors, pairs) < MAX_UNLIKENESS, 0]] = False
        return features.select(moving)


@compiled
def _in_place(pixels: Array, reach: Array, others: Array) -> Array:
    """Index pairs of the pixels that lie within `reach` of one of `others`, which are sorted by x."""
    pairs, count = np.empty((4 * len(pixels), 2), np.int64), 0
    starts = np.searchsorted(others[:, 0], pixels[:, 0] - reach)
    for i in range(len(pixels)):
        for j in range(starts[i], len(others)):
            if others[j, 0] > pixels[i, 0] + reach[i] or count == len(pairs):
                break
            pairs[count, 0], pairs[count, 1] = i, j
            count += abs(others[j, 1] - pixels[i, 1]) <= reach[i]
    return pairs[:count]
