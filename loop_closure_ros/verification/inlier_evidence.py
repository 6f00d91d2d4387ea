"""How much a set of inliers says, and whether the rest of the view agrees."""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.features.coherence import BESIDE, distinct, normalised_keypoints, overlap, side, squared
from loop_closure_ros.features.correspondences import Correspondences
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.records.loops import Evidence

CELLS_PER_SIDE = 12  # Matches within one cell are mostly of one object.
FULL_QUALITY = 0.4  # A match that passes Lowe's ratio test at 0.6 counts whole.
# Plain features, such as edges and lamps, have close runners-up, and a place made of them has look-alikes.
CHANCE_SCORE = 4.0
CHANCE_BY_RUNNER_UP = (0.195, 0.235), (20.0, CHANCE_SCORE)
COVERED = 0.08  # Of the image's side: how far an inlier speaks for the features around it.
FULL_REPEATABILITY = 0.58  # From here on, a match is so good that the rest of the view has no excuse.


def weigh_inliers(a: View, b: View, found: Correspondences, min_coverage: float) -> Evidence:
    """A match counts by how unambiguous it is, and crowded matches count as the root of their number.

    So ceiling lights, door frames and chequerboards, which give many inliers between different places, say little.
    How well features repeat beside the inliers says how much of the shared view should have matched.
    """
    inliers = found.inliers
    keypoints_a, keypoints_b = normalised_keypoints(a), normalised_keypoints(b)
    here, there = keypoints_a[inliers.a], keypoints_b[inliers.b]
    cells = np.bincount(_cells(here), np.minimum(inliers.quality / FULL_QUALITY, 1) ** 2)
    chance = np.interp(np.sort(inliers.runner_up)[len(here) // 2], *CHANCE_BY_RUNNER_UP)

    coverage_a, repeatability_a = _spread(
        keypoints_a, _weights(keypoints_a), here, there, found.zoom, complex(*b.size) / side(b)
    )
    coverage_b, repeatability_b = _spread(
        keypoints_b, _weights(keypoints_b), there, here, 1 / found.zoom, complex(*a.size) / side(a)
    )
    needed = min_coverage * min(1, (repeatability_a + repeatability_b) / 2 / FULL_REPEATABILITY)
    shortfall = max(0.0, 1 - min(coverage_a, coverage_b) / needed) if needed else 0.0
    return Evidence(float(np.sqrt(cells).sum()), float(chance), shortfall, overlap(keypoints_a, here))


def _cells(keypoints: Array) -> Array:
    columns = (keypoints.real * CELLS_PER_SIDE).astype(int).clip(0)
    rows = (keypoints.imag * CELLS_PER_SIDE).astype(int).clip(0)
    return rows * (columns.max() + 1) + columns


def _weights(keypoints: Array) -> Array:
    """Each cell that has features counts once, or one busy object would outweigh a bare room."""
    cells = _cells(keypoints)
    return 1 / np.bincount(cells)[cells]


@compiled
def _spread(
    keypoints: Array, weights: Array, here: Array, there: Array, zoom: complex, far_corner: complex
) -> tuple[float, float]:
    """Two shares in one image: of the shared view's textured area that has an inlier near it, and of the keypoints
    beside the inliers that are inliers too.

    A feature is in the shared view if the motion of its nearest inlier says so.
    """
    x, y = keypoints.real.copy(), keypoints.imag.copy()
    least = np.full(len(x), np.inf, np.float32)
    nearest = np.zeros(len(x), np.int32)
    for k in range(len(here)):
        inlier = here[k]
        for i in range(len(x)):
            apart = (x[i] - inlier.real) ** 2 + (y[i] - inlier.imag) ** 2
            nearest[i] = np.int32(k) if apart < least[i] else nearest[i]
            least[i] = apart if apart < least[i] else least[i]
    shared = covered = 0.0
    for i in range(len(x)):
        moved = (keypoints[i] - here[nearest[i]]) * zoom + there[nearest[i]]
        inside = (moved.real > 0) & (moved.real < far_corner.real) & (moved.imag > 0) & (moved.imag < far_corner.imag)
        shared += weights[i] * inside
        covered += weights[i] * (inside & (least[i] < COVERED**2))
    around = keypoints[least < BESIDE**2]
    around = around[distinct(around)]
    others = matched = 0
    for inlier in here:
        others += _count_beside(inlier, around) - 1
        matched += _count_beside(inlier, here) - 1
    return covered / max(1e-9, shared), matched / max(1, others)


@compiled
def _count_beside(centre: complex, others: Array) -> int:
    count = 0
    for i in range(len(others)):
        count += squared(others[i] - centre) < BESIDE**2
    return count
