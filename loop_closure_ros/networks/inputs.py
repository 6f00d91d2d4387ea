"""Grey images as a network wants them."""

import cv2
import numpy as np

from loop_closure_ros.geometry.poses import Array

MIN_TILES = 3  # Along either side.
CONTRAST = 0.18  # Standard deviation of a well-exposed image.
BLANK_CONTRAST = 0.008  # Below this there is no scene, and gain would only raise the sensor's own pattern.
MAX_GAIN = 6.0
THUMBNAIL = (32, 32)
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]


def resized_to_tiles(image: Array, tiles: float, side: int) -> Array:
    """The image as about so many squares of `side` pixels, in nearly its own shape, with values from 0 to 1.

    Small images are enlarged, so that cameras of any resolution show the network a scene at one scale.
    """
    height, width = image.shape
    rows = int(np.clip(round(np.sqrt(tiles * height / width)), MIN_TILES, tiles // MIN_TILES))
    size = round(tiles / rows) * side, rows * side
    interpolation = cv2.INTER_AREA if size[0] < width else cv2.INTER_LINEAR
    return cv2.resize(image, size, interpolation=interpolation).astype(np.float32) / 255


def contrast(grey: Array) -> float:
    """The standard deviation of a thumbnail, in which noise averages out."""
    return float(cv2.resize(grey, THUMBNAIL, interpolation=cv2.INTER_AREA).std())


def exposed(grey: Array) -> Array:
    """A dim or hazy image with ordinary contrast, and any other as it is. The networks find little in a dim one."""
    measured = contrast(grey)
    if not BLANK_CONTRAST < measured < CONTRAST:
        return grey
    gain = min(MAX_GAIN, CONTRAST / measured)
    mean = float(grey.mean())
    return ((grey - mean) * gain + 0.5 + (mean - 0.5) / gain).clip(0, 1)


def as_imagenet(grey: Array) -> Array:
    """Grey from 0 to 1 as a batch (1, 3, H, W), standardised like the photographs that most networks learned from."""
    return ((grey - IMAGENET_MEAN) / IMAGENET_DEVIATION)[None]
