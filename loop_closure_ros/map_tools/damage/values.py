"""What each stored value has to be, column by column, in every format."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.maps.encoding import unpack_array, unpack_arrays, unpack_camera, unpack_image, unpack_matrix
from loop_closure_ros.records.edges import EdgeKind, StepKind
from loop_closure_ros.records.keyframes import Unit
from loop_closure_ros.records.loops import Kind

TYPES = {"INTEGER": int, "REAL": float, "TEXT": str, "BLOB": bytes}
BLANK_PAGE = bytes(3500)  # SQLite puts no less than this on the last page of a long row.


class Column(NamedTuple):
    name: str
    type: str
    not_null: bool


def fault_in(table: str, columns: Sequence[Column], row: Sequence[Any]) -> str:
    """Why the row cannot be used. Empty if it can."""
    if len(row) != len(columns):
        return f"it has {len(row)} columns"
    for column, value in zip(columns, row, strict=True):
        if value is None and not column.not_null:
            continue
        if type(value) is not TYPES.get(column.type):
            return f"{column.name} is no {column.type}"
        decode = DECODERS.get(f"{table}.{column.name}") or DECODERS.get(column.name)
        try:
            if decode is not None:
                decode(value)
            if table == "properties" and row[0] == "graph":
                json.loads(row[1])
        except (ValueError, TypeError, KeyError, InputError) as error:
            return f"{column.name}: {error}"
    return ""


def _matrix(side: int, blob: bytes) -> None:
    matrix = unpack_matrix(blob, side)
    if matrix.nbytes != len(blob) or not np.isfinite(matrix).all() or not matrix[-1, -1] > 0:
        raise ValueError("the matrix is not valid")


def _filled_array(blob: bytes) -> None:
    unpack_array(blob)
    _check_end(blob)


def _check_end(blob: bytes) -> None:
    """An array from format 1 has no checksum, but one that is filled never ends in a page of zeros."""
    if blob.endswith(BLANK_PAGE):
        raise ValueError("an array ends in a blank page")


def _description(blob: bytes) -> None:
    """One for each view. One of floats may well be sparse."""
    if unpack_arrays(blob)[-1].dtype == np.uint8:
        _check_end(blob)


TRANSFORMS = "T_odom_body T_body_camera T_camera_right T_match_query T_map_body T_body_place T_world_place"
DECODERS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys([*TRANSFORMS.split(), "S_source_target"], partial(_matrix, 4)),
    **dict.fromkeys(["image", "right_image", "depth"], unpack_image),
    **dict.fromkeys(["camera", "right_camera"], unpack_camera),
    **dict.fromkeys(["pixels", "sigmas", "descriptors", "inverse_depths", "nearness"], _filled_array),
    **dict.fromkeys(["velocity", "model.value"], unpack_array),
    "description": _description,
    "unit": Unit,
    "edges.kind": EdgeKind,
    "edges.step": StepKind,
    "edges.covariance": partial(_matrix, 7),
    "loops.kind": Kind,
    "loops.covariance": partial(_matrix, 6),
}
