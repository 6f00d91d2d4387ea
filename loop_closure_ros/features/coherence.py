"""Keeping the matches whose neighbours move with them.

An epipolar line constrains a match in one dimension only, so chance matches fit it easily. True matches also agree
with those around them on a local rotation and scale, which chance matches almost never do.
"""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.records.keyframes import View

REACH = 0.2  # Of the image's side: how far away a neighbour may be.
NEAREST = 0.012  # Of the image's side: anything closer is the same corner at another scale.
MAX_ZOOM = 2.5
SLACK = 0.2  # Of the distance to the neighbour: room for perspective and parallax.
BESIDE = 0.06  # Of the image's side: about the spacing of the inliers in a poor true match.
MOST_NEIGHBOURS = 12
MIN_SUPPORT = 4


def side(view: View) -> float:
    """The side of a square as large as the image: the unit that makes thresholds independent of resolution."""
    return float(view.size[0] * view.size[1]) ** 0.5


def normalised_keypoints(view: View) -> Array:
    """Feature positions as complex numbers, in units of the image's side."""
    return (np.ascontiguousarray(view.features.pixels, np.float32) / side(view)).view(np.complex64)[:, 0]


@compiled
def coherent(a: Array, b: Array) -> Array:
    """Which matches are supported, given their normalised keypoints. The best should come first."""
    kept, near = np.zeros(len(a), np.bool_), np.empty(len(a), np.bool_)
    ax, ay, bx, by = a.real.copy(), a.imag.copy(), b.real.copy(), b.imag.copy()
    from_a, from_b = np.empty(MOST_NEIGHBOURS, a.dtype), np.empty(MOST_NEIGHBOURS, a.dtype)
    reach, zoom, nearest = np.float32(REACH**2), np.float32(MAX_ZOOM**2), np.float32(NEAREST**2)
    for i in range(len(a)):
        for j in range(len(a)):
            la, lb = (ax[j] - ax[i]) ** 2 + (ay[j] - ay[i]) ** 2, (bx[j] - bx[i]) ** 2 + (by[j] - by[i]) ** 2
            near[j] = (max(la, lb) < min(reach, min(la, lb) * zoom)) & (la > nearest)
        found = 0
        for j in range(len(a)):
            if near[j]:
                from_a[found], from_b[found], fresh = a[j] - a[i], b[j] - b[i], True
                for k in range(found):
                    fresh &= squared(from_a[found] - from_a[k]) > NEAREST**2
                found += fresh
                if found == MOST_NEIGHBOURS:
                    break
        for j in range(found if found >= MIN_SUPPORT else 0):
            turn, support = from_b[j] * from_a[j].conjugate() * (1 / squared(from_a[j])), 0
            for k in range(found):
                support += squared(turn * from_a[k] - from_b[k]) < SLACK**2 * squared(from_b[k])
            if support >= MIN_SUPPORT:
                kept[i] = True
                break
    return kept


@compiled
def squared(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@compiled
def distinct(keypoints: Array) -> Array:
    """Which keypoints are the first at their place. A corner found at three scales is still one piece of evidence."""
    kept = np.ones(len(keypoints), np.bool_)
    x, y = keypoints.real.copy(), keypoints.imag.copy()
    for i in range(len(keypoints)):
        if kept[i]:
            later, later_x, later_y = kept[i + 1 :], x[i + 1 :], y[i + 1 :]
            for j in range(len(later)):
                later[j] &= (later_x[j] - x[i]) ** 2 + (later_y[j] - y[i]) ** 2 >= np.float32(NEAREST**2)
    return kept


@compiled
def overlap(keypoints: Array, matched: Array) -> float:
    """The share of an image's keypoints that lie among those that another image has matched."""
    x, y = keypoints.real.copy(), keypoints.imag.copy()
    among = np.zeros(len(x), np.bool_)
    for centre in matched:
        for i in range(len(x)):
            among[i] |= (x[i] - centre.real) ** 2 + (y[i] - centre.imag) ** 2 < np.float32(BESIDE**2)
    return among.sum() / max(1, len(x))
