"""Descriptors in the form that vocabularies keep, and k-means over them.

A point is a row of packed bits (uint64) or a unit vector in signed bytes. The k-means is our own because centres of
bits are majorities, and because a tree makes thousands of calls too small to bear a library's overhead.
"""

from functools import cache

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.features.hamming import as_words, popcount
from loop_closure_ros.geometry.poses import Array

BYTE_SCALE = 254  # Few values of a unit descriptor exceed a half.
ITERATIONS = 10


def as_points(descriptors: Array) -> Array:
    if descriptors.dtype == np.uint8:
        return as_words(descriptors)
    return np.rint(descriptors * BYTE_SCALE).clip(-127, 127).astype(np.int8, order="C")


def k_means(points: Array, k: int) -> tuple[Array, Array]:
    """At most k centres, none without a point, and the nearest centre of each point."""
    centres, labels = _lloyd(points, _seeds(points, _draws(k)))
    used = np.bincount(labels, minlength=len(centres)) > 0
    if used.all():
        return centres, labels
    return centres[used], (used.cumsum() - 1)[labels]


@cache
def _draws(count: int) -> Array:
    return np.random.default_rng(0).random(count)


@compiled
def nearest(a: Array, i: int, b: Array, first: np.int64, squared_distances: Array) -> np.int64:
    """Fill in the squared distances from a[i] to b[first], b[first + 1]... and return the nearest row.

    For bits that is the Hamming distance, and their number must be a multiple of 256.
    """
    if a.itemsize == 8:
        for d in range(0, a.shape[1], 4):
            a0 = a[i, d]
            a1 = a[i, d + 1]
            a2 = a[i, d + 2]
            a3 = a[i, d + 3]
            d0 = np.uint64(d)
            d1 = np.uint64(d + 1)
            d2 = np.uint64(d + 2)
            d3 = np.uint64(d + 3)
            for n in range(len(squared_distances)):
                j = np.uint64(first + n)  # Unsigned, which spares the test for a negative index.
                bits = popcount(np.uint64(a0 ^ b[j, d0])) + popcount(np.uint64(a1 ^ b[j, d1]))
                bits += popcount(np.uint64(a2 ^ b[j, d2])) + popcount(np.uint64(a3 ^ b[j, d3]))
                squared_distances[n] = bits + (squared_distances[n] if d else 0)
    else:
        for n in range(len(squared_distances)):
            total = np.int32(0)
            for d in range(a.shape[1]):
                step = np.int32(a[i, d]) - np.int32(b[first + n, d])
                total = np.int32(total + step * step)
            squared_distances[n] = total
    least = 1 << 62
    for n in range(len(squared_distances)):
        least = min(least, squared_distances[n] << 32 | n)
    return first + (least & 0xFFFFFFFF)


@compiled
def distances(a: Array, a_rows: Array, b: Array, b_rows: Array) -> Array:
    squared_distances = np.empty(len(a_rows), np.int64)
    for n in range(len(squared_distances)):
        nearest(a, a_rows[n], b, b_rows[n], squared_distances[n : n + 1])
    return squared_distances


@compiled
def _seeds(points: Array, draws: Array) -> Array:
    """k-means++ (Arthur and Vassilvitskii 2007): draw each seed by its squared distance from those before."""
    seeds = np.empty((len(draws), points.shape[1]), points.dtype)
    squared_distances = np.full(len(points), 1 << 30)
    to_new_seed = np.empty(len(points), np.int64)
    total = len(points) << 30
    for k in range(len(draws)):
        chosen = 0
        remaining = int(draws[k] * total)
        while remaining >= squared_distances[chosen]:
            remaining -= squared_distances[chosen]
            chosen += 1
        for d in range(points.shape[1]):
            seeds[k, d] = points[chosen, d]
        nearest(seeds, k, points, np.int64(0), to_new_seed)
        total = 0
        for i in range(len(points)):
            squared_distances[i] = min(squared_distances[i], to_new_seed[i])
            total += squared_distances[i]
        if not total:
            return seeds[: k + 1]
    return seeds


@compiled
def _lloyd(points: Array, centres: Array) -> tuple[Array, Array]:
    labels = np.full(len(points), -1)
    squared_distances = np.empty(len(centres), np.int64)
    for iteration in range(ITERATIONS):
        if iteration:
            _recentre(points, labels, centres)
        moved = False
        for i in range(len(points)):
            label = nearest(points, i, centres, np.int64(0), squared_distances)
            moved = moved or label != labels[i]
            labels[i] = label
        if not moved:
            break
    return centres, labels


@compiled
def _recentre(points: Array, labels: Array, centres: Array) -> None:
    """Move each centre to the mean of its points; bits go to the majority (Grana et al. 2013), and ties to 0."""
    packed = points.itemsize == 8
    width = points.shape[1]
    sums = np.zeros((len(centres), width * (64 if packed else 1)), np.int64)
    sizes = np.zeros(len(centres), np.int64)
    for i, label in enumerate(labels):
        sizes[label] += 1
        if packed:
            for d in range(width):
                word = np.int64(points[i, d])
                for bit in range(64):
                    sums[label, np.uint64(64 * d + bit)] += word >> bit & 1
        else:
            for d in range(width):
                sums[label, d] += np.int64(points[i, d])
    for k, size in enumerate(sizes):
        for d in range(width if size else 0):
            if packed:
                word = np.int64(0)
                for bit in range(64):
                    word |= (2 * sums[k, 64 * d + bit] > size) << bit
                centres[k, d] = word
            else:
                centres[k, d] = round(sums[k, d] / size)
