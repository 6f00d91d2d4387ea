"""Features that stay put in the image while the scene moves: a bonnet, an overlay, a projector's dots.

They match anywhere, and would hold tracking back.
"""

from collections import deque

import cv2
import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.features.matching import descriptor_distances
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.records.keyframes import Features

THUMBNAIL = (32, 24)
CHANGED_LEVELS = 0.3  # Of the thumbnail's standard deviation.
CHANGED_SHARE = 0.25
BLOCK = 8  # Pixels of the thumbnail that shift alike.
SAME_SCENE_FLOW = 0.3  # Small shifts explain about half of the change in one scene, and a tenth between two.
REMEMBERED_VIEWS, COMPARED_VIEWS = 16, 4
MAX_DISTANCE = 0.28  # Between descriptors. Loose, since a projector's dots lie on another background each time.
MAX_SHAKE = 0.016  # Of the image's side.
BUCKETS = 64
GRID = 24
MEMORY = 0.95  # Share of the counts that is kept from one view to the next.
MIN_FIXED = 20.0  # Features counted around a cell, and
FIXED_SHARE = 0.5  # their share of all there, for the cell to be given up.


class FixedFeatures:
    """Compares each image with earlier ones of a different scene, so that a robot at rest keeps its features.

    Not every corner is found in every image, and a bonnet shakes. So areas that keep yielding such features go whole.
    """

    def __init__(self, least_apart: int = 0) -> None:
        """Keyframes whose numbers are less far apart are not compared."""
        self._least_apart = least_apart
        self._views: deque[tuple[int, Array, Features]] = deque(maxlen=REMEMBERED_VIEWS)
        self._counts = np.zeros((GRID, GRID, 2))  # Of the features that moved, and of those that at most shook.

    def removed(self, image: Array, features: Features, number: int = 0) -> Features:
        height, width = image.shape
        sampled = cv2.resize(image, (4 * THUMBNAIL[0], 4 * THUMBNAIL[1]))  # Averaging is quick only by whole factors.
        thumbnail = cv2.resize(sampled, THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)
        mean, spread = cv2.meanStdDev(thumbnail)
        thumbnail = (thumbnail - mean.item()) / (spread.item() + 1)
        differing = [(other, seen) for other, old, seen in self._views if _differ(old, thumbnail)]
        others = [seen for other, seen in differing if abs(number - other) >= self._least_apart]
        fixed = np.zeros(len(features), bool)
        for seen in others[:COMPARED_VIEWS]:  # The scene has moved most since the older ones.
            pairs = _near(features.pixels, MAX_SHAKE * image.size**0.5, seen.pixels)
            alike = descriptor_distances(features.descriptors, seen.descriptors, pairs) < MAX_DISTANCE
            fixed[pairs[alike, 0]] = True
        cells = (features.pixels * (GRID / width, GRID / height)).astype(int).clip(0, GRID - 1) @ (1, GRID)
        if len(differing) == len(self._views):
            self._views.append((number, thumbnail, features))
            counts = np.bincount(2 * cells + fixed, minlength=self._counts.size)
            self._counts = MEMORY * self._counts + counts.reshape(self._counts.shape)
        return features.select(~fixed & ~self._fixed_cells()[cells])

    def _fixed_cells(self) -> Array:
        moved, still = cv2.boxFilter(self._counts, -1, (3, 3), normalize=False).reshape(-1, 2).T
        area = (still >= MIN_FIXED) & (still >= FIXED_SHARE * (moved + still))
        return cv2.dilate(area.reshape(GRID, GRID).view(np.uint8), np.ones((3, 3))).ravel() > 0


def _differ(a: Array, b: Array) -> bool:
    """Whether two thumbnails show different scenes, and not one that a creeping robot has shifted a little."""
    changed = np.count_nonzero(cv2.absdiff(a, b) > CHANGED_LEVELS)
    return bool(changed > CHANGED_SHARE * a.size and _explained_by_flow(a, b) < SAME_SCENE_FLOW)


@compiled
def _explained_by_flow(a: Array, b: Array) -> float:
    """The share of the squared difference that small shifts explain, block by block (Lucas-Kanade)."""
    explained = total = 0.0
    for top in range(1, a.shape[0] - 1, BLOCK):
        for left in range(1, a.shape[1] - 1, BLOCK):
            xx = xy = yy = xt = yt = 0.0
            for y in range(top, min(top + BLOCK, a.shape[0] - 1)):
                for x in range(left, min(left + BLOCK, a.shape[1] - 1)):
                    dx = a[y, x + 1] - a[y, x - 1] + b[y, x + 1] - b[y, x - 1]
                    dy = a[y + 1, x] - a[y - 1, x] + b[y + 1, x] - b[y - 1, x]
                    dt = a[y, x] - b[y, x]
                    xx += dx * dx
                    xy += dx * dy
                    yy += dy * dy
                    xt += dx * dt
                    yt += dy * dt
                    total += dt * dt
            explained += (yy * xt * xt - 2 * xy * xt * yt + xx * yt * yt) / (xx * yy - xy * xy + 1e-6)
    return explained / total


@compiled
def _near(pixels: Array, reach: float, others: Array) -> Array:
    """Index pairs of the pixels within `reach` of one of `others`."""
    first = np.full((BUCKETS, BUCKETS), -1, np.int32)
    following = np.empty(len(others), np.int32)
    for j in range(len(others)):
        row = int(others[j, 1] / (2 * reach)) % BUCKETS
        column = int(others[j, 0] / (2 * reach)) % BUCKETS
        following[j] = first[row, column]
        first[row, column] = j
    pairs = np.empty((8 * len(pixels), 2), np.int64)
    count = 0
    for i in range(len(pixels)):
        top = int(pixels[i, 1] / (2 * reach) - 0.5)
        left = int(pixels[i, 0] / (2 * reach) - 0.5)
        for corner in range(4):
            j = first[(top + corner // 2) % BUCKETS, (left + corner % 2) % BUCKETS]
            while j >= 0 and count < len(pairs):
                pairs[count, 0], pairs[count, 1] = i, j
                count += max(abs(others[j, 0] - pixels[i, 0]), abs(others[j, 1] - pixels[i, 1])) <= reach
                j = following[j]
    return pairs[:count]
