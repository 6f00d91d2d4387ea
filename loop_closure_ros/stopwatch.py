"""CPU time by activity."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class _Thread(threading.local):
    charged = 0.0  # Seconds that this thread's finished sections have taken.


_thread = _Thread()
_clock = time.process_time


class Stopwatch:
    """Adds up CPU seconds under a name, those of the libraries' helper threads included.

    A second is charged once: to the innermost open section, of this stopwatch or any other.
    """

    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        clock = _clock
        start = clock() - _thread.charged
        try:
            yield
        finally:
            spent = clock() - _thread.charged - start
            self.seconds[name] += spent
            _thread.charged += spent


@contextmanager
def timing_by_thread() -> Iterator[None]:
    """For sections that run side by side: each is charged for its own thread alone, and not for helper threads."""
    global _clock
    before = _clock
    _clock = time.thread_time
    try:
        yield
    finally:
        _clock = before
