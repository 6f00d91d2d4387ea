"""From a network's score map and descriptors to features in the pixels of the image."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.networks.extra import learned_extra
from loop_closure_ros.records.keyframes import Features

with learned_extra():
    import torch

RADIUS = 2  # Of the window in which a keypoint is the best, and over which its position is averaged.
BORDER = 4

_WINDOW = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1].reshape(2, -1).T


class Network(Protocol):
    def levels(self, image: torch.Tensor) -> list[torch.Tensor]: ...

    def scores(self, levels: list[torch.Tensor]) -> torch.Tensor: ...

    def describe(self, levels: list[torch.Tensor], points: torch.Tensor) -> torch.Tensor: ...


class Scoring(NamedTuple):
    """What a network's scores mean."""

    span: tuple[float, float]  # The least score of a keypoint, and that of a very good one.
    sigmas: tuple[float, float]  # At those scores, in the network's pixels: the scatter of matches.
    temperature: float  # Of the soft-argmax that places a keypoint between pixels.


@dataclass(frozen=True)
class Detector:
    network: Network
    device: torch.device
    network_input: Callable[[Array], Array]
    scoring: Scoring
    count: int

    def __call__(self, image: Array, mask: Array | None) -> Features:
        small = self.network_input(image)
        scale = (np.array(image.shape) / small.shape)[::-1].astype(np.float32)
        with torch.inference_mode():
            levels = self.network.levels(torch.from_numpy(small).to(self.device))
            points, scores = _peaks(self.network.scores(levels).cpu().numpy(), self.scoring)
            best = np.argsort(-scores, kind="stable")
            if mask is not None:
                x, y = ((points[best] + 0.5) * scale).astype(int).T
                best = best[mask[y, x] > 0]
            best = best[: self.count]
            descriptors = self.network.describe(levels, torch.from_numpy(points[best]).to(self.device))
        descriptors = descriptors.half().float().cpu()  # As the map stores them.
        sigmas = np.interp(scores[best], self.scoring.span, self.scoring.sigmas)
        sigmas *= max(1, *scale)  # Enlarging an image adds no detail.
        return Features((points[best] + 0.5) * scale - 0.5, sigmas.astype(np.float32), descriptors.numpy())


def _peaks(scores: Array, scoring: Scoring) -> tuple[Array, Array]:
    """Positions (N, 2) of the local maxima, to a fraction of a pixel, and their scores."""
    around = np.ones((2 * RADIUS + 1,) * 2, np.uint8)
    around[RADIUS, RADIUS] = 0
    highest = (scores > cv2.dilate(scores, around)) & (scores > scoring.span[0])
    keypoints = np.argwhere(highest[BORDER:-BORDER, BORDER:-BORDER]) + BORDER
    y, x = (keypoints[:, None] + _WINDOW).transpose(2, 0, 1)
    weights = np.exp(scores[y, x] / scoring.temperature)
    points = keypoints + weights @ _WINDOW / weights.sum(axis=1, keepdims=True)
    return points[:, ::-1].astype(np.float32), scores[keypoints[:, 0], keypoints[:, 1]]
