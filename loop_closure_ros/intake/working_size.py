"""Scaling images to the size at which features are found, so that any camera costs about the same."""

import math

import cv2

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array

MIN_PIXELS = 320 * 240
MAX_PIXELS = 960 * 540
SLACK = 1.1  # Scaling blurs, so an image near these bounds stays as it is.
MIN_SIDE = 32
MAX_ASPECT = 16
ASPECT_TOLERANCE = 0.02


def to_working_size(image: Array) -> Array:
    height, width = image.shape
    if min(width, height) < max(MIN_SIDE, max(width, height) / MAX_ASPECT):
        raise InputError(f"an image of {width} x {height} pixels is too small or too narrow")
    if MIN_PIXELS / SLACK <= image.size <= MAX_PIXELS * SLACK:
        return image
    scale = math.sqrt(min(max(image.size, MIN_PIXELS), MAX_PIXELS) / image.size)
    size = round(width * scale), round(height * scale)
    if scale > 1:
        return cv2.resize(image, size, interpolation=cv2.INTER_CUBIC)
    return shrunk(image, size)


def shrunk(image: Array, size: tuple[int, int]) -> Array:
    """Averaging is quick only by whole factors, and interpolation is free of aliasing only by less than two."""
    while image.shape[1] >= 2 * size[0]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def fitted_camera(camera: Camera, original: Array, working: Array) -> Camera:
    """The calibration for the working image. It may have been made at another resolution."""
    _check_aspect("the calibration", camera.width, camera.height, original)
    height, width = working.shape
    return camera if (camera.width, camera.height) == (width, height) else camera.resized(width, height)


def fitted_depth(depth: Array, original: Array, working: Array) -> Array:
    """Depth for each pixel of the working image. It is never blended, which would invent surfaces at edges."""
    _check_aspect("the depth image", depth.shape[1], depth.shape[0], original)
    if depth.shape == working.shape:
        return depth
    return cv2.resize(depth, working.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _check_aspect(what: str, width: int, height: int, image: Array) -> None:
    rows, columns = image.shape
    if not math.isclose(width * rows, height * columns, rel_tol=ASPECT_TOLERANCE):
        raise InputError(f"{what} is {width} x {height} pixels, but the image has another shape, {columns} x {rows}")
