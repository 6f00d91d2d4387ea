"""How much memory a back end holds."""

import sys

import numpy as np


def footprint(root: object) -> int:
    """Bytes of the Python objects and NumPy arrays within reach, spare capacity included."""
    seen = set()
    pending = [root]
    total = 0
    while pending:
        item = pending.pop()
        if id(item) in seen or callable(item):
            continue
        seen.add(id(item))
        total += sys.getsizeof(item)
        if isinstance(item, np.ndarray):
            pending.append(item.base)
        elif isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list | tuple | set):
            pending += item
        elif hasattr(item, "__dict__"):
            pending.append(vars(item))
    return total
