"""The decorator for hot loops."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

REPORT_SECONDS = 3.0
NO_CACHE = (
    "compiled code cannot be kept beside the package or in the home folder, so every start compiles it again; "
    "set NUMBA_CACHE_DIR to a writable folder"
)

uncached: list[Callable[..., Any]] = []  # The functions for which that holds.

log = logging.getLogger(__name__)
log.setLevel(logging.INFO)  # A wait with no word looks like a hang, so commands show this although it is no warning.


def compiled(function: Function) -> Function:
    """Compile on first use, keep the result on disk if possible, and let other threads run meanwhile."""
    jit = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return cast(Function, jit(cache=True))
    except RuntimeError:  # numba finds no folder to write to, as in a read-only container.
        if not uncached:
            log.warning(NO_CACHE)
        uncached.append(function)
        return cast(Function, jit(cache=False))


class _Progress(event.Listener):
    """Says now and then that the wait is for the compiler. Code that comes from the disk raises no event."""

    def __init__(self) -> None:
        self._count = 0
        self._depth = 0  # A function compiles those that it calls.
        self._since = 0.0
        self._unreported_seconds = 0.0

    def on_start(self, compiling: event.Event) -> None:
        if not self._depth:
            self._since = time.monotonic()
        self._depth += 1

    def on_end(self, compiling: event.Event) -> None:
        self._depth -= 1
        now = time.monotonic()
        self._unreported_seconds += now - self._since
        self._since = now
        if not compiling.data["dispatcher"].py_func.__module__.startswith(__package__):
            return
        self._count += 1
        if self._unreported_seconds > REPORT_SECONDS:
            self._unreported_seconds = 0.0
            log.info("compiling, as only a first start does: %d functions so far", self._count)


event.register("numba:compile", _Progress())
