"""What the searches of a run scored and what became of their candidates, kept small."""

from typing import NamedTuple

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.stage import Prepared
from loop_closure_ros.records.keyframes import KeyframePose
from loop_closure_ros.records.loops import LoopCandidates, Verdict
from loop_closure_ros.tools.report.pictures import Album

MATRIX_SIDE = 640
OUTRANKED = "outranked"  # It passed, but another match of the same keyframe became the loop.


class Tried(NamedTuple):
    query: KeyframePose
    match: KeyframePose
    similarity: float
    reason: str  # Why it is no loop, unless it was published after all.


class SearchLog:
    def __init__(self) -> None:
        self.tried: list[Tried] = []
        self.album = Album()
        self.searches = 0
        self.stored = 0  # Keyframes in the index at its largest.
        self._cells = np.zeros((MATRIX_SIDE, MATRIX_SIDE), np.float32)
        self._rows_per_cell = self._columns_per_cell = 1

    def add(self, prepared: Prepared, candidates: LoopCandidates, verdict: Verdict) -> None:
        """Log one keyframe. This is an observer for the pipeline."""
        if prepared.similarity is not None:
            self._add_row(prepared.similarity)
        if verdict.matches:
            self.album.offer(prepared.keyframe.image, prepared.view)
        reasons = {match.edge.source: OUTRANKED for match in verdict.matches}
        reasons |= {rejection.match: rejection.reason for rejection in verdict.rejections}
        for candidate in candidates.candidates:
            if reason := reasons.get(candidate.view.pose.id):
                self.tried.append(Tried(candidates.query.pose, candidate.view.pose, candidate.similarity, reason))

    @property
    def matrix(self) -> Array:
        """A row for each search and a column for each stored keyframe; past MATRIX_SIDE, the maximum over several."""
        return self._cells[: -(-self.searches // self._rows_per_cell), : -(-self.stored // self._columns_per_cell)]

    def _add_row(self, similarity: Array) -> None:
        self.stored = max(self.stored, len(similarity))
        if self.searches == MATRIX_SIDE * self._rows_per_cell:
            self._cells, self._rows_per_cell = _halved(self._cells), 2 * self._rows_per_cell
        while self.stored > MATRIX_SIDE * self._columns_per_cell:
            self._cells, self._columns_per_cell = _halved(self._cells.T).T, 2 * self._columns_per_cell
        if len(similarity):
            pooled = np.fmax.reduceat(similarity, np.arange(0, len(similarity), self._columns_per_cell))
            row = self._cells[self.searches // self._rows_per_cell, : len(pooled)]
            np.fmax(row, pooled, out=row)
        self.searches += 1


def _halved(cells: Array) -> Array:
    """Merge the rows in pairs, which frees the lower half."""
    return np.vstack([np.maximum(cells[::2], cells[1::2]), np.zeros_like(cells[::2])])
