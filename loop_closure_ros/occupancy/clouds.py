"""A view's dense points, from its depth image or by block matching of its stereo pair."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from loop_closure_ros.features.depth import DEPTH_SIGMA, STEREO_SIGMA_PIXELS
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.lenses import unit
from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.records.keyframes import Keyframe

SAMPLES = 320  # Along the image's longer side, at most.
RECTIFIED_SIDE = 640
MAX_HALF_ANGLE = np.radians(55)  # Of the rectified view, which is a pinhole's whatever the lens.
DISPARITIES = 96
SUBPIXELS = 16  # OpenCV's disparities are fixed-point numbers.
BLOCK = 11
UNIQUENESS_PERCENT = 15
SPECKLE_PIXELS = 200  # A smaller patch of like disparities is a mismatch.
CAMERAS = 16


class Cloud(NamedTuple):
    rays: Array  # (N, 3) unit vectors in the optical frame, also of the pixels without a range.
    ranges: Array  # (N,) in metres, NaN where unknown.
    spacing: float  # Radians between neighbouring rays.
    sigma: float  # Of 1 / range.
    is_stereo: bool


def cloud_of(keyframe: Keyframe) -> Cloud | None:
    """None for a single or uncalibrated camera."""
    if keyframe.camera is None:
        return None
    if keyframe.depth is not None:
        return _sampled(keyframe.camera, keyframe.depth, DEPTH_SIGMA, is_stereo=False)
    if keyframe.right is None or keyframe.right_camera is None or keyframe.T_camera_right is None:
        return None
    pair = _rectification(keyframe.camera, keyframe.right_camera, tuple(keyframe.T_camera_right.ravel()))
    if pair is None:
        return None
    depth_times_disparity = pair.camera.fx * pair.baseline
    depth = depth_times_disparity / _disparities(keyframe.image, keyframe.right, pair)
    cloud = _sampled(pair.camera, depth, STEREO_SIGMA_PIXELS / depth_times_disparity, is_stereo=True)
    return cloud._replace(rays=cloud.rays @ pair.R_camera_rectified.T.astype(np.float32))


def _sampled(camera: Camera, depth: Array, sigma: float, is_stereo: bool) -> Cloud:
    stride, rays, depth_per_range = _ray_grid(camera)
    ranges = depth[::stride, ::stride].ravel() / depth_per_range
    ranges[~(ranges > 0)] = np.nan
    return Cloud(rays, ranges, stride / camera.focal, sigma, is_stereo)


@lru_cache(CAMERAS)
def _ray_grid(camera: Camera) -> tuple[int, Array, Array]:
    stride = -(-max(camera.width, camera.height) // SAMPLES)
    rays = _rays(camera, stride)
    return stride, rays.astype(np.float32), camera.depth_per_range(rays).astype(np.float32)


def _rays(camera: Camera, stride: int) -> Array:
    rows, columns = np.mgrid[: camera.height : stride, : camera.width : stride]
    return camera.rays(np.column_stack([columns.ravel(), rows.ravel()]))


class _Rectification(NamedTuple):
    """Two equal pinhole cameras whose x axis is the baseline (Fusiello, Trucco and Verri, 2000)."""

    camera: Camera
    baseline: float
    R_camera_rectified: Array
    left_pixels: Array  # (2, H, W): where each rectified pixel lies in the image as it was taken.
    right_pixels: Array
    is_inside: Array  # (H, W): whether a whole block around it lies in the left image.


@lru_cache(CAMERAS)
def _rectification(left: Camera, right: Camera, T_left_right_entries: tuple[float, ...]) -> _Rectification | None:
    """None for cameras that are not side by side."""
    T_left_right: Pose = np.reshape(T_left_right_entries, (4, 4))
    baseline = T_left_right[:3, 3]
    down = np.cross((0, 0, 1), baseline)
    if not down.any():
        return None
    R_left_rectified = unit(np.array([baseline, down, np.cross(baseline, down)])).T

    shrink = min(1, RECTIFIED_SIDE / max(left.width, left.height))
    width, height = round(shrink * left.width), round(shrink * left.height)
    focal = max(shrink * left.focal, width / 2 / np.tan(MAX_HALF_ANGLE))
    # The matcher gives nothing in the first DISPARITIES columns, so the image begins that much further left.
    camera = Camera(width + DISPARITIES, height, focal, focal, DISPARITIES + (width - 1) / 2, (height - 1) / 2)

    rays = _rays(camera, 1) @ R_left_rectified.T
    left_pixels, right_pixels = (
        np.nan_to_num(pixels.T, nan=-1).reshape(2, camera.height, camera.width).astype(np.float32, order="C")
        for pixels in (left.project(rays), right.project(rays @ T_left_right[:3, :3]))
    )
    x, y = left_pixels
    is_inside = (x >= 0) & (x <= left.width - 1) & (y >= 0) & (y <= left.height - 1)
    is_inside = cv2.erode(is_inside.astype(np.uint8), np.ones((BLOCK, BLOCK), np.uint8)) > 0
    return _Rectification(
        camera, float(np.linalg.norm(baseline)), R_left_rectified, left_pixels, right_pixels, is_inside
    )


def _disparities(left: Array, right: Array, pair: _Rectification) -> Array:
    """In pixels, NaN where there is no sure match. Unlike semi-global matching, this invents none on a blank wall."""
    matcher = cv2.StereoBM.create(DISPARITIES, BLOCK)
    matcher.setUniquenessRatio(UNIQUENESS_PERCENT)
    matcher.setDisp12MaxDiff(1)
    matcher.setSpeckleWindowSize(SPECKLE_PIXELS)
    matcher.setSpeckleRange(SUBPIXELS)
    rectified_left = cv2.remap(left, pair.left_pixels[0], pair.left_pixels[1], cv2.INTER_LINEAR)
    rectified_right = cv2.remap(right, pair.right_pixels[0], pair.right_pixels[1], cv2.INTER_LINEAR)
    disparities = matcher.compute(rectified_left, rectified_right).astype(np.float32) / SUBPIXELS
    return np.where(pair.is_inside & (disparities > 0), disparities, np.nan)
