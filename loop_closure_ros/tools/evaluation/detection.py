"""Precision and recall, in percent. Precision counts loops; recall counts the revisiting frames with a right loop."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from loop_closure_ros.tools.evaluation.loops_file import LoopRow

RECENT_FRAMES = 30  # A match no further back than this is no revisit.


@dataclass(frozen=True)
class LoopTruth:
    revisits: frozenset[int]  # The frames that should close a loop.
    is_right: Callable[[LoopRow], bool]

    def among(self, frames: Iterable[int]) -> "LoopTruth":
        """The same truth, asking for loops only at these frames."""
        return replace(self, revisits=self.revisits.intersection(frames))


class CurvePoint(NamedTuple):
    score: float
    precision: float
    recall: float


def precision_recall_curve(loops: Sequence[LoopRow], truth: LoopTruth) -> list[CurvePoint]:
    """One point for each score, falling: what is left when loops with a lower score are dropped."""
    curve = []
    found = set()
    kept = 0
    right = 0
    for score, equals in groupby(sorted(loops, key=lambda loop: -loop.score), lambda loop: loop.score):
        for loop in equals:
            kept += 1
            if truth.is_right(loop):
                right += 1
                if loop.query in truth.revisits and loop.query - loop.match > RECENT_FRAMES:
                    found.add(loop.query)
        precision = 100 * right / kept
        recall = 100 * len(found) / max(len(truth.revisits), 1)
        curve.append(CurvePoint(score, precision, recall))
    return curve


def detection_figures(loops: Sequence[LoopRow], truth: LoopTruth) -> dict[str, float]:
    """Precision is left out where there is no loop, and recall where there is no revisit."""
    curve = precision_recall_curve(loops, truth)
    false = sum(not truth.is_right(loop) for loop in loops)
    figures: dict[str, float] = {"revisits": len(truth.revisits), "loops": len(loops), "false": false}
    if loops:
        figures["precision"] = curve[-1].precision
    if truth.revisits:
        recalls = [0.0, *(point.recall for point in curve)]
        figures["recall"] = recalls[-1]
        figures["recall_at_full_precision"] = max((p.recall for p in curve if p.precision == 100), default=0.0)
        figures["average_precision"] = sum(p.precision * (p.recall - recalls[k]) for k, p in enumerate(curve)) / 100
    return figures
