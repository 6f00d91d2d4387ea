"""Noticing that the light has changed: views that the odometry predicts keep failing to match."""

from collections import deque

WINDOW = 20  # Predicted views, of which
FAILURES = 16  # so many must fail. A passer-by or a blurred turn hides fewer.
FINDING = (
    "the odometry expects mapped places here, but their images keep failing to match; "
    "the light may have changed, for which there is the preset `learned` (-c learned)"
)


class LightWatch:
    def __init__(self) -> None:
        self._failed: deque[bool] = deque(maxlen=WINDOW)

    def note(self, matched: bool) -> None:
        """Take the outcome for a keyframe that should have matched."""
        self._failed.append(not matched)

    def findings(self) -> dict[str, str]:
        return {"light": FINDING} if sum(self._failed) >= FAILURES else {}
