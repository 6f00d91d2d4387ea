"""Where the CPU time of an offline run goes."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from numba.core import entrypoints, event

from loop_closure_ros.stopwatch import Stopwatch, timing_by_thread

T = TypeVar("T")

# What a keyframe costs. While stages overlap, "other" holds what no section was charged for, such as helper threads.
KEYFRAME_ACTIVITIES = ("camera", "extraction", "tracking", "search", "verification", "other")
SEPARATE_ACTIVITIES = ("start-up", "reading", "decoding", "store", "training", "optimisation", "report")


class Profiler(event.Listener):
    """A stopwatch for several threads, which charges compiling and loading compiled code to "start-up"."""

    def __init__(self) -> None:
        self.included: list[Stopwatch] = []  # Kept by the stages themselves.
        self._by_thread: defaultdict[int, Stopwatch] = defaultdict(Stopwatch)
        self._compiling: defaultdict[int, list[AbstractContextManager[None]]] = defaultdict(list)
        with self("start-up"):
            entrypoints.init_all()  # Otherwise the first compiled call does it, before it takes the compiler's lock.
        event.register("numba:compiler_lock", self)

    def __call__(self, activity: str) -> AbstractContextManager[None]:
        return self._by_thread[threading.get_ident()](activity)

    def charged(self, activity: str, function: Callable[..., T]) -> Callable[..., T]:
        """The same function, with its time charged to an activity."""

        def timed(*arguments: Any, **options: Any) -> T:
            with self(activity):
                return function(*arguments, **options)

        return timed

    def seconds(self) -> dict[str, float]:
        total = Counter(dict.fromkeys(KEYFRAME_ACTIVITIES + SEPARATE_ACTIVITIES, 0.0))
        for stopwatch in (*self._by_thread.values(), *self.included):
            total.update(dict(stopwatch.seconds))
        return dict(total)

    def charge(self, activity: str, seconds: float) -> None:
        self._by_thread[threading.get_ident()].seconds[activity] += seconds

    @contextmanager
    def overlapped(self) -> Iterator[None]:
        start = time.process_time() - sum(self.seconds().values())
        with timing_by_thread():
            yield
        self.charge("other", max(0.0, time.process_time() - sum(self.seconds().values()) - start))

    def close(self) -> None:
        event.unregister("numba:compiler_lock", self)

    def on_start(self, _: event.Event) -> None:
        section = self("start-up")
        self._compiling[threading.get_ident()].append(section)
        section.__enter__()

    def on_end(self, _: event.Event) -> None:
        if sections := self._compiling[threading.get_ident()]:
            sections.pop().__exit__(None, None, None)
