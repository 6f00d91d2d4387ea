"""Running an iterator ahead of its consumer, on another core."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def prefetched(items: Iterator[T], depth: int, prepare_thread: Callable[[], None]) -> Generator[T, None, None]:
    """The same items, or the same exception, in the same order. At most `depth` are made before they are wanted."""
    worker = ThreadPoolExecutor(1, initializer=prepare_thread)
    try:
        promised = deque(worker.submit(next, items, None) for _ in range(depth))
        while (item := promised.popleft().result()) is not None:
            promised.append(worker.submit(next, items, None))
            yield item
    finally:
        worker.shutdown(cancel_futures=True)
