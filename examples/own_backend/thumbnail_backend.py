"""A back end in a package of its own: `pip install examples/own_backend`, then set `backend: thumbnail`."""

import cv2
import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.indexes.dense import DenseBackend
from loop_closure_ros.records.keyframes import Features, Keyframe


class Thumbnail(DenseBackend):
    def describe(self, keyframe: Keyframe, features: Features) -> Array:
        small = cv2.resize(keyframe.image, (16, 12), interpolation=cv2.INTER_AREA).astype(np.float32)
        return (small - small.mean()).ravel()
