"""DINOv2's patch tokens, averaged over parts of the image. Nothing is fitted, so new scenery cannot outdate it."""

import cv2
import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.networks.patch_tokens import PatchTokens
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.indexes.dense import DenseBackend, unit, whole_image
from loop_closure_ros.records.keyframes import Features, Keyframe

# Rows and columns. Bands still agree after a step or turn to one side; cells tell places apart when the light changes.
GRIDS = ((3, 1), (2, 3))


class Dinov2(DenseBackend):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._tokens = PatchTokens(config)

    def settings(self) -> object:
        return self.config.dinov2

    def describe(self, keyframe: Keyframe, features: Features) -> Array:
        tokens = self._tokens(keyframe.image)
        vector = np.concatenate([unit(unit(_pooled(tokens, *grid)).ravel()) for grid in GRIDS])
        return whole_image(vector, features)


def _pooled(tokens: Array, rows: int, columns: int) -> Array:
    down = _shares(tokens.shape[0], rows)
    across = _shares(tokens.shape[1], columns)
    return across @ np.tensordot(down, tokens, 1)


def _shares(patches: int, cells: int) -> Array:
    """How much each patch along one side counts in each cell."""
    return cv2.resize(np.eye(patches, dtype=np.float32), (patches, cells), interpolation=cv2.INTER_AREA)
