"""Text files of one record a line, as trajectories and image lists are, however they were saved.

They are read line by line, so that memory goes only to what the caller keeps.
"""

import csv
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path

from loop_closure_ros.errors import InputError
from loop_closure_ros.pixels import IMAGE_SUFFIXES
from loop_closure_ros.records.inputs import NANOSECONDS

MAX_TABLE_BYTES = 1 << 30
MAX_LINE_LENGTH = 1 << 20
MAX_LIST_LINES = 1_000_000
MAX_STAMP = 2**31 * NANOSECONDS  # The last that a ROS message can hold.
HEAD_ROWS = 101  # From so many rows the layout of the whole file is told.
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d{1,3})?")
PADDING = ",;\"' \t"
COMMENT = re.compile(r"(^|\s)(#(?!N/A\b|[A-Z/0]+[!?])|//|%).*")  # But #DIV/0! is a spreadsheet's failed cell.

Row = tuple[int, list[str]]  # A line's number and its cells.


@dataclass(frozen=True)
class Table:
    path: Path
    heading: str  # The last line before the first record.
    first_line: int  # Of the records.
    delimiter: str
    indented: bool = False  # Whether the first column is empty.

    @property
    def header(self) -> list[str]:
        """The heading's cells, in lower case. A unit stays with its name."""
        return self._split(re.sub(r"\s+(?=[\[(])", "", self.heading.lstrip("#%/ ").lower()))

    def rows(self) -> Iterator[Row]:
        for line, text in islice(read_lines(self.path), self.first_line - 1, None):
            text = _uncommented(text)
            if text.strip(PADDING) and text != self.heading:
                yield line, self._split(text)

    def head(self) -> list[Row]:
        return list(islice(self.rows(), HEAD_ROWS))

    def fault(self, line: int, cause: object) -> InputError:
        return line_fault(self.path, line, cause)

    def stamps(self, column: int = 0, unit: int | None = None) -> list[int]:
        """A column in nanoseconds. `unit` is the nanoseconds in one of the column's units."""
        unit = unit or self.usual_unit(column, self.head())
        return [self.stamp(row, [column], [unit]) for row in self.rows()]

    def usual_unit(self, column: int, rows: list[Row]) -> int:
        """The unit of a column of Unix times, which their size tells."""
        values = sorted(self._time(row, column) for row in rows)
        return stamp_unit(values[len(values) // 2])

    def stamp(self, row: Row, columns: list[int], units: list[int]) -> int:
        """In nanoseconds. It may be spread over two columns, of seconds and of nanoseconds."""
        stamp = sum(self._time(row, column) * unit for column, unit in zip(columns, units, strict=True))
        if not 0 <= stamp < MAX_STAMP:
            raise self.fault(row[0], f"the time stamp {self._time(row, columns[0])} is out of range")
        return round(stamp)

    def _time(self, row: Row, column: int) -> Decimal:
        line, cells = row
        if column >= len(cells) or not NUMBER.fullmatch(cells[column]):
            raise self.fault(line, f"'{' '.join(cells)[:80]}' has no time stamp in column {column + 1}")
        return Decimal(cells[column].replace(",", "."))

    def _split(self, text: str) -> list[str]:
        if self.delimiter == " " and '"' not in text and "'" not in text:
            return text.split()
        text = " ".join(text.split()) if self.delimiter == " " else text.rstrip(f"{self.delimiter} \t")
        try:
            cells = next(csv.reader([text], delimiter=self.delimiter, skipinitialspace=True), [])
        except csv.Error as error:
            raise InputError(f"{self.path} is not a table: {error}") from error
        cells = [cell.strip().strip("'") for cell in cells]
        return cells[1:] if self.indented else cells


def read_table(path: Path, max_lines: int = MAX_LIST_LINES) -> Table:
    """Titles, headers, comments and empty rows are passed over. Any other line after the first record is a record."""
    check_line_count(path, max_lines)
    heading = ""
    for line, text in read_lines(path):
        record = _uncommented(text)
        if record.strip(PADDING) and _is_record(record):
            table = Table(path, heading, line, _delimiter(record))
            indented = all(cells[:1] == [""] for _, cells in table.head())
            return Table(path, heading, line, table.delimiter, indented)
        if text.strip(PADDING):
            heading = text.strip()
    raise InputError(f"{path} holds no row of numbers")


def read_text(path: Path, max_bytes: int) -> str:
    with _checked(path, max_bytes):
        return path.read_text(encoding="utf-8-sig")


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line's number, and the line without its ending."""
    with _checked(path, MAX_TABLE_BYTES), path.open(encoding="utf-8-sig") as file:
        for line, text in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH + 1), ""), start=1):
            if len(text) > MAX_LINE_LENGTH:
                raise line_fault(path, line, f"it is over the limit of {MAX_LINE_LENGTH} characters")
            yield line, text.rstrip("\n")


def check_line_count(path: Path, max_lines: int) -> None:
    """Counting is a hundred times quicker than parsing, so a file past the limit is refused at once."""
    lines = 0
    with _checked(path, MAX_TABLE_BYTES), path.open(encoding="utf-8-sig") as file:
        for block in iter(partial(file.read, MAX_LINE_LENGTH), ""):
            lines += block.count("\n")
            if lines > max_lines:
                raise InputError(f"{path} has too many lines; the limit for such a file is {max_lines}")


def line_fault(path: Path, line: int, cause: object) -> InputError:
    return InputError(f"{path}, line {line}: {cause}")


def stamp_unit(stamp: Decimal) -> int:
    """Nanoseconds in the unit of a Unix time given in seconds, milliseconds, microseconds or nanoseconds."""
    return next((unit for unit in (NANOSECONDS, 1_000_000, 1000) if stamp * unit < MAX_STAMP), 1)


@contextmanager
def _checked(path: Path, max_bytes: int) -> Iterator[None]:
    """Around the reading of a text file. Only a regular file has a size that a limit can hold."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"cannot read {path}: it is not a regular file")
        if status.st_size > max_bytes:
            raise InputError(f"{path} has {status.st_size} bytes; the limit for such a file is {max_bytes}")
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from error


def _uncommented(text: str) -> str:
    if "#" in text or "%" in text or "//" in text:  # The search is slow.
        text = COMMENT.sub("", text)
    return text.strip()


def _is_record(text: str) -> bool:
    """Mostly numbers and image files, so that a first record with one bad cell does not pass for a title."""
    cells = re.findall(r"[^\s,;|\"']+", text)
    numbers = sum(bool(NUMBER.fullmatch(cell)) or cell.lower().lstrip("-") in ("nan", "inf") for cell in cells)
    return 2 * numbers > len(cells) or any(cell.lower().endswith(IMAGE_SUFFIXES) for cell in cells)


def _delimiter(record: str) -> str:
    """Commas part the cells, unless they only stand inside numbers that something else parts."""
    for mark in ";|":
        if mark in record:
            return mark
    cells = record.split()
    spaced = len(cells) > 1 and all(NUMBER.fullmatch(cell) and cell.strip(",") == cell for cell in cells if "," in cell)
    return "," if "," in record and not spaced else " "
