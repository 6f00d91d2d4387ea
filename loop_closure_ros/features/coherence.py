"""Keeping the matches whose neighbours move with them.

An epipolar line constrains a match in one dimension only, so chance matches fit it easily. True matches also agree
with those around them on a local rotation and scale, which chance matches almost never do.
"""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.geometry.triangulation import Vector, cross, dot

REACH = 0.2  # Of the image's side: how far away a neighbour may be.
NEAREST = 0.012  # Of the image's side: anything closer is the same corner at another scale.
MAX_ZOOM = 2.5
SLACK = 0.2  # Of the distance to the neighbour: room for perspective and parallax.
BESIDE = 0.06  # Of the image's side: about the spacing of the inliers in a poor true match.
MOST_NEIGHBOURS = 12
MIN_SUPPORT = 4
BLOCK = 64  # Matches that are searched for neighbours at a time, until there are enough.


@compiled
def coherent(a: Array, b: Array, on_sphere: bool) -> Array:
    """Which matches are supported, given their normalised keypoints. The best should come first."""
    kept = np.zeros(len(a), np.bool_)
    near = np.empty(BLOCK, np.bool_)
    ax, ay, az = a[:, 0].copy(), a[:, 1].copy(), a[:, 2].copy()
    bx, by, bz = b[:, 0].copy(), b[:, 1].copy(), b[:, 2].copy()
    from_a = np.empty(MOST_NEIGHBOURS, np.complex64)
    from_b = np.empty(MOST_NEIGHBOURS, np.complex64)
    reach = np.float32(REACH**2)
    zoom = np.float32(MAX_ZOOM**2)
    nearest = np.float32(NEAREST**2)
    for i in range(len(a)):
        here, there = (ax[i], ay[i], az[i]), (bx[i], by[i], bz[i])
        found = start = 0
        while start < len(a) and found < MOST_NEIGHBOURS:
            count = min(BLOCK, len(a) - start)
            for n in range(count):
                j = np.uint64(start + n)  # Unsigned indices spare the test for counting from the end.
                la = squared_distance((ax[j], ay[j], az[j]), here)
                lb = squared_distance((bx[j], by[j], bz[j]), there)
                near[n] = (max(la, lb) < min(reach, min(la, lb) * zoom)) & (la > nearest)
            for n in range(count):
                if near[n] and found < MOST_NEIGHBOURS:
                    j = np.uint64(start + n)
                    from_a[found] = _offset(here, (ax[j], ay[j], az[j]), on_sphere)
                    from_b[found] = _offset(there, (bx[j], by[j], bz[j]), on_sphere)
                    fresh = True
                    for k in range(found):
                        fresh &= squared(from_a[found] - from_a[k]) > NEAREST**2
                    found += fresh
            start += BLOCK
        for n in range(found if found >= MIN_SUPPORT else 0):
            turn = from_b[n] * from_a[n].conjugate() * (1 / squared(from_a[n]))
            support = 0
            for k in range(found):
                support += squared(turn * from_a[k] - from_b[k]) < SLACK**2 * squared(from_b[k])
            if support >= MIN_SUPPORT:
                kept[i] = True
                break
    return kept


@compiled
def _offset(centre: Vector, point: Vector, on_sphere: bool) -> complex:
    """From one keypoint to another. On a sphere it is in the tangent plane, at any roll."""
    if not on_sphere:
        return complex(point[0] - centre[0], point[1] - centre[1])
    level = np.sqrt(centre[0] ** 2 + centre[2] ** 2)
    right = centre[2] / level, 0.0, -centre[0] / level
    return complex(dot(right, point), dot(cross(centre, right), point) / np.sqrt(dot(centre, centre)))


@compiled
def squared(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@compiled
def squared_distance(a: Vector, b: Vector) -> float:
    return (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2


@compiled
def distinct(keypoints: Array) -> Array:
    """Which keypoints are the first at their place. A corner found at three scales is still one piece of evidence."""
    kept = np.ones(len(keypoints), np.bool_)
    x = keypoints[:, 0].copy()
    y = keypoints[:, 1].copy()
    z = keypoints[:, 2].copy()
    for i in range(len(keypoints)):
        if kept[i]:
            own = x[i], y[i], z[i]
            later = kept[i + 1 :]
            later_x = x[i + 1 :]
            later_y = y[i + 1 :]
            later_z = z[i + 1 :]
            for j in range(len(later)):
                later[j] &= squared_distance((later_x[j], later_y[j], later_z[j]), own) >= np.float32(NEAREST**2)
    return kept


@compiled
def nearest_of(keypoints: Array, others: Array) -> tuple[Array, Array]:
    """For each keypoint, the index of the nearest of the others, and its squared distance."""
    x = keypoints[:, 0].copy()
    y = keypoints[:, 1].copy()
    z = keypoints[:, 2].copy()
    least = np.full(len(x), np.inf, np.float32)
    nearest = np.zeros(len(x), np.int32)
    for k in range(len(others)):
        other = others[k, 0], others[k, 1], others[k, 2]
        for i in range(len(x)):
            apart = squared_distance((x[i], y[i], z[i]), other)
            nearest[i] = np.int32(k) if apart < least[i] else nearest[i]
            least[i] = apart if apart < least[i] else least[i]
    return nearest, least


@compiled
def carried(keypoints: Array, guides: Array, here: Array, there: Array, turn: Array) -> Array:
    """Where each keypoint lies in another view, if it moves with its guide among the matches from here to there."""
    moved = np.empty((len(keypoints), 3))
    for i, k in enumerate(guides):
        x = keypoints[i, 0] - here[k, 0]
        y = keypoints[i, 1] - here[k, 1]
        z = keypoints[i, 2] - here[k, 2]
        for axis in range(3):
            moved[i, axis] = there[k, axis] + turn[axis, 0] * x + turn[axis, 1] * y + turn[axis, 2] * z
    return moved


@compiled
def overlap(keypoints: Array, matched: Array) -> float:
    """The share of an image's keypoints that lie among those that another image has matched."""
    x = keypoints[:, 0].copy()
    y = keypoints[:, 1].copy()
    z = keypoints[:, 2].copy()
    among = np.zeros(len(x), np.bool_)
    for k in range(len(matched)):
        centre = matched[k, 0], matched[k, 1], matched[k, 2]
        for i in range(len(x)):
            among[i] |= squared_distance((x[i], y[i], z[i]), centre) < np.float32(BESIDE**2)
    return among.sum() / max(1, len(x))
