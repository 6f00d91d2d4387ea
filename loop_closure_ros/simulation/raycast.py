"""The renderer's inner loops.

A ray is a point (x, y) on the plane z = 1 of the optical frame. A panel's homography takes (x, y, 1) to (a, b, c):
the ray meets the panel at the share a / c of its width and b / c of its height, at the depth 1 / c.
"""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.simulation.textures import REDUCTIONS

TILE = 16  # Pixels along the side of a square that shares one list of panels.
EDGE_SAMPLES = 4  # Rays along the side of a pixel that an outline crosses.
SKY = 200.0
MAX_SQUARED_FOOTPRINT = 2.0  # A pixel spans from 0.7 to 1.4 texels of the copy that it is drawn from.


@compiled
def cast(rays: Array, bounds: Array, homographies: Array, layout: Array, texels: Array) -> tuple[Array, Array]:
    """Return brightness and depth, which is 0 where nothing is hit.

    `rays` holds x, y and the step to the next pixel, with a margin of one pixel. `bounds` holds each tile's least and
    greatest x and y. `layout` holds where each panel's ripmap starts in `texels`, and its first copy's width and height.
    """
    height, width = rays.shape[0] - 2, rays.shape[1] - 2
    image, depth = np.zeros((height, width), np.float32), np.zeros((height, width), np.float32)
    panels, hits = np.empty(len(homographies), np.int64), np.empty((TILE + 2, TILE + 2), np.int64)
    for top in range(0, height, TILE):
        for left in range(0, width, TILE):
            rows, columns = min(TILE, height - top), min(TILE, width - left)
            count, covered = _cull(homographies, bounds[top // TILE, left // TILE], panels)
            if count == 1 and covered:
                _fill(rays, homographies, layout, texels, panels[0], image, depth, top, left, rows, columns)
                continue
            for i in range(rows + 2):
                for j in range(columns + 2):
                    x, y = rays[top + i, left + j, 0], rays[top + i, left + j, 1]
                    hits[i, j] = _nearest(homographies, panels, count, x, y)
            for i in range(1, rows + 1):
                first = 1
                for j in range(1, columns + 1):
                    if j == columns or hits[i, j + 1] != hits[i, j]:
                        row, column, run = top + i - 1, left + first - 1, j - first + 1
                        _fill(rays, homographies, layout, texels, hits[i, j], image, depth, row, column, 1, run)
                        first = j + 1
                for j in range(1, columns + 1):
                    if not hits[i, j] == hits[i - 1, j] == hits[i + 1, j] == hits[i, j - 1] == hits[i, j + 1]:
                        grey = _blend(rays, homographies, layout, texels, panels, count, top + i, left + j)
                        image[top + i - 1, left + j - 1] = grey
    return image, depth


@compiled
def _span(p: float, q: float, r: float, box: Array) -> tuple[float, float]:
    """The least and greatest value of `p x + q y + r` over a box."""
    x0, x1, y0, y1 = p * box[0], p * box[2], q * box[1], q * box[3]
    return min(x0, x1) + min(y0, y1) + r, max(x0, x1) + max(y0, y1) + r


@compiled
def _cull(H: Array, box: Array, panels: Array) -> tuple[int, bool]:
    """List the panels that rays within `box` may see. Return how many, and whether one of them fills the box."""
    count, backdrop = 0, 0.0
    for k in range(len(H)):
        least, greatest = np.inf, np.inf
        for axis in range(2):
            p, q, r = H[k, axis, 0], H[k, axis, 1], H[k, axis, 2]
            near, far = _span(p, q, r, box), _span(H[k, 2, 0] - p, H[k, 2, 1] - q, H[k, 2, 2] - r, box)
            least, greatest = min(least, near[0], far[0]), min(greatest, near[1], far[1])
        if greatest > 0:
            panels[count] = k
            count += 1
            if least > 0:
                backdrop = max(backdrop, _span(H[k, 2, 0], H[k, 2, 1], H[k, 2, 2], box)[0])
    kept = 0
    for k in panels[:count]:
        if _span(H[k, 2, 0], H[k, 2, 1], H[k, 2, 2], box)[1] >= backdrop:
            panels[kept] = k
            kept += 1
    return kept, backdrop > 0


@compiled
def _nearest(H: Array, panels: Array, count: int, x: float, y: float) -> int:
    """The panel that a ray meets first, or -1."""
    best, nearness = -1, 0.0
    for n in range(count):
        k = panels[n]
        a = H[k, 0, 0] * x + H[k, 0, 1] * y + H[k, 0, 2]
        b = H[k, 1, 0] * x + H[k, 1, 1] * y + H[k, 1, 2]
        c = H[k, 2, 0] * x + H[k, 2, 1] * y + H[k, 2, 2]
        if (c > nearness) & (a >= 0) & (a <= c) & (b >= 0) & (b <= c):
            best, nearness = k, c
    return best


@compiled
def _copy_for(side: int, along_x: float, along_y: float) -> tuple[int, int]:
    """Start and length, along one axis of a ripmap, of the copy for a pixel that spans these shares of the panel."""
    squared, size = (along_x**2 + along_y**2) * side**2, side
    while squared > MAX_SQUARED_FOOTPRINT and size > side >> REDUCTIONS:
        squared, size = squared / 4, size >> 1
    return 2 * (side - size), size


@compiled
def _patch(H: Array, layout: Array, k: int, x: float, y: float, step: float) -> tuple[int, int, int, int]:
    """Start, row stride, width and height of the copy of panel `k`'s texture that suits a ray."""
    z = 1 / (H[k, 2, 0] * x + H[k, 2, 1] * y + H[k, 2, 2])
    u, v = (H[k, 0, 0] * x + H[k, 0, 1] * y + H[k, 0, 2]) * z, (H[k, 1, 0] * x + H[k, 1, 1] * y + H[k, 1, 2]) * z
    z *= step
    left, width = _copy_for(layout[k, 1], (H[k, 0, 0] - u * H[k, 2, 0]) * z, (H[k, 0, 1] - u * H[k, 2, 1]) * z)
    top, height = _copy_for(layout[k, 2], (H[k, 1, 0] - v * H[k, 2, 0]) * z, (H[k, 1, 1] - v * H[k, 2, 1]) * z)
    return layout[k, 0] + top * 2 * layout[k, 1] + left, 2 * layout[k, 1], width, height


@compiled
def _shade(
    H: Array, texels: Array, k: int, patch: tuple[int, int, int, int], x: float, y: float
) -> tuple[float, float]:
    """Brightness and depth of panel `k` along a ray."""
    start, stride, width, height = patch
    z = 1 / (H[k, 2, 0] * x + H[k, 2, 1] * y + H[k, 2, 2])
    u = min(max((H[k, 0, 0] * x + H[k, 0, 1] * y + H[k, 0, 2]) * z * width - 0.5, 0.0), width - 1.0)
    v = min(max((H[k, 1, 0] * x + H[k, 1, 1] * y + H[k, 1, 2]) * z * height - 0.5, 0.0), height - 1.0)
    column, row = int(u), int(v)
    at, u, v = start + row * stride + column, u - column, v - row
    upper = texels[np.uint64(at)] * (1 - u) + texels[np.uint64(at + 1)] * u
    lower = texels[np.uint64(at + stride)] * (1 - u) + texels[np.uint64(at + stride + 1)] * u
    return upper + (lower - upper) * v, z


@compiled
def _fill(
    rays: Array,
    H: Array,
    layout: Array,
    texels: Array,
    k: int,
    image: Array,
    depth: Array,
    top: int,
    left: int,
    rows: int,
    columns: int,
) -> None:
    """Draw a rectangle of pixels that all see panel `k`."""
    if k < 0:
        image[top : top + rows, left : left + columns] = SKY
        return
    middle = rays[top + 1 + rows // 2, left + 1 + columns // 2]
    patch = _patch(H, layout, k, middle[0], middle[1], middle[2])
    for i in range(np.uint64(top), np.uint64(top + rows)):
        line, greys, depths = rays[i + 1, left + 1 :], image[i, left:], depth[i, left:]
        for j in range(columns):
            if np.isfinite(line[j, 0]):
                greys[j], depths[j] = _shade(H, texels, k, patch, line[j, 0], line[j, 1])


@compiled
def _blend(rays: Array, H: Array, layout: Array, texels: Array, panels: Array, count: int, i: int, j: int) -> float:
    """Mean brightness over the pixel of `rays[i, j]`."""
    total, last, patch = 0.0, -1, (0, 0, 0, 0)
    for n in range(EDGE_SAMPLES**2):
        # A sheared grid gives each sample a row and a column of its own, so that upright outlines move smoothly.
        across = ((n + 0.5) / EDGE_SAMPLES**2 - 0.5) / 2
        down = ((n % EDGE_SAMPLES * EDGE_SAMPLES + n // EDGE_SAMPLES + 0.5) / EDGE_SAMPLES**2 - 0.5) / 2
        x = rays[i, j, 0] + across * (rays[i, j + 1, 0] - rays[i, j - 1, 0])
        y = rays[i, j, 1] + down * (rays[i + 1, j, 1] - rays[i - 1, j, 1])
        k = _nearest(H, panels, count, x, y)
        if k >= 0 and k != last:
            last, patch = k, _patch(H, layout, k, x, y, rays[i, j, 2])
        total += SKY if k < 0 else _shade(H, texels, k, patch, x, y)[0]
    return total / EDGE_SAMPLES**2
