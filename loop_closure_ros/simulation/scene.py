"""A scene of flat textured panels, seen through any camera from any pose."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array, Pose, inverse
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
        """Return brightness (0 to 255) and depth along the optical axis (0 for the sky), as float32 without noise."""
        T_camera_world = inverse(T_world_camera)
        spans = T_camera_world[:3, :3] @ self._spans
        spans[:, :, 2] += T_camera_world[:3, 3]
        facing = np.abs(np.linalg.det(spans)) > 1e-9  # A panel seen edge-on has no homography.
        homographies = np.linalg.inv(spans[facing]).astype(np.float32)
        image, depth = cast(*_tiled_rays(camera), homographies, self._layout[facing], self._texels)
        inside = np.s_[: camera.height, : camera.width]
        return cv2.GaussianBlur(image[inside], (3, 3), LENS_BLUR_PIXELS), np.ascontiguousarray(depth[inside])


@lru_cache(maxsize=4)
def _tiled_rays(camera: Camera) -> tuple[Array, Array, Array]:
    """The `tiles`, `bounds` and `steps` that `cast` takes. Rays that the lens model lacks are NaN, and meet nothing."""
    columns, rows = np.meshgrid(*(np.arange(-1, side + -side % TILE + 1) for side in (camera.width, camera.height)))
    rays = camera.rays(np.column_stack([columns.ravel(), rows.ravel()])).reshape(*rows.shape, 3)
    plane = (rays[..., :2] / rays[..., 2:]).astype(np.float32)
    windows = sliding_window_view(plane, (SIDE, SIDE, 2))[::TILE, ::TILE, 0].transpose(0, 1, 4, 2, 3)
    tiles = windows.reshape(*windows.shape[:3], -1)
    least = np.fmin.reduce(tiles, axis=3)
    greatest = np.fmax.reduce(tiles, axis=3)
    bounds = np.dstack([least, greatest])
    steps = (greatest - least).max(axis=2) / (SIDE - 1)
    return np.array(tiles, order="C"), bounds, steps
