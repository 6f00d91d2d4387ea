"""Counting what goes wrong with the input, and saying so without flooding the log."""

import logging
import time
from collections import Counter
from dataclasses import dataclass, field

MAX_MESSAGES = 3  # Of one kind, until that kind has been absent for a while.
ABSENT_SECONDS = 10.0

logger = logging.getLogger(__name__)


@dataclass
class _Episode:
    """One kind of fault that keeps occurring."""

    latest: float
    messages: list[str] = field(default_factory=list)

    @property
    def over(self) -> bool:
        return time.monotonic() - self.latest > ABSENT_SECONDS


class WarningLog:
    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._episodes: dict[str, _Episode] = {}

    def report(self, kind: str, message: str) -> None:
        self._counts[kind] += 1
        if kind not in self._episodes or self._episodes[kind].over:
            self._episodes[kind] = _Episode(time.monotonic())
        episode = self._episodes[kind]
        episode.latest = time.monotonic()
        if len(episode.messages) < MAX_MESSAGES and message not in episode.messages:
            episode.messages.append(message)
            logger.warning("%s", message)

    def latest(self) -> list[str]:
        """One message for each kind of fault so far."""
        return [episode.messages[-1] for episode in self._episodes.values()]

    def current(self) -> list[str]:
        """One message for each kind of fault in the last few seconds."""
        return [episode.messages[-1] for episode in self._episodes.values() if not episode.over]
