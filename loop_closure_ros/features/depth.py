"""Each feature's inverse depth, from a depth image or a second camera.

Both sensors measure disparity, so their error is about constant in inverse depth.
"""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from scipy.spatial import KDTree

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import Array, inverse
from loop_closure_ros.geometry.ray_table import rays
from loop_closure_ros.geometry.triangulation import triangulate
from loop_closure_ros.records.keyframes import Features, Keyframe, Unit, View

DEPTH_SIGMA = 0.003  # Per metre: 3 mm at 1 m and 5 cm at 4 m, as consumer depth cameras have.
DEPTH_SHARE_SIGMA = 0.005
MAX_DEPTH_STEP = 0.08  # A corner on a larger step in depth may belong to either side.
MIN_DEPTH = 0.001
AROUND = (2, 0), (-2, 0), (0, 2), (0, -2), (0, 0)  # In sigmas, and the feature itself last.

NEIGHBOURS = 3  # From which a feature of another kind takes its inverse depth,
NEIGHBOURHOOD = 0.06  # if they lie within this share of the image's side.

STEREO_SIGMA_PIXELS = 0.3
MAX_OFF_LINE_PIXELS = 1.0
MIN_CORRELATION = 0.9
WINDOW = 8  # OpenCV works through a window eight pixels at a time.
FLOW: dict[str, Any] = {
    "winSize": (WINDOW, WINDOW),
    "maxLevel": 4,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.03),
}


def measured_inverse_depths(keyframe: Keyframe, features: Features) -> Array | None:
    """`Features.inverse_depths`, or None for a single or uncalibrated camera."""
    if keyframe.camera is None or not len(features):
        return None
    if keyframe.depth is not None:
        per_range = keyframe.camera.depth_per_range(rays(keyframe.camera, features.pixels))
        return _from_depth(np.asarray(keyframe.depth, np.float32), features.pixels, features.sigmas, per_range)
    if keyframe.right is None or keyframe.right_camera is None or keyframe.T_camera_right is None:
        return None
    left = rays(keyframe.camera, features.pixels)
    T_right_left = inverse(keyframe.T_camera_right)
    far_away = keyframe.right_camera.project(left @ T_right_left[:3, :3].T)
    right = rays(keyframe.right_camera, _tracked(keyframe.image, keyframe.right, features.pixels, far_away))
    near, sensitivity, off_line = triangulate(left, right, T_right_left)
    sigma = STEREO_SIGMA_PIXELS / keyframe.camera.focal / sensitivity
    good = (off_line * keyframe.camera.focal < MAX_OFF_LINE_PIXELS) & (near > -2 * sigma)
    return np.where(good[:, None], np.column_stack([near, sigma]), np.nan).astype(np.float32)


def with_features(view: View, features: Features) -> View:
    """The view with other features of the same image. Their inverse depths are in its unit, and as sure as its own."""
    own = view.features.inverse_depths
    measured = features.inverse_depths
    known = view.features.select(slice(0) if own is None else np.isfinite(own[:, 0]))
    if known.inverse_depths is None or not len(known):
        depths = None
    elif view.unit is Unit.SENSOR and measured is not None and np.isfinite(measured).any():
        widening = np.median(known.inverse_depths[:, 1]) / np.nanmedian(measured[:, 1])  # Tracking may have raised it.
        depths = measured * np.array([1, max(1, widening)], np.float32)
    else:
        reach = NEIGHBOURHOOD * float(np.prod(view.size)) ** 0.5
        depths = _interpolated(known.pixels, known.inverse_depths, features.pixels, reach)
    return replace(view, features=replace(features, inverse_depths=depths))


def _interpolated(known: Array, inverse_depths: Array, pixels: Array, reach: float) -> Array:
    """That of the nearest known pixel. It is as unsure as the nearest few differ, and NaN if they are too far away."""
    _, nearest = KDTree(known).query(pixels, NEIGHBOURS, distance_upper_bound=reach)
    values, sigmas = np.vstack([inverse_depths, (np.nan, np.nan)])[nearest].T
    sigma = np.hypot(sigmas[0], np.ptp(values, axis=0) / 2)
    return np.column_stack([np.where(np.isnan(sigma), np.nan, values[0]), sigma]).astype(np.float32)


