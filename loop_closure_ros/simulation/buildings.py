"""Walls, boxes and rooms to build scenes from, and the default scene. Equal seeds and sizes give equal textures."""

import math
from functools import lru_cache

from loop_closure_ros.simulation.scene import Panel, Point, Scene
from loop_closure_ros.simulation.textures import collage

Spot = tuple[float, float]
FLOOR_CONTRAST = 0.35
FACES = 6


def wall(start: Spot, end: Spot, seed: int, heights: tuple[float, float] = (0, 3), contrast: float = 1) -> Panel:
    """An upright panel between two spots on the floor plan."""
    bottom, top = heights
    texture = collage(math.dist(start, end), top - bottom, seed, contrast)
    return Panel((*start, top), (end[0] - start[0], end[1] - start[1], 0), (0, 0, bottom - top), texture)


def box(low: Point, high: Point, seed: int, contrast: float = 1) -> list[Panel]:
    """The six faces between two opposite corners: a crate from outside, a room from inside."""
    x0, y0, z0 = low
    x1, y1, z1 = high
    plan = [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]
    walls = [wall(plan[k - 1], plan[k], seed * FACES + k, (z0, z1), contrast) for k in range(4)]
    textures = [collage(x1 - x0, y1 - y0, seed * FACES + k, contrast * FLOOR_CONTRAST) for k in (4, 5)]
    levels = zip((z0, z1), textures, strict=True)
    return walls + [Panel((x0, y0, z), (x1 - x0, 0, 0), (0, y1 - y0, 0), texture) for z, texture in levels]


@lru_cache(maxsize=2)
def hall(seed: int = 0) -> Scene:
    """A hall of 14 x 11 m around a block, with pillars and crates on both sides of the route of `routes.laps`."""
    corners = [((-7, -5.5, 0), (7, 5.5, 3)), ((-2.6, -1.3, -0.1), (2.6, 1.3, 3.1))]
    for k in range(14):
        bearing = 2 * math.pi * (k + 0.3) / 14
        half = 0.3 + 0.06 * (k % 3)
        height = (3.1, 0.9, 1.7, 1.3)[k % 4]
        x, y = 6.2 * math.cos(bearing), 4.7 * math.sin(bearing)
        corners.append(((x - half, y - half, -0.1), (x + half, y + half, height)))
    return Scene(face for k, (low, high) in enumerate(corners) for face in box(low, high, 100 * seed + k))
