"""Keyframes chosen from outside, by stamp."""

from bisect import insort

from loop_closure_ros.records.inputs import NANOSECONDS
from loop_closure_ros.warning_log import WarningLog

MAX_OFFSET = NANOSECONDS // 4  # Between a trigger and the image that serves it.
MAX_PENDING = 10_000


class Triggers:
    def __init__(self, warnings: WarningLog) -> None:
        self._warnings = warnings
        self._pending: list[int] = []

    def add(self, stamp: int) -> None:
        if stamp not in self._pending:
            insort(self._pending, stamp)
        del self._pending[MAX_PENDING:]

    def undecided(self, stamp: int, following: int | None) -> bool:
        """Whether a trigger or an image that is still to come could change what `nearest` says."""
        upcoming = next((trigger for trigger in self._pending if trigger >= stamp - MAX_OFFSET), None)
        return upcoming is None or (upcoming > stamp and following is None)

    def nearest(self, stamp: int, following: int | None) -> int | None:
        """The trigger for which the image at `stamp` is nearer than the following one."""
        while self._pending and self._pending[0] < stamp - MAX_OFFSET:
            missed = self._pending.pop(0) / NANOSECONDS
            self._warnings.report("missed triggers", f"no image is left for the trigger at {missed:.3f}")
        if not self._pending or self._pending[0] > stamp + MAX_OFFSET:
            return None
        trigger = self._pending[0]
        if following is not None and abs(following - trigger) < abs(stamp - trigger):
            return None
        return trigger

    def served(self) -> None:
        del self._pending[0]
