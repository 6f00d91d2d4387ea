"""Matching descriptors, binary or float."""

from typing import NamedTuple

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.features.hamming import as_words, popcount
from loop_closure_ros.geometry.poses import Array

# Descriptor distance is the share of bits that differ. For floats it is the squared distance, scaled so that
# there too unrelated ones lie at 0.5.
MAX_DISTANCE = 0.3
INDEX_BITS = 16  # A distance and an index share one integer, so that one minimum finds both.
INDEX_MASK = (1 << INDEX_BITS) - 1
FAR = np.int32(2**31 - 1)
FLOAT_STEPS = 16_000  # To a unit of cosine distance, whose greatest value of 2 must fit beside the index.


class Matches(NamedTuple):
    a: Array  # Indices into each set of features.
    b: Array
    quality: Array  # 1 - best distance / second best.
    runner_up: Array  # Distance of the second best.

    def select(self, chosen: Array | slice) -> "Matches":
        return Matches(self.a[chosen], self.b[chosen], self.quality[chosen], self.runner_up[chosen])


def match(a: Array, b: Array) -> Matches:
    """Mutual nearest neighbours, the least ambiguous first."""
    if len(a) < 2 or len(b) < 2:
        return Matches(np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0))
    if a.dtype == np.uint8:
        nearest, best, second, back = _nearest_bits(as_words(a), np.ascontiguousarray(as_words(b).T))
    else:
        nearest, best, second, back = _nearest_vectors(a @ b.T)
    span = _span(a, b)
    rows = ((back[nearest] == np.arange(len(a))) & (best <= MAX_DISTANCE * span)).nonzero()[0]
    second = np.maximum(second[rows], 1e-6)
    ratios = best[rows] / second
    order = ratios.argsort(kind="stable")
    return Matches(rows[order], nearest[rows[order]].astype(int), 1 - ratios[order], second[order] / span)


def descriptor_distances(a: Array, b: Array, pairs: Array) -> Array:
    """How much the descriptors of each pair differ, from 0 to 1."""
    if a.dtype == np.uint8:
        return _differing_bits(as_words(a), as_words(b), pairs) / _span(a, b)
    return (1 - _cosines(a, b, pairs)) / _span(a, b)


def _span(a: Array, b: Array) -> float:
    if a.dtype == np.uint8:
        return 8.0 * a.shape[1]
    return 2 * (1 - min(0.9, float(_mean(a) @ _mean(b)))) if len(a) and len(b) else 2.0


def _mean(rows: Array) -> Array:
    """As a matrix product, which is several times faster than `mean`."""
    return np.full(len(rows), 1 / len(rows), np.float32) @ rows


@compiled
def _differing_bits(a: Array, b: Array, pairs: Array) -> Array:
    bits = np.zeros(len(pairs), np.int64)
    for k in range(len(pairs)):
        for word in range(a.shape[1]):
            bits[k] += popcount(a[pairs[k, 0], word] ^ b[pairs[k, 1], word])
    return bits


@compiled
def _cosines(a: Array, b: Array, pairs: Array) -> Array:
    cosines = np.empty(len(pairs), np.float32)
    for k in range(len(pairs)):
        cosines[k] = np.dot(a[pairs[k, 0]], b[pairs[k, 1]])
    return cosines


@compiled
def _nearest_bits(a: Array, b_by_word: Array) -> tuple[Array, Array, Array, Array]:
    count = b_by_word.shape[1]
    best, second = np.empty(len(a), np.int32), np.empty(len(a), np.int32)
    back = np.full(count, FAR)
    row = np.zeros(count, np.int32)
    for i in range(len(a)):
        row[:] = 0
        for word in range(0, a.shape[1], 4):
            a0 = a[i, word]
            a1 = a[i, word + 1]
            a2 = a[i, word + 2]
            a3 = a[i, word + 3]
            b0 = b_by_word[word]
            b1 = b_by_word[word + 1]
            b2 = b_by_word[word + 2]
            b3 = b_by_word[word + 3]
            for j in range(count):
                bits = popcount(a0 ^ b0[j]) + popcount(a1 ^ b1[j]) + popcount(a2 ^ b2[j]) + popcount(a3 ^ b3[j])
                row[j] += np.int32(bits << INDEX_BITS)
        best[i], second[i] = _two_least(row, i, back)
    return best & INDEX_MASK, best >> INDEX_BITS, second >> INDEX_BITS, back & INDEX_MASK


@compiled
def _nearest_vectors(cosines: Array) -> tuple[Array, Array, Array, Array]:
    """As `_nearest_bits`. Its minima are over integers, since those over floats are not vectorised."""
    count = cosines.shape[1]
    best = np.empty(len(cosines), np.int32)
    second = np.empty(len(cosines), np.int32)
    back = np.full(count, FAR)
    row = np.empty(count, np.int32)
    for i in range(len(cosines)):
        for j in range(count):
            row[j] = np.int32(max(np.float32(0), np.float32(1) - cosines[i, j]) * np.float32(FLOAT_STEPS)) << INDEX_BITS
        best[i], second[i] = _two_least(row, i, back)
    return (
        best & INDEX_MASK,
        (best >> INDEX_BITS) / FLOAT_STEPS,
        (second >> INDEX_BITS) / FLOAT_STEPS,
        back & INDEX_MASK,
    )


@compiled
def _two_least(row: Array, index: int, back: Array) -> tuple[np.int32, np.int32]:
    """Of one row of shifted distances: the least, with its column, and the next. `back` keeps each column's least."""
    first = runner_up = FAR
    for j in range(len(row)):
        first = min(first, np.int32(row[j] | j))
        back[j] = min(back[j], np.int32(row[j] | index))
    row[first & INDEX_MASK] = FAR
    for j in range(len(row)):
        runner_up = min(runner_up, row[j])
    return first, runner_up
