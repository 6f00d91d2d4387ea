"""SIFT features, as centred RootSIFT."""

from collections.abc import Callable

import cv2
import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.keyframes import Features

CONTRAST = 0.02  # Half of OpenCV's default, which finds too little on bare walls.
SIGMA = 0.6  # Pixels, for the smallest keypoints.
SIGMA_PER_SIZE = 0.1


def make_detector(config: Config) -> Callable[[Array, Array | None], Features]:
    count = config.features.count

    def detect(image: Array, mask: Array | None) -> Features:
        # OpenCV applies the mask after the count, so the count alone would be spent on masked pixels.
        sift = cv2.SIFT.create(count if mask is None else 0, contrastThreshold=CONTRAST, enable_precise_upscale=True)
        keypoints, histograms = sift.detectAndCompute(image, mask)  # type: ignore[arg-type]
        if histograms is None:
            histograms = np.empty((0, 128), np.float32)
        x, y, sizes, responses = np.array([(*k.pt, k.size, k.response) for k in keypoints], np.float32).reshape(-1, 4).T
        found = Features(np.column_stack([x, y]), np.maximum(SIGMA, SIGMA_PER_SIZE * sizes), _centred_root(histograms))
        return found.select(np.argsort(-responses, kind="stable")[:count])

    return detect


def _centred_root(histograms: Array) -> Array:
    """Centring leaves unrelated descriptors nearly at right angles, as those of the other feature types are."""
    roots = np.sqrt(histograms)
    roots -= roots.mean(axis=1, keepdims=True)
    return roots / np.linalg.norm(roots, axis=1, keepdims=True).clip(1e-6)
