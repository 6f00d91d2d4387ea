"""Measuring how much of the view has moved, whatever noise and light do."""

import math

import cv2
import numpy as np

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.geometry.sphere import extent, is_wide

PIXELS = 96 * 72
CELL = 8  # One landmark a cell, so that a busy corner of the view counts no more than its area.
NEIGHBOURHOOD = (15, 15)
CONTRAST_FLOOR = 1.0  # Grey levels. Less than this is not amplified.
GAIN = 48  # Grey levels for one local standard deviation.
MIN_STRENGTH = 0.6  # Grey levels a pixel, along a landmark's weakest direction.
MIN_RELATIVE_STRENGTH = 0.15  # Of the view's strong landmarks. What is weaker may be noise.
MIN_LANDMARKS = 6
MAX_RESIDUAL = 0.4 * GAIN
TRACKING_WINDOW = (9, 9)
ORDINARY_SIDE = 1.2  # Radians. Through a wide lens, a shift is a share of this, so that it takes as much motion.


class Thumbnail:
    def __init__(self, image: Array, camera: Camera | None = None) -> None:
        factor = max(1, round(math.sqrt(image.size / PIXELS)))
        rows, columns = image.shape[0] // factor, image.shape[1] // factor
        small = cv2.resize(image[: rows * factor, : columns * factor], (columns, rows), interpolation=cv2.INTER_AREA)
        smooth = cv2.GaussianBlur(small.astype(np.float32), (0, 0), 1.0)
        detail = smooth - cv2.blur(smooth, NEIGHBOURHOOD)
        detail -= detail.mean(axis=1, keepdims=True)  # A rolling shutter turns flicker into bands.
        contrast = np.sqrt(cv2.blur(detail * detail, NEIGHBOURHOOD) + CONTRAST_FLOOR**2)
        self._texture = np.clip(128 + GAIN * detail / contrast, 0, 255).astype(np.uint8)
        self._landmarks = _landmarks(detail)
        self._side = math.sqrt(self._texture.size)
        if camera is not None and is_wide(camera):
            self._side *= ORDINARY_SIDE / extent(camera).side

    @property
    def blank(self) -> bool:
        return len(self._landmarks) < MIN_LANDMARKS

    def share_moved(self, later: "Thumbnail", min_shift: float) -> float:
        """The share of the landmarks that are gone in `later`, or have shifted by so much of the image's size."""
        if self.blank or self._texture.shape != later._texture.shape:
            return 1.0
        tracked, found, residual = cv2.calcOpticalFlowPyrLK(
            self._texture, later._texture, self._landmarks, self._landmarks.copy(), winSize=TRACKING_WINDOW, maxLevel=1
        )
        near = np.linalg.norm(tracked - self._landmarks, axis=1) < min_shift * self._side
        return 1 - float(np.mean(near & (found[:, 0] == 1) & (residual[:, 0] < MAX_RESIDUAL)))


def _landmarks(detail: Array) -> Array:
    """The strongest corner (x, y) of each cell that has one."""
    strength = np.sqrt(np.abs(cv2.cornerMinEigenVal(detail, 5))) / 2
    rows, columns = detail.shape[0] // CELL, detail.shape[1] // CELL
    grid = strength[: rows * CELL, : columns * CELL].reshape(rows, CELL, columns, CELL).swapaxes(1, 2)
    cells = grid.reshape(rows * columns, CELL * CELL)
    best = cells.max(axis=1)
    chosen = np.flatnonzero(best > max(MIN_STRENGTH, MIN_RELATIVE_STRENGTH * np.quantile(best, 0.9)))
    row, column = np.divmod(chosen, columns)
    y, x = np.divmod(cells[chosen].argmax(axis=1), CELL)
    return np.column_stack([column * CELL + x, row * CELL + y]).astype(np.float32)
