"""The back end's scores of a whole run, as a matrix of bounded size."""

from typing import Any

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.tools.report.pictures import heat_map

MATRIX_SIDE = 640


class SimilarityMatrix:
    def __init__(self) -> None:
        self._searches = 0
        self._stored = 0  # Keyframes in the index at its largest.
        self._cells = np.zeros((MATRIX_SIDE, MATRIX_SIDE), np.float32)
        self._rows_per_cell = self._columns_per_cell = 1

    def add_row(self, similarity: Array) -> None:
        self._stored = max(self._stored, len(similarity))
        if self._searches == MATRIX_SIDE * self._rows_per_cell:
            self._cells = _halved(self._cells)
            self._rows_per_cell = 2 * self._rows_per_cell
        while self._stored > MATRIX_SIDE * self._columns_per_cell:
            self._cells = _halved(self._cells.T).T
            self._columns_per_cell = 2 * self._columns_per_cell
        if len(similarity):
            pooled = np.fmax.reduceat(similarity, np.arange(0, len(similarity), self._columns_per_cell))
            row = self._cells[self._searches // self._rows_per_cell, : len(pooled)]
            np.fmax(row, pooled, out=row)
        self._searches += 1

    @property
    def cells(self) -> Array:
        """A row for each search and a column for each stored keyframe; past MATRIX_SIDE, the maximum over several."""
        return self._cells[: -(-self._searches // self._rows_per_cell), : -(-self._stored // self._columns_per_cell)]

    def for_page(self) -> dict[str, Any] | None:
        cells = self.cells
        if not cells.size:
            return None
        return {"image": heat_map(cells), "rows": self._searches, "columns": self._stored, "top": float(cells.max())}


def _halved(cells: Array) -> Array:
    """Merge the rows in pairs, which frees the lower half."""
    return np.vstack([np.maximum(cells[::2], cells[1::2]), np.zeros_like(cells[::2])])
