"""An occupancy grid (Moravec and Elfes, 1985). Its log odds are unbounded integers, so a scan can be taken out."""

from typing import NamedTuple

import cv2
import numpy as np

from loop_closure_ros.errors import MapError
from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.occupancy.scans import Scan

HIT = 43  # These two are in the proportion of OctoMap's defaults (Hornung et al., 2013).
MISS = -20
GRAZED = -1  # For a cell that a beam may have passed over or beside. It is free only if nothing else is known.
UNKNOWN, FREE, OCCUPIED = -1, 0, 100  # As in nav_msgs/OccupancyGrid.
MAX_CELLS = 40_000_000
GROWTH_CELLS = 64
SUBCELL_BITS = 4


class GridTooLargeError(MapError):
    pass


class Occupancy(NamedTuple):
    cells: Array  # int8, by row (y) and column (x).
    origin: tuple[float, float]  # The outer corner of the first cell in the map's frame, in metres.
    resolution: float


class LogOddsGrid:
    def __init__(self, resolution: float) -> None:
        self._resolution = resolution
        self._log_odds = np.zeros((0, 0), np.int32)
        self._first = np.zeros(2, int)  # The x and y of its first cell, in cells.

    def add(self, scan: Scan, T_map_body: Pose, sign: int = 1) -> None:
        if len(scan.outline):
            first, patch = self._evidence(scan, T_map_body @ scan.T_body_scan)
            self._window(first, first + patch.shape[::-1])[...] += sign * patch

    def remove(self, scan: Scan, T_map_body: Pose) -> None:
        self.add(scan, T_map_body, -1)

    def occupancy(self) -> Occupancy | None:
        """Cut to the cells that are known; None if there is none."""
        x, y, width, height = cv2.boundingRect((self._log_odds != 0).view(np.uint8))
        if not width:
            return None
        log_odds = self._log_odds[y : y + height, x : x + width]
        cells = np.full(log_odds.shape, UNKNOWN, np.int8)
        cells[log_odds < 0] = FREE
        cells[log_odds > 0] = OCCUPIED
        left, bottom = ((self._first + np.array([x, y])) * self._resolution).tolist()
        return Occupancy(cells, (left, bottom), self._resolution)

    def _evidence(self, scan: Scan, T_map_scan: Pose) -> tuple[Array, Array]:
        """The first cell of a patch of the grid, and what the scan adds to each of its cells."""
        rotation = T_map_scan[:2, :2] / self._resolution
        camera = T_map_scan[:2, 3] / self._resolution
        outline = scan.outline @ rotation.T + camera
        obstacles = scan.obstacles @ rotation.T + camera
        everything = np.vstack([outline, obstacles])
        first = np.floor(everything.min(axis=0)).astype(int) - 1
        width, height = np.floor(everything.max(axis=0)).astype(int) + 2 - first

        def fixed_point(cells: Array) -> Array:
            """OpenCV draws with a pixel's centre at whole numbers."""
            return np.rint((cells - first - 0.5) * 2**SUBCELL_BITS).astype(np.int32)

        seen = np.zeros((height, width), np.uint8)
        cv2.fillPoly(seen, [fixed_point(outline)], 1, shift=SUBCELL_BITS)
        cleared = cv2.erode(seen, np.ones((3, 3), np.uint8))  # Beams along a wall must not wear it away.
        blind_radius = round(scan.blind_range / self._resolution * 2**SUBCELL_BITS)
        cv2.circle(cleared, fixed_point(camera).tolist(), blind_radius, 0, cv2.FILLED, shift=SUBCELL_BITS)
        patch = np.array([0, GRAZED, MISS], np.int32)[np.add(seen, cleared, dtype=np.intp)]
        columns, rows = (np.floor(obstacles).astype(int) - first).T
        patch[rows, columns] = HIT
        return first, patch

    def _window(self, first: Array, end: Array) -> Array:
        """The cells in a rectangle, for which the grid grows if it must."""
        if not self._log_odds.size:
            self._first = first
        lack_before = self._first - first
        lack_after = end - self._first - self._log_odds.shape[::-1]
        lack = np.column_stack([lack_before, lack_after])
        if (lack > 0).any():
            growth = np.where(lack > 0, lack + GROWTH_CELLS, 0)
            width, height = (growth.sum(axis=1) + self._log_odds.shape[::-1]).tolist()
            if width * height > MAX_CELLS:
                raise GridTooLargeError(
                    f"the occupancy grid would have {width} x {height} cells, and its limit is {MAX_CELLS:,}; "
                    f"raise grid.resolution from {self._resolution:g}"
                )
            self._log_odds = np.pad(self._log_odds, growth[::-1])
            self._first = self._first - growth[:, 0]
        (left, bottom), (right, top) = first - self._first, end - self._first
        return self._log_odds[bottom:top, left:right]
