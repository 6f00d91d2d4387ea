"""GIST: the energy of a Gabor bank on a coarse grid, reduced by PCA (Liu and Zhang 2012)."""

from collections.abc import Mapping
from functools import cache

import cv2
import numpy as np
from scipy import fft

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.indexes.dense import DenseBackend, whole_image
from loop_closure_ros.places.training import Trainable, fit_projection, project
from loop_closure_ros.records.keyframes import Features, Keyframe

SIDE = 128
PADDING = 16
GRID = 4
ORIENTATIONS = 8
FREQUENCIES = 0.3 / 1.85 ** np.arange(4)  # Cycles per pixel.
LOW_PASS_SIGMA = SIDE * np.sqrt(np.log(2) / 2) / (4 * np.pi)  # Pixels; halves a wave of 4 cycles per image.
CONTRAST_FLOOR = 0.2
MOST_IMAGES = 10_000


class Gist(Trainable, DenseBackend):
    def settings(self) -> object:
        return self.config.gist

    def sample_size(self) -> int:
        return MOST_IMAGES

    def training_rows(self, keyframe: Keyframe, features: Features) -> Array:
        return gabor_energy(keyframe.image).reshape(1, -1)

    def fit(self, rows: Array) -> Mapping[str, Array]:
        return fit_projection(rows, self.config.gist.components)

    def describe(self, keyframe: Keyframe, features: Features) -> Array:
        if not self.model:
            return np.empty(0, np.float16)
        return whole_image(project(self.model, self.training_rows(keyframe, features))[0], features)


def gabor_energy(image: Array) -> Array:
    """Mean magnitude of the response, by scale, orientation, row and column of the grid."""
    grey = np.log1p(cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32))
    detail: Array = grey - cv2.GaussianBlur(grey, (0, 0), LOW_PASS_SIGMA)
    detail /= CONTRAST_FLOOR + np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), LOW_PASS_SIGMA))
    spectrum = fft.fft2(np.pad(detail, PADDING, mode="reflect"))
    responses = np.abs(fft.ifft2(spectrum * _bank(), overwrite_x=True)[..., PADDING:-PADDING, PADDING:-PADDING])
    pooling = np.repeat(np.eye(GRID, dtype=np.float32), SIDE // GRID, axis=1) * np.float32(GRID / SIDE)
    return pooling @ responses @ pooling.T


@cache
def _bank() -> Array:
    axis = fft.fftfreq(SIDE + 2 * PADDING)
    waves = axis + 1j * axis[:, None]
    turns = np.angle(waves * np.exp(-1j * np.pi * np.arange(ORIENTATIONS) / ORIENTATIONS)[:, None, None])
    radial = np.abs(waves) / FREQUENCIES[:, None, None, None] - 1
    gains = np.exp(-3.5 * radial**2 - 2 * np.pi * turns**2)
    return np.where(gains > 1e-6, gains, 0).astype(np.float32)  # Denormal numbers are slow.
