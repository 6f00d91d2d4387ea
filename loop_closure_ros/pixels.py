"""From encoded or decoded images to the grey and depth arrays that the stages use."""

import io
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".pgm", ".ppm", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".wmv")
MAX_IMAGE_SIDE = 16384
MAX_IMAGE_PIXELS = 64_000_000  # 8K video has 33 million.
MAX_MESSAGE_BYTES = 256 << 20
MILLIMETRES = 1000.0
MIN_DEPTH, MAX_DEPTH = 1e-4, 1e5  # Metres. Drivers mark "no reading" with values such as the largest float.
MIN_USED_LEVELS = 64  # Of 256. An image with fewer is flat.
USED_LEVEL_SHARE = 0.001  # Of the pixels, from which a level counts as used.
MAX_LEVELS_PER_COUNT = 2.0  # Bounds the gain, so that the noise of a blank view is not raised to a scene.
GREY = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH
UNCHANGED = cv2.IMREAD_UNCHANGED


def check_size(width: int, height: int) -> None:
    if min(width, height) < 1:
        raise InputError(f"the image is empty: {width} x {height} pixels")
    if max(width, height) > MAX_IMAGE_SIDE or width * height > MAX_IMAGE_PIXELS:
        raise InputError(
            f"the image has {width} x {height} pixels; the limit is {MAX_IMAGE_SIDE} a side "
            f"and {MAX_IMAGE_PIXELS} in all"
        )


def check_bytes(count: int) -> None:
    if count > MAX_MESSAGE_BYTES:
        raise InputError(f"the image takes {count} bytes; the limit is {MAX_MESSAGE_BYTES}")


def decode(encoded: Any, flags: int) -> Array:
    """Decode a JPEG, PNG or the like. Its header is checked first, since a small file can claim a huge image."""
    check_bytes(len(encoded))
    try:
        with Image.open(io.BytesIO(encoded)) as header:
            check_size(*header.size)
        image = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
    except Image.DecompressionBombError as error:
        raise InputError(f"the image is over the limit of {MAX_IMAGE_PIXELS} pixels") from error
    except (OSError, ValueError, cv2.error):
        image = None
    if image is None:
        raise InputError("the image is damaged, or not in a format such as JPEG or PNG")
    return image


def eight_bit(grey: Array) -> Array:
    """Cameras put 10, 12 or 14 bits into 16 without saying so: keep the top eight of those in use.

    Where those would leave the scene flat, as a thermal camera's narrow band of values does, it is equalised.
    """
    if grey.dtype == np.uint8:
        return grey
    if grey.dtype != np.uint16:
        raise InputError(f"the image holds {grey.dtype} values; a camera image has 8 or 16 unsigned bits")
    bits = int(grey.max()).bit_length()
    shift = max(0, bits + bits % 2 - 8)
    top_bits = (grey >> shift).astype(np.uint8)
    sample = top_bits[::4, ::4].ravel()
    used_levels = np.count_nonzero(np.bincount(sample) > USED_LEVEL_SHARE * len(sample))
    if shift and used_levels < MIN_USED_LEVELS:
        return _equalised(grey)
    return top_bits


def _equalised(counts: Array) -> Array:
    """Plateau equalisation (Vickers 1996). Neither the gap up to a hot object nor an even sky uses up the levels."""
    histogram = np.bincount(counts.ravel())
    plateau = counts.size / np.count_nonzero(histogram)
    clipped = np.minimum(histogram, plateau)
    steps = np.minimum(255 * clipped / clipped.sum(), MAX_LEVELS_PER_COUNT)
    levels = np.cumsum(steps) - steps / 2
    levels += (255 - steps.sum()) / 2
    return np.rint(levels).astype(np.uint8)[counts]


def metres(depth: Array, units_per_metre: float) -> Array:
    """Depth from 16-bit units or from floating-point metres, with 0 where it is unknown."""
    if depth.ndim != 2 or (depth.dtype != np.uint16 and depth.dtype.kind != "f"):
        channels = 1 if depth.ndim == 2 else depth.shape[2]
        raise InputError(
            f"depth must be one channel of 16-bit or floating-point values, not {channels} of {depth.dtype}"
        )
    if depth.dtype == np.uint16:
        result = np.divide(depth, np.float32(units_per_metre), dtype=np.float32)
        result[depth == np.iinfo(np.uint16).max] = 0  # The largest value marks saturation.
        return result
    with np.errstate(over="ignore", invalid="ignore"):
        result = np.fmax(depth, 0, dtype=np.float32, order="C")
    cv2.threshold(result, MIN_DEPTH, 0, cv2.THRESH_TOZERO, result)
    return cv2.threshold(result, MAX_DEPTH, 0, cv2.THRESH_TOZERO_INV, result)[1]


def read_image(path: Path, flags: int) -> Array:
    """As `cv2.imread`, but within the limits, and with an InputError for a file that is no image."""
    return decode(_read(path), flags)


def read_grey(path: Path) -> Array:
    return eight_bit(read_image(path, GREY))


def read_depth(path: Path, units_per_metre: float) -> Array:
    return metres(read_image(path, UNCHANGED), units_per_metre)


def _read(path: Path) -> bytes:
    try:
        check_bytes(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from error
