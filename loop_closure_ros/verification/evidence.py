"""How much a set of inliers says, and whether the rest of the view agrees."""

from typing import NamedTuple

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.verification.coherence import distinct, side, spots, squared
from loop_closure_ros.verification.two_view import TwoView

CELLS_PER_SIDE = 12
FULL_QUALITY = 0.4
# Plain features, such as edges and lamps, have close runners-up, and a place made of them has look-alikes.
CHANCE_SCORE = 4.0
CHANCE_BY_RUNNER_UP = (0.195, 0.235), (20.0, CHANCE_SCORE)
BESIDE = 0.06  # Of the image's side, as is
COVERED = 0.08


class Evidence(NamedTuple):
    score: float
    chance: float  # The score that another place could reach with features like these.
    coverage: float  # Share of the features in the shared view that have an inlier near them.
    sharpness: float  # Share of the distinct spots beside the inliers that are inliers too.


def weigh(a: View, b: View, found: TwoView) -> Evidence:
    """A match counts by how unambiguous it is, and crowded matches count as the root of their number.

    So ceiling lights, door frames and chequerboards, which give many inliers between different places, say little.
    """
    inliers, spots_a, spots_b = found.inliers, spots(a), spots(b)
    here, there = spots_a[inliers.a], spots_b[inliers.b]
    columns, rows = ((part * CELLS_PER_SIDE).astype(int).clip(0) for part in (here.real, here.imag))
    cells = np.bincount(rows * (columns.max() + 1) + columns, np.minimum(inliers.quality / FULL_QUALITY, 1) ** 2)
    chance = np.interp(np.sort(inliers.runner_up)[len(here) // 2], *CHANCE_BY_RUNNER_UP)
    coverages, sharpnesses = zip(
        _spread(spots_a, here, there, found.zoom, complex(*b.size) / side(b)),
        _spread(spots_b, there, here, 1 / found.zoom, complex(*a.size) / side(a)),
        strict=True,
    )
    return Evidence(float(np.sqrt(cells).sum()), float(chance), min(coverages), sum(sharpnesses) / 2)


@compiled
def _spread(everywhere: Array, here: Array, there: Array, zoom: complex, far_corner: complex) -> tuple[float, float]:
    """Coverage and sharpness in one image. A feature is in the shared view if its nearest inlier's motion says so."""
    x, y = everywhere.real.copy(), everywhere.imag.copy()
    least, nearest = np.full(len(x), np.inf, np.float32), np.zeros(len(x), np.int32)
    for k in range(len(here)):
        inlier = here[k]
        for i in range(len(x)):
            apart = (x[i] - inlier.real) ** 2 + (y[i] - inlier.imag) ** 2
            nearest[i] = np.int32(k) if apart < least[i] else nearest[i]
            least[i] = apart if apart < least[i] else least[i]
    shared = covered = 0
    for i in range(len(x)):
        moved = (everywhere[i] - here[nearest[i]]) * zoom + there[nearest[i]]
        inside = (moved.real > 0) & (moved.real < far_corner.real) & (moved.imag > 0) & (moved.imag < far_corner.imag)
        shared += inside
        covered += inside & (least[i] < COVERED**2)
    others, matched, around = 0, 0, everywhere[least < BESIDE**2]
    around = around[distinct(around)]
    for inlier in here:
        others += _count_beside(inlier, around) - 1
        matched += _count_beside(inlier, here) - 1
    return covered / max(1, shared), matched / max(1, others)


@compiled
def _count_beside(centre: complex, others: Array) -> int:
    count = 0
    for i in range(len(others)):
        count += squared(others[i] - centre) < BESIDE**2
    return count
