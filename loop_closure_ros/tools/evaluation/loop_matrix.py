"""Truth from a square matrix of frame pairs: an image, a text table or a MATLAB file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.pixels import GREY, IMAGE_SUFFIXES, MAX_IMAGE_PIXELS, read_image
from loop_closure_ros.recordings.files.tables import read_table
from loop_closure_ros.tools.evaluation.detection import RECENT_FRAMES, LoopTruth
from loop_closure_ros.tools.evaluation.loops_file import LoopRow

ALLOWED, REQUIRED = 0.25, 0.75  # Shares of white from which a pair may close a loop, and should.
MAX_FRAMES = math.isqrt(MAX_IMAGE_PIXELS)  # In any of the forms.
MATLAB_NON_NUMBERS = ("cell", "struct", "object", "char", "function", "opaque")


def read_loop_matrix(path: Path, frames: int | None = None) -> LoopTruth:
    """Either triangle may be filled, or both. With `frames`, a matrix of another size is refused."""
    readers = {".mat": _from_matlab, **dict.fromkeys([*IMAGE_SUFFIXES, ".pbm"], _from_image)}
    if not path.is_file():
        raise InputError(f"there is no loop matrix at {path}")
    matrix = readers.get(path.suffix.lower(), _from_text)(path)
    rows, columns = matrix.shape
    if rows != columns:
        raise InputError(f"{path} has {rows} rows and {columns} columns; a loop matrix has one of each for every frame")
    if frames is not None and rows != frames:
        raise InputError(f"{path} is for {rows} frames, but the run had {frames}")
    if not 0 <= matrix.min() <= matrix.max() <= 255:
        raise InputError(f"{path} holds values from {matrix.min()} to {matrix.max()}; use 0 to 1, or 0 to 255")
    matrix = np.maximum(matrix, matrix.T)
    white = 255 if matrix.max() > 1 else 1
    if 1 < matrix.max() < ALLOWED * white:
        raise InputError(f"the largest value in {path} is {matrix.max()}; mark a revisit with 1 or 255")

    def is_right(loop: LoopRow) -> bool:
        if not (0 <= loop.query < rows and 0 <= loop.match < rows):
            raise InputError(f"{path} is for {rows} frames, but a loop joins frames {loop.query} and {loop.match}")
        return bool(matrix[loop.query, loop.match] >= ALLOWED * white)

    revisits = np.tril(matrix >= REQUIRED * white, -RECENT_FRAMES - 1).any(axis=1)
    return LoopTruth(frozenset(np.flatnonzero(revisits).tolist()), is_right)


def _from_image(path: Path) -> Array:
    try:
        image = read_image(path, GREY)
    except InputError as error:
        raise InputError(f"{path} is not a readable image: {error}") from error
    return image // 256 if image.dtype == np.uint16 and image.max() > 255 else image


def _from_text(path: Path) -> Array:
    table = read_table(path)
    rows: list[Array] = []
    for line, cells in table.rows():
        _check_side(path, max(len(cells), len(rows) + 1))
        try:
            rows.append(np.array([cell.replace(",", ".") for cell in cells], np.float32))
        except ValueError as error:
            raise table.fault(line, error) from error
        if len(cells) != len(rows[0]):
            raise table.fault(line, f"{len(cells)} values, where the first row has {len(rows[0])}")
    return np.array(rows)


def _from_matlab(path: Path) -> Array:
    """Only the matrix is loaded, and only once its size is known: the file is compressed."""
    with _matlab_faults(path):
        variables = scipy.io.whosmat(path)
    sides = {
        name: shape[0]
        for name, shape, kind in variables
        if len(shape) == 2 and shape[0] == shape[1] > 1 and kind not in MATLAB_NON_NUMBERS
    }
    if len(sides) != 1:
        raise InputError(f"{path} must hold one square matrix, but holds {', '.join(sides) or 'none'}")
    name, side = sides.popitem()
    _check_side(path, side)
    with _matlab_faults(path):
        matrix = scipy.io.loadmat(path, variable_names=[name])[name]
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{name} in {path} must hold real numbers, not {matrix.dtype}")
    return matrix.astype(np.float32).toarray() if scipy.sparse.issparse(matrix) else matrix


@contextmanager
def _matlab_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise InputError(f"{path} is a MATLAB 7.3 file; save it with -v7") from error
    except Exception as error:  # A damaged file raises nearly anything.
        raise InputError(f"{path} is not a readable MATLAB file: {error}") from error


def _check_side(path: Path, side: int) -> None:
    if side > MAX_FRAMES:
        raise InputError(f"{path} has {side} rows or columns; the limit for a loop matrix is {MAX_FRAMES}")
