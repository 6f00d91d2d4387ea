"""Grey textures that never repeat, and the reduced copies from which distant surfaces are drawn."""

import cv2
import numpy as np

from loop_closure_ros.geometry.poses import Array

TEXELS_PER_METRE = 128
REDUCTIONS = 6  # Halvings along each axis.
HALVING_FILTER = np.array([[1], [3], [3], [1]]) / 8  # Unlike a mean of two, it leaves every detail in its place.
SHAPE_LAYERS = ((0.7, 1.5), (0.3, 4.0), (0.13, 12.0), (0.055, 30.0))  # Radius in metres, and shapes per square metre.
SUBPIXEL_BITS = 4


def collage(width: float, height: float, seed: int, contrast: float = 1.0) -> Array:
    """Random quadrilaterals, small over large, for a surface of that many metres. Contrast 0 is a bare wall."""
    random = np.random.default_rng(seed)
    size = np.ceil(np.array([width, height]) * TEXELS_PER_METRE).astype(int)
    texture = np.full(size[::-1], 128, np.uint8)
    for radius, density in SHAPE_LAYERS:
        count = int(np.ceil(density * width * height))
        orientations = random.uniform(0, 2 * np.pi, (count, 1))
        quarters = np.arange(4) + random.uniform(0, 0.7, (count, 4))
        angles = orientations + quarters * np.pi / 2
        reach = radius * TEXELS_PER_METRE * random.uniform(0.4, 1.2, (count, 1, 2))
        corners = random.uniform(0, size, (count, 1, 2)) + reach * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        greys = 128 + contrast * random.uniform(-110, 110, count)
        for polygon, grey in zip((corners * 2**SUBPIXEL_BITS).astype(np.int32), greys.tolist(), strict=True):
            cv2.fillConvexPoly(texture, polygon, (grey,), cv2.LINE_8, SUBPIXEL_BITS)
    return cv2.GaussianBlur(texture, (3, 3), 0.7)


def ripmap(texture: Array) -> Array:
    """Every halving of the width beside every halving of the height, in one image of twice the first copy's size."""
    height, width = (side + -side % 2**REDUCTIONS for side in texture.shape)
    first = cv2.resize(texture, (width, height), interpolation=cv2.INTER_LINEAR)
    return _above_its_halvings(cv2.transpose(_above_its_halvings(cv2.transpose(first))))


def _above_its_halvings(image: Array) -> Array:
    copies = [image]
    for _ in range(REDUCTIONS):
        copies.append(cv2.filter2D(copies[-1], -1, HALVING_FILTER, anchor=(0, 1), borderType=cv2.BORDER_REPLICATE)[::2])
    return np.vstack([*copies, copies[-1]])
