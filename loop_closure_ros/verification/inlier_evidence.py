"""How much a set of inliers says, and whether the rest of the view agrees."""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.features.coherence import distinct, normalised_keypoints, side, squared
from loop_closure_ros.features.correspondences import Correspondences
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.records.loops import Evidence

CELLS_PER_SIDE = 12  # Matches within one cell are mostly of one object.
FULL_QUALITY = 0.4  # A match that passes Lowe's ratio test at 0.6 counts whole.
# Plain features, such as edges and lamps, have close runners-up, and a place made of them has look-alikes.
CHANCE_SCORE = 4.0
CHANCE_BY_RUNNER_UP = (0.195, 0.235), (20.0, CHANCE_SCORE)
BESIDE, COVERED = 0.06, 0.08  # Of the image's side: about the spacing of the inliers in a poor true match.
FULL_REPEATABILITY = 0.55  # From here on, a match is so good that the rest of the view has no excuse.


def weigh_inliers(a: View, b: View, found: Correspondences, min_coverage: float) -> Evidence:
    """A match counts by how unambiguous it is, and crowded matches count as the root of their number.

    So ceiling lights, door frames and chequerboards, which give many inliers between different places, say little.
    How well features repeat beside the inliers says how much of the shared view should have matched.
    """
    inliers = found.inliers
    keypoints_a, keypoints_b = normalised_keypoints(a), normalised_keypoints(b)
    here, there = keypoints_a[inliers.a], keypoints_b[inliers.b]
    columns = (here.real * CELLS_PER_SIDE).astype(int).clip(0)
    rows = (here.imag * CELLS_PER_SIDE).astype(int).clip(0)
    cells = np.bincount(rows * (columns.max() + 1) + columns, np.minimum(inliers.quality / FULL_QUALITY, 1) ** 2)
    chance = np.interp(np.sort(inliers.runner_up)[len(here) // 2], *CHANCE_BY_RUNNER_UP)

    coverage_a, repeatability_a, overlap = _spread(keypoints_a, here, there, found.zoom, complex(*b.size) / side(b))
    coverage_b, repeatability_b, _ = _spread(keypoints_b, there, here, 1 / found.zoom, complex(*a.size) / side(a))
    needed = min_coverage * min(1, (repeatability_a + repeatability_b) / 2 / FULL_REPEATABILITY)
    shortfall = max(0.0, 1 - min(coverage_a, coverage_b) / needed) if needed else 0.0
    return Evidence(float(np.sqrt(cells).sum()), float(chance), shortfall, overlap)


@compiled
def _spread(
    keypoints: Array, here: Array, there: Array, zoom: complex, far_corner: complex
) -> tuple[float, float, float]:
    """Three shares in one image: of the shared view's features that have an inlier near them, of the keypoints beside
    the inliers that are inliers too, and of all features that have an inlier close by.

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
    shared = covered = 0
    for i in range(len(x)):
        moved = (keypoints[i] - here[nearest[i]]) * zoom + there[nearest[i]]
        inside = (moved.real > 0) & (moved.real < far_corner.real) & (moved.imag > 0) & (moved.imag < far_corner.imag)
        shared += inside
        covered += inside & (least[i] < COVERED**2)
    around = keypoints[least < BESIDE**2]
    overlap = len(around) / len(keypoints)
    around = around[distinct(around)]
    others = matched = 0
    for inlier in here:
        others += _count_beside(inlier, around) - 1
        matched += _count_beside(inlier, here) - 1
    return covered / max(1, shared), matched / max(1, others), overlap


@compiled
def _count_beside(centre: complex, others: Array) -> int:
    count = 0
    for i in range(len(others)):
        count += squared(others[i] - centre) < BESIDE**2
    return count
