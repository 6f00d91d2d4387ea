"""A scene of flat textured panels, seen through any camera from any pose."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array, Pose, inverse
from loop_closure_ros.simulation.raycast import TILE, cast
from loop_closure_ros.simulation.textures import ripmap

LENS_BLUR_PIXELS = 0.6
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
        image, depth = cast(*_ray_table(camera), np.linalg.inv(spans[facing]), self._layout[facing], self._texels)
        return cv2.GaussianBlur(image, (3, 3), LENS_BLUR_PIXELS), depth


@lru_cache(maxsize=4)
def _ray_table(camera: Camera) -> tuple[Array, Array]:
    """The `rays` and `bounds` that `cast` takes."""
    columns, rows = np.meshgrid(np.arange(-1, camera.width + 1), np.arange(-1, camera.height + 1))
    rays = camera.rays(np.column_stack([columns.ravel(), rows.ravel()])).reshape(*rows.shape, 3)
    x, y = rays[..., 0] / rays[..., 2], rays[..., 1] / rays[..., 2]
    step = np.nan_to_num(np.maximum(np.abs(np.gradient(x, axis=1)), np.abs(np.gradient(y, axis=0))))
    table = np.dstack([x, y, step]).astype(np.float32)

    window, tiles = np.ones((TILE + 2, TILE + 2), np.uint8), np.s_[: camera.height : TILE, : camera.width : TILE]
    least = cv2.erode(np.nan_to_num(table[..., :2], nan=1e9), window, anchor=(0, 0))[tiles]
    greatest = cv2.dilate(np.nan_to_num(table[..., :2], nan=-1e9), window, anchor=(0, 0))[tiles]
    return table, np.dstack([least, greatest]).astype(float)
