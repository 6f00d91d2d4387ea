"""Numbers and matrices as calibration files spell them."""

from typing import Any

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array, Pose, make_pose

ROTATION_TOLERANCE = 0.02  # Admits matrices typed with two decimals.


def numbers(value: Any, name: str, *counts: int) -> Array:
    """Flatten a number, a list, a list of rows, a string of numbers or a mapping with `data`."""
    value = value.get("data") if isinstance(value, dict) else value
    rows = value if isinstance(value, list | np.ndarray) else [value]
    cells = [cell for row in rows for cell in (row.split() if isinstance(row, str) else _cells(row))]
    try:
        found = np.array([float(cell) for cell in cells])
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is missing" if value is None else f"{name} must hold numbers: {error}") from error
    if counts and len(found) not in counts:
        raise InputError(f"{name} holds {len(found)} numbers, not {' or '.join(map(str, counts))}")
    if not np.isfinite(found).all():
        raise InputError(f"{name} holds a value that is not finite")
    return found


def rigid(value: Any, name: str) -> Pose:
    """A pose from a 3 x 3 rotation, or from a 3 x 4 or 4 x 4 matrix, with its rounding errors taken out."""
    values = numbers(value, name, 9, 12, 16)
    matrix = make_pose(values.reshape(3, 3), [0, 0, 0]) if len(values) == 9 else values.reshape(-1, 4)
    left, stretch, right = np.linalg.svd(matrix[:3, :3])
    if np.abs(stretch - 1).max() > ROTATION_TOLERANCE or np.linalg.det(left @ right) < 0:
        raise InputError(f"{name} holds no rotation matrix")
    return make_pose(left @ right, matrix[:3, 3])


def _cells(row: Any) -> list[Any]:
    return row if isinstance(row, list) else [row]
