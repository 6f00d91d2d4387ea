"""A scene of flat textured panels, seen through any camera from any pose."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.lenses import unit
from loop_closure_ros.geometry.poses import Array, Pose, inverse
from loop_closure_ros.geometry.sphere import extent, facing
from loop_closure_ros.simulation.raycast import SIDE, TILE, cast
from loop_closure_ros.simulation.textures import ripmap

LENS_BLUR_PIXELS = 0.5
Point = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Panel:
    """A parallelogram that shows its texture on both sides."""

    corner: Point  # Where the texture's top left corner is.
    across: Point  # From there to its top right corner.
    down: Point  # And to its bottom left corner.
    texture: Array  # Grey, uint8.


class Scene:
    def __init__(self, panels: Iterable[Panel]) -> None:
        self.panels = tuple(panels)
        atlases = [ripmap(panel.texture) for panel in self.panels]
        starts = np.cumsum([0, *(atlas.size for atlas in atlases)])
        self._layout = np.array([(starts[k], a.shape[1] // 2, a.shape[0] // 2) for k, a in enumerate(atlases)])
        self._texels = np.concatenate([atlas.ravel() for atlas in atlases])
        self._spans = np.array([np.column_stack([p.across, p.down, p.corner]) for p in self.panels], dtype=float)

    def render(self, camera: Camera, T_world_camera: Pose) -> tuple[Array, Array]:
        """Return brightness (0 to 255) and depth as the camera measures it (0 for none), as float32 without noise."""
        T_camera_world = inverse(T_world_camera)
        spans = T_camera_world[:3, :3] @ self._spans
        spans[:, :, 2] += T_camera_world[:3, 3]
        visible = np.abs(np.linalg.det(spans)) > 1e-9  # A panel seen edge-on has no homography.
        tiling = _tiling(camera)
        homographies = (np.linalg.inv(spans[visible]) @ tiling.rotations[:, None]).astype(np.float32)
        image, depth = cast(*tiling.rays, homographies, self._layout[visible], self._texels)
        inside = np.s_[: camera.height, : camera.width]
        return cv2.GaussianBlur(image[inside], (3, 3), LENS_BLUR_PIXELS), depth[inside] * tiling.depth_factors[inside]


class Tiling(NamedTuple):
    """A camera's rays, in tiles. No one plane holds those of a wide lens, so its tiles face in several directions."""

    rays: tuple[Array, Array, Array, Array]  # The `tiles`, `bounds`, `steps` and `frames` that `cast` takes.
    rotations: Array  # From each of the tiles' frames to the optical frame.
    depth_factors: Array  # For each pixel, from the depth in its tile's frame to the camera's.


@lru_cache(maxsize=8)
def _tiling(camera: Camera) -> Tiling:
    """Rays that the lens model lacks are NaN, and meet nothing."""
    columns, rows = np.meshgrid(*(np.arange(-1, side + -side % TILE + 1) for side in (camera.width, camera.height)))
    rays = camera.rays(np.column_stack([columns.ravel(), rows.ravel()])).reshape(*rows.shape, 3)
    windows = sliding_window_view(rays, (SIDE, SIDE, 3))[::TILE, ::TILE, 0]
    rotations, frames = _frames(windows, extent(camera).is_wide)
    turned = windows @ rotations[frames][:, :, None]
    ahead = np.where(turned[..., 2:] > 0, turned[..., 2:], np.nan)
    plane = (turned[..., :2] / ahead).astype(np.float32)
    tiles = plane.transpose(0, 1, 4, 2, 3).reshape(*frames.shape, 2, -1)
    least = np.fmin.reduce(tiles, axis=3)
    greatest = np.fmax.reduce(tiles, axis=3)
    bounds = np.dstack([least, greatest])
    steps = (greatest - least).max(axis=2) / (SIDE - 1)

    factors = camera.depth_per_range(windows.reshape(-1, 3)).reshape(ahead.shape) / ahead
    factors = factors[:, :, 1:-1, 1:-1, 0].swapaxes(1, 2).reshape(TILE * len(frames), -1)
    return Tiling((np.array(tiles, order="C"), bounds, steps, frames), rotations, np.nan_to_num(factors).astype("f4"))


def _frames(windows: Array, is_wide: bool) -> tuple[Array, Array]:
    """Rotations towards the faces, edges and corners of a cube, and the one that suits each tile."""
    if not is_wide:
        return np.eye(3)[None], np.zeros(windows.shape[:2], np.int64)
    directions = unit(np.array([each for each in product((-1, 0, 1), repeat=3) if any(each)], float))
    frames = (np.nansum(windows, axis=(2, 3)) @ directions.T).argmax(axis=2)
    return np.array([facing(direction) for direction in directions]), frames
