"""ORB features: corners on a pyramid, each described by 256 binary tests that `steering` can turn.

OpenCV's ORB costs over twice as much, bunches its corners, places them only to whole pixels, and cannot give one
descriptor that serves both upright and turned. Its descriptors and these cannot be compared.
"""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.features import corners
from loop_closure_ros.features.steering import RADIUS, TESTS
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.keyframes import Features

FINEST_AREA = 150_000  # Pixels. Finer detail is the first to go under blur and dim light, and costs the most.
LEVELS = 5
SCALE_STEP = 2**0.5
SHARES = 0.8 ** np.arange(LEVELS)  # Of the features, by level.
BORDER = 6
SIGMA = 0.5  # Of a corner's position, in pixels of its level.


def make_detector(config: Config) -> Callable[[Array, Array | None], Features]:
    return partial(detect, count=config.features.count)


def detect(image: Array, mask: Array | None, count: int) -> Features:
    """Up to `count` features where `mask` is not zero, ordered so that any first few cover all levels."""
    shrink = max(1.0, (image.size / FINEST_AREA) ** 0.5)
    level = image
    levels = []
    for share in SHARES / SHARES.sum():
        size = np.rint(np.array(level.shape[::-1]) / shrink).astype(int).clip(1)
        level = cv2.GaussianBlur(cv2.resize(level, size.tolist()), (3, 3), 0)
        shrink = SCALE_STEP
        scale = (np.array(image.shape[::-1]) / size).astype(np.float32)
        keypoints, strengths = corners.find_peaks(corners.corner_strength(level), BORDER)
        if mask is not None:
            x, y = ((keypoints + 0.5) * scale).astype(int).T
            keypoints, strengths = keypoints[mask[y, x] > 0], strengths[mask[y, x] > 0]
        keypoints = keypoints[corners.strongest(keypoints, strengths, level.shape, int(share * count))]
        sigmas = np.full(len(keypoints), SIGMA * scale[0], np.float32)
        levels.append(
            ((keypoints + 0.5) * scale - 0.5, sigmas, _describe(level, keypoints), np.arange(len(keypoints)) / share)
        )
    pixels, sigmas, descriptors, rank = (np.concatenate(part) for part in zip(*levels, strict=True))
    return Features(pixels, sigmas, descriptors).select(np.argsort(rank, kind="stable"))


_TEST_Y, _TEST_X = (np.rint(part).astype(int).reshape(-1, 2) + RADIUS for part in (TESTS.imag, TESTS.real))


def _describe(level: Array, keypoints: Array) -> Array:
    padded = cv2.copyMakeBorder(
        cv2.GaussianBlur(level, (3, 3), 0), RADIUS, RADIUS, RADIUS, RADIUS, cv2.BORDER_REPLICATE
    )
    x, y = np.rint(keypoints).astype(np.uint64).T
    width = padded.shape[1]
    return _run_tests(padded.ravel(), y * np.uint64(width) + x, (_TEST_Y * width + _TEST_X).astype(np.uint64))


@compiled
def _run_tests(image: Array, origins: Array, tests: Array) -> Array:
    descriptors = np.empty((len(origins), len(tests) // 8), np.uint8)
    for byte in range(len(tests) // 8):
        ends = tests[8 * byte : 8 * byte + 8]
        for k in range(len(origins)):
            bits = 0
            for bit in range(8):
                bits |= (image[origins[k] + ends[bit, 0]] < image[origins[k] + ends[bit, 1]]) << bit
            descriptors[k, byte] = bits
    return descriptors