@compiled
def _from_depth(depth: Array, pixels: Array, sigmas: Array, per_range: Array) -> Array:
    found = np.empty((len(pixels), 2), np.float32)
    for k in range(len(pixels)):
        least = np.inf
        most = 0.0
        for dx, dy in AROUND:
            column = min(max(0, round(pixels[k, 0] + dx * sigmas[k])), depth.shape[1] - 1)
            z = depth[min(max(0, round(pixels[k, 1] + dy * sigmas[k])), depth.shape[0] - 1), column]
            if MIN_DEPTH < z < np.inf:
                least, most = min(least, z), max(most, z)
        step = (most - least) / z
        near = per_range[k] / z if MIN_DEPTH < z < np.inf and step < MAX_DEPTH_STEP else np.nan
        found[k, 0], found[k, 1] = near, np.sqrt(DEPTH_SIGMA**2 + (near * (DEPTH_SHARE_SIGMA + step / 4)) ** 2)
    return found


def _tracked(left: Array, right: Array, pixels: Array, guesses: Array) -> Array:
    """Where each pixel of the left image lies in the right; NaN unless the two patches are alike.

    That rejects as many mismatches as tracking back again does, at a small part of the cost.
    """
    (mean, spread), (right_mean, right_spread) = cv2.meanStdDev(left), cv2.meanStdDev(right)
    gain = (spread.item() + 1) / (right_spread.item() + 1)  # The two cameras may expose differently.
    right = cv2.addWeighted(right, gain, right, 0, mean.item() - gain * right_mean.item())
    height, width = np.maximum(left.shape, right.shape)
    left, right = (np.pad(image, ((0, height - len(image)), (0, width - image.shape[1]))) for image in (left, right))
    offsets = np.nan_to_num(guesses - pixels).astype(np.float32)
    flags = cv2.OPTFLOW_USE_INITIAL_FLOW
    there, found, _ = cv2.calcOpticalFlowPyrLK(left, right, pixels, pixels + offsets, flags=flags, **FLOW)
    good = (found[:, 0] > 0) & (_correlations(left, right, pixels, there) > MIN_CORRELATION)
    return np.where(good[:, None], there, np.nan)


@compiled
def _correlations(left: Array, right: Array, left_pixels: Array, right_pixels: Array) -> Array:
    """The zero-mean normalised cross-correlation of each pair of patches, or 0 if one leaves its image."""
    correlations = np.zeros(len(left_pixels), np.float32)
    a = np.empty(WINDOW * WINDOW, np.float32)
    b = np.empty(WINDOW * WINDOW, np.float32)
    for k in range(len(left_pixels)):
        if _read_patch(left, left_pixels[k], a) and _read_patch(right, right_pixels[k], b):
            ab = aa = bb = 0.0
            for i in range(len(a)):
                ab += a[i] * b[i]
                aa += a[i] * a[i]
                bb += b[i] * b[i]
            correlations[k] = ab / np.sqrt(aa * bb)
    return correlations


@compiled
def _read_patch(image: Array, centre: Array, patch: Array) -> bool:
    """Fills `patch` by bilinear interpolation, less its mean. False if it does not lie within the image."""
    x = centre[0] - (WINDOW - 1) / 2
    y = centre[1] - (WINDOW - 1) / 2
    if not (0 <= x < image.shape[1] - WINDOW and 0 <= y < image.shape[0] - WINDOW):
        return False
    column, row = int(x), int(y)
    across, down = np.float32(x - column), np.float32(y - row)
    for i in range(WINDOW):
        upper = image[row + i, column:]
        lower = image[row + i + 1, column:]
        for j in range(WINDOW):
            before = upper[j] + down * (np.float32(lower[j]) - upper[j])
            after = upper[j + 1] + down * (np.float32(lower[j + 1]) - upper[j + 1])
            patch[i * WINDOW + j] = before + across * (after - before)
    patch -= patch.mean()
    return True
