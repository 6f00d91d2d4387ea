"""How much a set of inliers says, and whether the rest of the view agrees."""

from typing import NamedTuple

import cv2
import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.verification.coherence import side, spots
from loop_closure_ros.verification.two_view import TwoView

CELLS_PER_SIDE = 12
FULL_QUALITY = 0.4
# Plain features, such as edges and lamps, have close runners-up, and a place made of them has look-alikes.
CHANCE_SCORE = 4.0
CHANCE_BY_RUNNER_UP = (0.195, 0.235), (20.0, CHANCE_SCORE)
FULL_CELL = 3  # Features with which a cell counts as textured.


class Evidence(NamedTuple):
    score: float
    chance: float  # The score that another place could reach with features like these.
    coverage: float  # Share of the textured, shared view that lies within the inliers' outline.
    density: float  # Score for each textured cell within that outline.


def weigh(a: View, b: View, found: TwoView) -> Evidence:
    """A match counts by how unambiguous it is, and crowded matches count as the root of their number.

    So ceiling lights, door frames and chequerboards, which give many inliers between different places, say little.
    """
    inliers = found.inliers
    shape = tuple(int(length / side(a) * CELLS_PER_SIDE) + 1 for length in a.size[::-1])
    everywhere = spots(a)
    here, there = everywhere[inliers.a], spots(b)[inliers.b]
    score = float(np.sqrt(_by_cell(here, shape, np.minimum(inliers.quality / FULL_QUALITY, 1) ** 2)).sum())

    moved = ((everywhere - here.mean()) * found.zoom + there.mean()) * side(b)
    shared = (moved.real > 0) & (moved.real < b.size[0]) & (moved.imag > 0) & (moved.imag < b.size[1])
    textured = np.minimum(_by_cell(everywhere, shape, shared) / FULL_CELL, 1)
    outline = cv2.convexHull((np.column_stack([here.real, here.imag]) * CELLS_PER_SIDE).astype(np.int32))
    inside = float(np.vdot(textured, cv2.fillConvexPoly(np.zeros(shape), outline, (1,))))
    chance = float(np.interp(np.median(inliers.runner_up), *CHANCE_BY_RUNNER_UP))
    return Evidence(score, chance, inside / max(1.0, textured.sum()), score / max(1.0, inside))


def _by_cell(points: Array, shape: tuple[int, ...], weights: Array) -> Array:
    rows, columns = (points.imag * CELLS_PER_SIDE).astype(int), (points.real * CELLS_PER_SIDE).astype(int)
    cells = np.ravel_multi_index((rows, columns), shape, mode="clip")
    return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
