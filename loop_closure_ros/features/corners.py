"""Harris corners to a fraction of a pixel, ranked so that they spread over the image."""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import Array

MIN_STRENGTH = 3.0  # Squared grey levels per two pixels; sensor noise and JPEG blocks stay below it.
CELLS = 24
SPREAD = 0.5  # 0 ranks by strength alone; 1 gives every cell about the same share.


@compiled
def corner_strength(image: Array) -> Array:
    """Determinant over trace of the structure tensor, in a 5 x 5 binomial window. Zero within 3 pixels of the edge."""
    height, width = image.shape
    strength = np.zeros((height, width), np.float32)
    inner = max(0, width - 2)
    four = np.float32(4)
    six = np.float32(6)
    products = np.zeros((3, 5, inner), np.float32)  # The last five rows of xx, yy and xy.
    summed = np.zeros((3, inner), np.float32)
    for y in range(1, height - 1):
        above = image[y - 1]
        here = image[y]
        below = image[y + 1]
        xx, yy, xy = products[0, y % 5], products[1, y % 5], products[2, y % 5]
        for x in range(inner):
            dx = np.float32(here[x + 2]) - np.float32(here[x])
            dy = np.float32(below[x + 1]) - np.float32(above[x + 1])
            xx[x], yy[x], xy[x] = dx * dx, dy * dy, dx * dy
        if y < 5:
            continue
        for part in range(3):
            rows, out = products[part], summed[part]
            r0 = rows[y % 5]
            r1 = rows[(y + 4) % 5]
            r2 = rows[(y + 3) % 5]
            r3 = rows[(y + 2) % 5]
            r4 = rows[(y + 1) % 5]
            for x in range(inner):
                out[x] = r0[x] + r4[x] + four * (r1[x] + r3[x]) + six * r2[x]
        xx = summed[0]
        yy = summed[1]
        xy = summed[2]
        out = strength[y - 2]
        for x in range(inner - 4):
            a = xx[x] + xx[x + 4] + four * (xx[x + 1] + xx[x + 3]) + six * xx[x + 2]
            b = yy[x] + yy[x + 4] + four * (yy[x + 1] + yy[x + 3]) + six * yy[x + 2]
            c = xy[x] + xy[x + 4] + four * (xy[x + 1] + xy[x + 3]) + six * xy[x + 2]
            out[x + 3] = (a * b - c * c) / (np.float32(256) * (a + b + np.float32(1)))
    return strength


@compiled
def find_peaks(strength: Array, border: int) -> tuple[Array, Array]:
    """Positions (N, 2) and strengths of the local maxima that are at least `border` pixels inside."""
    height, width = strength.shape
    peaks = np.empty((height * width // 4, 3), np.float32)
    span = max(0, width - 2 * border)
    flags = np.zeros((span + 7) // 8 * 8, np.uint8)
    groups = flags.view(np.uint64)
    count = 0
    least = np.float32(MIN_STRENGTH)
    for y in range(border, height - border):
        up = strength[y - 1, border - 1 :]
        mid = strength[y, border - 1 :]
        down = strength[y + 1, border - 1 :]
        for x in range(span):
            value = mid[x + 1]
            before = (value > up[x]) & (value > up[x + 1]) & (value > up[x + 2]) & (value > mid[x])
            after = (value >= mid[x + 2]) & (value >= down[x]) & (value >= down[x + 1]) & (value >= down[x + 2])
            flags[x] = before & after & (value > least)
        for group in range(len(groups)):
            if groups[group]:
                for x in range(8 * group, 8 * group + 8):
                    peaks[count, 0], peaks[count, 1] = x + border, y
                    count += flags[x]
    for k in range(count):
        x, y = int(peaks[k, 0]), int(peaks[k, 1])
        value = peaks[k, 2] = strength[y, x]
        left = strength[y, x - 1]
        right = strength[y, x + 1]
        top = strength[y - 1, x]
        bottom = strength[y + 1, x]
        peaks[k, 0] += (right - left) / (2 * (2 * value - left - right))
        peaks[k, 1] += (bottom - top) / (2 * (2 * value - top - bottom))
    return peaks[:count, :2].copy(), peaks[:count, 2].copy()


def strongest(pixels: Array, strengths: Array, shape: tuple[int, ...], count: int) -> Array:
    """Indices of the best `count` corners, best first.

    Strength is judged against the corner's own part of the image. This normalises contrast: a dim wall keeps its
    corners beside a chequerboard or a lamp.
    """
    side = np.sqrt(shape[0] * shape[1] / CELLS)
    columns = max(1, round(shape[1] / side))
    rows = max(1, round(shape[0] / side))
    cell = (pixels[:, 1] * (rows / shape[0])).astype(int) * columns + (pixels[:, 0] * (columns / shape[1])).astype(int)
    demerit = np.bincount(cell, strengths)[cell] ** SPREAD / strengths
    best = np.argpartition(demerit, count)[:count] if len(demerit) > count else np.arange(len(demerit))
    return best[np.argsort(demerit[best], kind="stable")]
