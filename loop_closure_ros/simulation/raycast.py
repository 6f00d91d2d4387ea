"""The renderer's inner loops.

A ray is a point (x, y) on the plane z = 1 of its tile's frame. A panel's homography takes (x, y, 1) to (a, b, c):
the ray meets the panel at the share a / c of its width and b / c of its height, at the depth 1 / c.
"""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.simulation.textures import REDUCTIONS

TILE = 16  # Pixels along the side of a square that shares one list of panels.
SIDE = TILE + 2  # With a margin of one pixel, in which to find outlines.
EDGE_SAMPLES = 8  # Rays through a pixel that an outline crosses.
SKY = 200.0
MAX_SQUARED_FOOTPRINT = 2.0  # A pixel spans from 0.7 to 1.4 texels of the copy that it is drawn from.


@compiled
def cast(
    tiles: Array, bounds: Array, steps: Array, frames: Array, homographies: Array, layout: Array, texels: Array
) -> tuple[Array, Array]:
    """Return brightness and depth, which is 0 where nothing is hit.

    For each tile, `tiles` holds the x and the y of its SIDE x SIDE rays, `bounds` their least and greatest values,
    `steps` their spacing, and `frames` which set of `homographies` is in their frame. `layout` holds where each
    panel's ripmap starts in `texels`, and its first copy's size.
    """
    shape = (TILE * tiles.shape[0], TILE * tiles.shape[1])
    image = np.empty(shape, np.float32)
    depth = np.empty(shape, np.float32)
    buffer = np.empty(len(layout), np.int64)
    outline = np.empty(TILE**2, np.int64)
    seen = np.empty((5, EDGE_SAMPLES * TILE**2), np.float32)
    samples = np.empty((2, EDGE_SAMPLES * TILE**2), np.float32)
    hits = seen[0]
    inverse_depths = seen[3]
    greys = seen[4]
    for row, column in np.ndindex(*steps.shape):
        top, left = row * TILE - 1, column * TILE - 1
        rays = tiles[row, column]
        H = homographies[frames[row, column]]
        step = float(steps[row, column])
        panels = _cull(H, bounds[row, column], buffer)
        _trace(rays, SIDE**2, H, panels, seen)
        _shade(seen, SIDE**2, step, H, layout, texels)
        count = 0
        for i in range(1, TILE + 1):
            for j in range(1, TILE + 1):
                n = i * SIDE + j
                image[top + i, left + j] = greys[n]
                depth[top + i, left + j] = 1 / inverse_depths[n] if hits[n] >= 0 else 0
                if len(panels) and not hits[n] == hits[n - 1] == hits[n + 1] == hits[n - SIDE] == hits[n + SIDE]:
                    outline[count] = n
                    count += 1
        if count:
            _scatter(rays, outline[:count], samples)
            _trace(samples, count * EDGE_SAMPLES, H, panels, seen)
            _shade(seen, count * EDGE_SAMPLES, step, H, layout, texels)
            for e, n in enumerate(outline[:count]):
                image[top + n // SIDE, left + n % SIDE] = greys[e * EDGE_SAMPLES : (e + 1) * EDGE_SAMPLES].mean()
    return image, depth


@compiled
def _span(p: float, q: float, r: float, box: Array) -> tuple[float, float]:
    """The least and greatest value of `p x + q y + r` over a box."""
    x0, x1 = p * box[0], p * box[2]
    y0, y1 = q * box[1], q * box[3]
    return min(x0, x1) + min(y0, y1) + r, max(x0, x1) + max(y0, y1) + r


@compiled
def _cull(H: Array, box: Array, panels: Array) -> Array:
    """The panels that rays within `box` may see, listed in the buffer `panels`."""
    count = 0
    backdrop = 0.0
    for k in range(len(H)):
        least = greatest = np.inf
        for axis in range(2):
            p, q, r = H[k, axis, 0], H[k, axis, 1], H[k, axis, 2]
            near = _span(p, q, r, box)
            far = _span(H[k, 2, 0] - p, H[k, 2, 1] - q, H[k, 2, 2] - r, box)
            least = min(least, near[0], far[0])
            greatest = min(greatest, near[1], far[1])
        if greatest > 0:
            panels[count] = k
            count += 1
            if least > 0:  # It fills the box, and hides whatever is further.
                backdrop = max(backdrop, _span(H[k, 2, 0], H[k, 2, 1], H[k, 2, 2], box)[0])
    kept = 0
    for k in panels[:count]:
        if _span(H[k, 2, 0], H[k, 2, 1], H[k, 2, 2], box)[1] >= backdrop:
            panels[kept] = k
            kept += 1
    return panels[:kept]


@compiled
def _trace(rays: Array, count: int, H: Array, panels: Array, seen: Array) -> None:
    """Fill `seen` with the first panel that each ray meets (-1 for none), the two shares, and 1 / depth."""
    xs, ys = rays[0], rays[1]
    hits = seen[0]
    us, vs = seen[1], seen[2]
    inverse_depths = seen[3]
    hits[:count] = -1
    inverse_depths[:count] = 0
    for k in panels:
        ax, ay, a0 = H[k, 0, 0], H[k, 0, 1], H[k, 0, 2]
        bx, by, b0 = H[k, 1, 0], H[k, 1, 1], H[k, 1, 2]
        cx, cy, c0 = H[k, 2, 0], H[k, 2, 1], H[k, 2, 2]
        for n in range(count):
            x, y = xs[n], ys[n]
            a = ax * x + ay * y + a0
            b = bx * x + by * y + b0
            c = cx * x + cy * y + c0
            if (c > inverse_depths[n]) & (a >= 0) & (a <= c) & (b >= 0) & (b <= c):
                hits[n] = k
                us[n] = a / c
                vs[n] = b / c
                inverse_depths[n] = c


@compiled
def _shade(seen: Array, count: int, step: float, H: Array, layout: Array, texels: Array) -> None:
    """Fill the last row of `seen` with the brightness of what `_trace` found."""
    hits = seen[0]
    us, vs = seen[1], seen[2]
    inverse_depths = seen[3]
    greys = seen[4]
    last = -1
    start = stride = width = height = 0
    for n in range(count):
        k = int(hits[n])
        u, v = us[n], vs[n]
        if k < 0:
            greys[n] = SKY
            continue
        if k != last or n % (4 * SIDE) == 0:
            z = step / inverse_depths[n]
            cx, cy = H[k, 2, 0], H[k, 2, 1]
            left, width = _copy_for(layout[k, 1], (H[k, 0, 0] - u * cx) * z, (H[k, 0, 1] - u * cy) * z)
            top, height = _copy_for(layout[k, 2], (H[k, 1, 0] - v * cx) * z, (H[k, 1, 1] - v * cy) * z)
            last = k
            stride = 2 * layout[k, 1]
            start = layout[k, 0] + top * stride + left
        x = min(max(u * width - 0.5, 0.0), width - 1.0)
        y = min(max(v * height - 0.5, 0.0), height - 1.0)
        at = start + int(y) * stride + int(x)
        x -= int(x)
        y -= int(y)
        # Unsigned indices spare the test for counting from the end.
        upper = texels[np.uint64(at)] * (1 - x) + texels[np.uint64(at + 1)] * x
        lower = texels[np.uint64(at + stride)] * (1 - x) + texels[np.uint64(at + stride + 1)] * x
        greys[n] = upper + (lower - upper) * y


@compiled
def _copy_for(side: int, along_x: float, along_y: float) -> tuple[int, int]:
    """Start and length, along one axis of a ripmap, of the copy for a pixel that spans these shares of the panel."""
    squared = (along_x**2 + along_y**2) * side**2
    size = side
    while squared > MAX_SQUARED_FOOTPRINT and size > side >> REDUCTIONS:
        squared /= 4
        size >>= 1
    return 2 * (side - size), size


@compiled
def _scatter(rays: Array, pixels: Array, samples: Array) -> None:
    """Spread rays over each of the pixels, no two in one row or column, so that outlines move smoothly."""
    for e, n in enumerate(pixels):
        for s in range(EDGE_SAMPLES):
            across = (s + 0.5) / EDGE_SAMPLES - 0.5
            down = (3 * s % EDGE_SAMPLES + 0.5) / EDGE_SAMPLES - 0.5
            for axis in range(2):
                right = rays[axis, n + 1] - rays[axis, n - 1]
                below = rays[axis, n + SIDE] - rays[axis, n - SIDE]
                samples[axis, e * EDGE_SAMPLES + s] = rays[axis, n] + (across * right + down * below) / 2
