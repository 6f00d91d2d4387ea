"""EdgePoint2 features: from a network of 0.15 million weights, and still alike between day and night."""

from collections.abc import Callable

import cv2
import numpy as np

from loop_closure_ros.features.learned.detector import Detector, Scoring
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.networks.device import choose_device
from loop_closure_ros.networks.edgepoint2_weights import load_edgepoint2
from loop_closure_ros.networks.inputs import BLANK_CONTRAST, contrast, resized_to_tiles
from loop_closure_ros.networks.layers import STRIDE
from loop_closure_ros.networks.sparse_edgepoint2 import SparseEdgePoint2
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.keyframes import Features

SCORING = Scoring(span=(-7.0, 3.0), sigmas=(0.8, 0.4), temperature=2.0)  # The scores are logits.
# The network normalises the image as a whole, so beside a lamp it would see little. CLAHE (Zuiderveld 1994) mends that.
CLAHE_LIMIT = 3.0
CLAHE_TILES = 6, 6
BLUR = 0.5  # Pixels. The finest detail is what a long exposure or a high gain spoils first.


def make_detector(config: Config) -> Callable[[Array, Array | None], Features]:
    def network_input(image: Array) -> Array:
        small = resized_to_tiles(image, config.edgepoint2.pixels / STRIDE**2, STRIDE)
        if contrast(small) <= BLANK_CONTRAST:  # Normalising would raise the sensor's noise into features.
            return np.zeros_like(small)
        equalised = cv2.createCLAHE(CLAHE_LIMIT, CLAHE_TILES).apply(cv2.convertScaleAbs(small, alpha=255))
        return cv2.GaussianBlur(equalised.astype(np.float32), (3, 3), BLUR)

    device = choose_device(config)
    network = SparseEdgePoint2(load_edgepoint2(config), device)
    detector = Detector(network, device, network_input, SCORING, config.features.count)
    detector(np.zeros((STRIDE, STRIDE), np.uint8), None)  # Torch sets itself up in the first call.
    return detector
