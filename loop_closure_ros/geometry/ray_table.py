"""Rays through pixels, read from a table. Inverting a lens model anew costs more than the pose that needs the rays."""

from functools import lru_cache

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array

NODES = 96  # Along the image's longer side: within a tenth of a pixel, even for a strong lens.
CAMERAS = 16


def rays(camera: Camera, pixels: Array) -> Array:
    """`camera.rays` for float32 pixels. NaN outside the image."""
    return _interpolate(*_table(camera), pixels)


@lru_cache(CAMERAS)
def _table(camera: Camera) -> tuple[Array, float]:
    step = max(camera.width, camera.height) / NODES
    x, y = np.meshgrid(*(np.arange(-0.5, length + step, step) for length in (camera.width, camera.height)))
    return camera.rays(np.column_stack([x.ravel(), y.ravel()])).reshape(*x.shape, 3), step


@compiled
def _interpolate(table: Array, step: float, pixels: Array) -> Array:
    found = np.empty((len(pixels), 3))
    for k in range(len(pixels)):
        x, y = (pixels[k, 0] + 0.5) / step, (pixels[k, 1] + 0.5) / step
        if not (0 <= x < table.shape[1] - 1 and 0 <= y < table.shape[0] - 1):
            found[k, 0] = found[k, 1] = found[k, 2] = np.nan
            continue
        column = int(x)
        row = int(y)
        squares = 0.0
        for i in range(3):
            upper = table[row, column, i] + (x - column) * (table[row, column + 1, i] - table[row, column, i])
            lower = table[row + 1, column, i] + (x - column) * (
                table[row + 1, column + 1, i] - table[row + 1, column, i]
            )
            found[k, i] = upper + (y - row) * (lower - upper)
            squares += found[k, i] ** 2
        for i in range(3):
            found[k, i] /= np.sqrt(squares)
    return found
