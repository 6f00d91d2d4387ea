"""ALIKED features: the best between day and night, at several times the cost of EdgePoint2."""

from collections.abc import Callable

from loop_closure_ros.features.learned.detector import Detector, Scoring
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.networks.aliked_weights import load_aliked
from loop_closure_ros.networks.device import choose_device, half_precision
from loop_closure_ros.networks.inputs import exposed, resized_to_tiles
from loop_closure_ros.networks.layers import STRIDE
from loop_closure_ros.networks.sparse_aliked import SparseAliked
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.keyframes import Features

SCORING = Scoring(span=(0.05, 1.0), sigmas=(0.775, 0.3), temperature=0.1)  # The temperature is that of its training.


def make_detector(config: Config) -> Callable[[Array, Array | None], Features]:
    def network_input(image: Array) -> Array:
        return exposed(resized_to_tiles(image, config.aliked.pixels / STRIDE**2, STRIDE))

    device = choose_device(config)
    network = SparseAliked(load_aliked(config), device)
    return half_precision(device)(Detector(network, device, network_input, SCORING, config.features.count))
