"""The decorator for hot loops."""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger(__name__)


def compiled(function: Function) -> Function:
    """Compile on first use, keep the result on disk if possible, and let other threads run meanwhile."""
    jit = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return cast(Function, jit(cache=True))
    except RuntimeError:  # numba finds no folder to write to, as in a read-only container.
        _warn_of_missing_cache()
        return cast(Function, jit(cache=False))


@cache
def _warn_of_missing_cache() -> None:
    log.warning(
        "compiled code cannot be kept beside the package or in the home folder, so every start compiles it again; "
        "set NUMBA_CACHE_DIR to a writable folder"
    )
