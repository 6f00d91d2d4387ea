"""Counting what goes wrong with the input, and saying so without flooding the log."""

import logging
import time
from collections import Counter
from dataclasses import dataclass, field

MAX_MESSAGES = 3  # Of one kind, until that kind has been absent for a while.
ABSENT_SECONDS = 10.0

logger = logging.getLogger(__name__)


@dataclass
class _Spell:
    """One kind of trouble that keeps occurring."""

    latest: float
    messages: list[str] = field(default_factory=list)

    @property
    def over(self) -> bool:
        return time.monotonic() - self.latest > ABSENT_SECONDS


class Troubles:
    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._spells: dict[str, _Spell] = {}

    def report(self, kind: str, message: str) -> None:
        self._counts[kind] += 1
        if kind not in self._spells or self._spells[kind].over:
            self._spells[kind] = _Spell(time.monotonic())
        spell = self._spells[kind]
        spell.latest = time.monotonic()
        if len(spell.messages) < MAX_MESSAGES and message not in spell.messages:
            spell.messages.append(message)
            logger.warning("%s", message)

    def current(self) -> list[str]:
        """One message for each kind of trouble in the last few seconds."""
        return [spell.messages[-1] for spell in self._spells.values() if not spell.over]
