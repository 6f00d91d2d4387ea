"""What every kind of recording offers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from loop_closure_ros.records.inputs import Event


class Recording(Protocol):
    @property
    def frames(self) -> int:
        """How many images it holds."""

    def events(self) -> Iterator[Event]:
        """Stream it from the start. Static transforms come before the first frame."""


@dataclass(frozen=True)
class Stream:
    """A Recording made of a count and a generator function."""

    frames: int
    events: Callable[[], Iterator[Event]]
