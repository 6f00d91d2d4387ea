"""Cosine search over vectors of one length, and the base of the back ends that use it."""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.backend import Backend
from loop_closure_ros.places.indexes.rows import Rows
from loop_closure_ros.records.keyframes import Features

BLOCK = 65536  # So many products of two bytes fit a 32-bit sum.


def unit(vectors: Array) -> Array:
    """Scale the last axis to length 1. Zero stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def signed_root(values: Array) -> Array:
    """Damp the large values, which repeated texture causes."""
    return np.sign(values) * np.sqrt(np.abs(values))


def whole_image(vector: Array, features: Features) -> Array:
    """A unit description; zero for an image without features, since all blank images would look alike."""
    return (unit(vector) * bool(len(features))).astype(np.float16)


class DenseBackend(Backend):
    """Compares descriptions by their cosine, clipped at 0, and keeps one byte for each value."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._codes = Rows()
        self._lengths = Rows()

    def add(self, description: Array) -> None:
        code, length = _encoded(description)
        self._codes.extend(code[None])
        self._lengths.extend(np.array([length]))

    def search(self, description: Array, searchable: Array) -> Array:
        similarities = np.zeros(len(self._codes))
        rows = np.flatnonzero(searchable)
        if len(rows):
            code, length = _encoded(description)
            similarities[rows] = _dots(self._codes.array, rows, code) / (self._lengths.array[rows] * length)
        return similarities.clip(0, 1)


def _encoded(vector: Array) -> tuple[Array, float]:
    """The vector scaled to fill signed bytes, and its length then; 1 for the zero vector."""
    vector = vector.astype(np.float32).ravel()
    code = np.rint(vector * (127 / (np.abs(vector).max(initial=0) or 1)))
    return code.astype(np.int8), float(np.linalg.norm(code)) or 1.0


@compiled
def _dots(codes: Array, rows: Array, code: Array) -> Array:
    dots = np.zeros(len(rows))
    for n, row in enumerate(rows):
        for start in range(0, len(code), BLOCK):
            a = codes[row, start : start + BLOCK]
            b = code[start : start + BLOCK]
            total = np.int32(0)
            for i in range(len(a)):
                total = np.int32(total + np.int32(a[i]) * np.int32(b[i]))
            dots[n] += total
    return dots
