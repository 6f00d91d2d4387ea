"""How much a set of inliers says, and whether the rest of the view agrees."""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.features.coherence import BESIDE, carried, distinct, nearest_of, squared_distance
from loop_closure_ros.features.correspondences import Correspondences
from loop_closure_ros.features.keypoints import Surface, surfaces
from loop_closure_ros.features.kinds import TYPES, type_of
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.records.loops import Evidence

CELLS_PER_SIDE = 12  # Matches within one cell are mostly of one object.
FULL_QUALITY = 0.4  # A match that passes Lowe's ratio test at 0.6 counts whole.
CHANCE_SCORE = 4.0  # Below it, a match says nothing with any type of features.
PLAIN_CHANCE_SCORE = 20.0  # What a look-alike reaches with plain features.
COVERED = 0.08  # Of the image's side: how far an inlier speaks for the features around it.
ONE_OBJECT = 1 / 3  # Of the image's usable area: what a poster, a cart or a person may fill.


def weigh_inliers(a: View, b: View, found: Correspondences, min_coverage: float) -> Evidence:
    """A match counts by how unambiguous it is, and crowded matches count as the root of their number.

    So ceiling lights, door frames and chequerboards, which give many inliers between different places, say little.
    How well features repeat beside the inliers says how much of the shared view should have matched.
    """
    inliers = found.inliers
    surface_a, surface_b = surfaces(a, b)
    here, there = surface_a.keypoints[inliers.a], surface_b.keypoints[inliers.b]
    cells = np.bincount(_cells(surface_a)[inliers.a], np.minimum(inliers.quality / FULL_QUALITY, 1) ** 2)
    kind = TYPES[type_of(a.features.kind)]
    runner_up = np.sort(inliers.runner_up)[len(here) // 2]
    chance = np.interp(runner_up, kind.runner_up, (PLAIN_CHANCE_SCORE, kind.chance))
    score = np.sqrt(cells).sum() * np.interp(runner_up, kind.runner_up, (kind.plain_worth, 1))

    coverage_a, repeatability_a, overlap = _spread(surface_a, surface_b, here, there, found.turn)
    coverage_b, repeatability_b, _ = _spread(
        surface_b, surface_a, there, here, np.ascontiguousarray(found.turn.T) / found.zoom**2
    )
    sharpness = (repeatability_a + repeatability_b) / 2 / kind.full_repeatability
    uncovered = _missing(min(coverage_a, coverage_b), min_coverage * min(1, sharpness))
    # Bare walls cannot speak against a match. So sharp inliers must also fill more of one image than an object would.
    extent = max(_extent(surface_a, inliers.a), _extent(surface_b, inliers.b))
    one_object = ONE_OBJECT * _usable_area(surface_a, surface_b)
    confined = _missing(extent, one_object * sharpness) if min_coverage else 0.0
    return Evidence(float(score), float(chance), max(uncovered, confined), overlap)


def _missing(share: float, needed: float) -> float:
    return 1 - share / needed if share < needed else 0.0


def _extent(surface: Surface, chosen: Array) -> float:
    """The area of a rectangle over which points would have the covariance of these."""
    x, y = surface.flattened()
    return 12 * float(np.sqrt(max(0.0, np.linalg.det(np.cov(x[chosen], y[chosen])))))


def _usable_area(a: Surface, b: Surface) -> float:
    """That of the box around both views' keypoints, which leaves out a bonnet or a mask but hardly a bare wall."""
    width, height = np.ptp(np.hstack([a.flattened(), b.flattened()]), axis=1)
    return min(1.0, float(width * height))


def _cells(surface: Surface) -> Array:
    columns, rows = (np.maximum((each * CELLS_PER_SIDE).astype(int), 0) for each in surface.flattened())
    return rows * (columns.max() + 1) + columns


def _spread(own: Surface, other: Surface, here: Array, there: Array, turn: Array) -> tuple[float, float, float]:
    """Three shares in one image: of the shared view's textured area that has an inlier near it, of the keypoints
    beside the inliers that are inliers too, and of all keypoints that are beside an inlier.

    A feature is in the shared view if the motion of its nearest inlier says so.
    """
    nearest, apart = nearest_of(own.keypoints, here)
    shared = other.sees(carried(own.keypoints, nearest, here, there, turn))
    around = own.keypoints.compress(apart < BESIDE**2, 0)
    others = _pairs_beside(here, around.compress(distinct(around), 0)) - len(here)
    repeatability = (_pairs_beside(here, here) - len(here)) / max(1, others)
    return _coverage(_cells(own), shared, apart), repeatability, len(around) / len(apart)


@compiled
def _coverage(cells: Array, shared: Array, apart: Array) -> float:
    """Each cell that has features counts once, or one busy object would outweigh a bare room."""
    counts = np.bincount(cells)
    area = covered = 0.0
    for i in range(len(cells)):
        weight = shared[i] / counts[cells[i]]
        area += weight
        covered += weight * (apart[i] < COVERED**2)
    return covered / max(1e-9, area)


@compiled
def _pairs_beside(centres: Array, others: Array) -> int:
    x, y, z = others[:, 0].copy(), others[:, 1].copy(), others[:, 2].copy()
    count = 0
    for k in range(len(centres)):
        centre = centres[k, 0], centres[k, 1], centres[k, 2]
        for i in range(len(x)):
            count += int(squared_distance((x[i], y[i], z[i]), centre) < np.float32(BESIDE**2))
    return count
