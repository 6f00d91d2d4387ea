"""An array that grows at its end."""

import numpy as np

from loop_closure_ros.geometry.poses import Array

GROWTH = 1.25


class Rows:
    """Appends in amortised constant time. The first rows set the shape and the type."""

    def __init__(self) -> None:
        self._buffer: Array = np.empty(0)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def array(self) -> Array:
        """A writable view, valid until the next `extend`."""
        return self._buffer[: self._count]

    def extend(self, rows: Array) -> None:
        total = self._count + len(rows)
        if not self._count:
            self._buffer = np.empty_like(rows, order="C")
        elif total > len(self._buffer):
            held = self.array
            self._buffer = np.empty((int(total * GROWTH), *held.shape[1:]), held.dtype)
            self._buffer[: self._count] = held
        self._buffer[self._count : total] = rows
        self._count = total
