"""Hamming distances in compiled code."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from loop_closure_ros.geometry.poses import Array


@intrinsic
def _popcount(_context: Any, word: Any) -> Any:
    """The processor's own bit count, which the compiler can vectorise. For compiled functions only."""
    return types.int64(types.uint64), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


popcount: Callable[[Any], int] = _popcount  # type: ignore[assignment]


def as_words(descriptors: Array) -> Array:
    """Packed bits (N, D) as 64-bit words (N, D / 8)."""
    return (descriptors if descriptors.flags.carray else descriptors.copy()).view(np.uint64)
