"""ALIKED features: keypoints and descriptors from a small network, which match between day and night."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.networks.aliked_weights import load_aliked
from loop_closure_ros.networks.device import choose_device, half_precision
from loop_closure_ros.networks.extra import learned_extra
from loop_closure_ros.networks.inputs import exposed, resized_to_tiles
from loop_closure_ros.networks.sparse_aliked import STRIDE, SparseAliked
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.keyframes import Features

with learned_extra():
    import torch

RADIUS = 2  # Of the window in which a keypoint is the best, and over which its position is averaged.
TEMPERATURE = 0.1  # Of that average. The network was trained with these two values.
BORDER = 4
MIN_SCORE = 0.05
SIGMAS = (0.8, 0.3)  # At scores of 0 and 1, in the network's pixels: the scatter of matches about epipolar lines.

_WINDOW = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1].reshape(2, -1).T


def make_detector(config: Config) -> Callable[[Array, Array | None], Features]:
    device = choose_device(config)
    network = SparseAliked(load_aliked(config), device)
    return partial(_detect, network, device, config.aliked.pixels, config.features.count)


def _detect(
    network: SparseAliked, device: torch.device, pixels: int, count: int, image: Array, mask: Array | None
) -> Features:
    small = exposed(resized_to_tiles(image, pixels / STRIDE**2, STRIDE))
    scale = (np.array(image.shape) / small.shape)[::-1].astype(np.float32)
    with torch.inference_mode(), half_precision(device):
        levels = network.levels(torch.from_numpy(small).to(device))
        points, scores = _peaks(network.scores(levels).cpu().numpy())
        if mask is not None:
            x, y = ((points + 0.5) * scale).astype(int).T
            points, scores = points[mask[y, x] > 0], scores[mask[y, x] > 0]
        best = np.argsort(-scores, kind="stable")[:count]
        points = points[best]
        descriptors = network.describe(levels, torch.from_numpy(points).to(device)).half().cpu().numpy()
    sigmas = np.interp(scores[best], (0, 1), SIGMAS) * max(1, *scale)  # Enlarging an image adds no detail.
    return Features((points + 0.5) * scale - 0.5, sigmas.astype(np.float32), descriptors.astype(np.float32))


def _peaks(scores: Array) -> tuple[Array, Array]:
    """Positions (N, 2) of the local maxima, to a fraction of a pixel, and their scores."""
    around = np.ones((2 * RADIUS + 1,) * 2, np.uint8)
    around[RADIUS, RADIUS] = 0
    highest = (scores > cv2.dilate(scores, around)) & (scores > MIN_SCORE)
    spots = np.argwhere(highest[BORDER:-BORDER, BORDER:-BORDER]) + BORDER
    y, x = (spots[:, None] + _WINDOW).transpose(2, 0, 1)
    weights = np.exp(scores[y, x] / TEMPERATURE)
    points = spots + weights @ _WINDOW / weights.sum(axis=1, keepdims=True)
    return points[:, ::-1].astype(np.float32), scores[spots[:, 0], spots[:, 1]]
