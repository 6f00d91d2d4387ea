"""Text files of one record a line, as trajectories and image lists are, however they were saved."""

import csv
import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.pixels import IMAGE_SUFFIXES
from loop_closure_ros.records.inputs import NANOSECONDS

MAX_TABLE_BYTES = 1 << 30
MAX_STAMP = 2**31 * NANOSECONDS  # The last that a ROS message can hold.
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d{1,3})?")
PADDING = ",;\"' \t"
COMMENT = re.compile(r"(^|\s)(#(?!N/A\b|[A-Z/0]+[!?])|//|%).*")  # But #DIV/0! is a spreadsheet's failed cell.


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]  # The cells of the last line before the first record, in lower case.
    rows: dict[int, list[str]]  # By line number.
    delimiter: str

    def fault(self, line: int, cause: object) -> InputError:
        return InputError(f"{self.path}, line {line}: {cause}")

    def stamps(self, column: int = 0, unit: int | None = None) -> list[int]:
        """A column in nanoseconds. Without the nanoseconds in its `unit`, the size of the stamps tells."""
        values = {}
        for line, cells in self.rows.items():
            if column >= len(cells) or not NUMBER.fullmatch(cells[column]):
                raise self.fault(line, f"'{' '.join(cells)[:80]}' has no time stamp in column {column + 1}")
            values[line] = Decimal(cells[column].replace(",", "."))
        unit = unit or stamp_unit(sorted(values.values())[len(values) // 2])
        for line, value in values.items():
            if not 0 <= value * unit < MAX_STAMP:
                raise self.fault(line, f"the time stamp {value} is out of range")
        return [round(value * unit) for value in values.values()]


def stamp_unit(stamp: Decimal) -> int:
    """Nanoseconds in the unit of a Unix time given in seconds, milliseconds, microseconds or nanoseconds."""
    return next((unit for unit in (NANOSECONDS, 1_000_000, 1000) if stamp * unit < MAX_STAMP), 1)


def read_text(path: Path, max_bytes: int) -> str:
    try:
        if (size := path.stat().st_size) > max_bytes:
            raise InputError(f"{path} has {size} bytes; the limit for such a file is {max_bytes}")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from error


def read_table(path: Path) -> Table:
    """Titles, headers, comments and empty rows are passed over. Any other line after the first record is a record."""
    heading = ""
    records: dict[int, str] = {}
    for number, line in enumerate(read_text(path, MAX_TABLE_BYTES).splitlines(), start=1):
        text = COMMENT.sub("", line).strip()
        if text.strip(PADDING) and (text != heading if records else _is_record(text)):
            records[number] = text
        elif not records and line.strip(PADDING):
            heading = line.strip()
    if not records:
        raise InputError(f"{path} holds no row of numbers")
    delimiter = _delimiter(next(iter(records.values())))
    heading = re.sub(r"\s+(?=[\[(])", "", heading.lstrip("#%/ ").lower())  # A unit stays with its name.
    try:
        header, *rows = (_split(text, delimiter) for text in (heading, *records.values()))
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}") from error
    if all(cells[:1] == [""] for cells in rows):
        header, *rows = (cells[1:] for cells in (header, *rows))
    return Table(path, header, dict(zip(records, rows, strict=True)), delimiter)


def _is_record(text: str) -> bool:
    """Mostly numbers and image files, so that a first record with one bad cell does not pass for a title."""
    cells = re.findall(r"[^\s,;|\"']+", text)
    numbers = sum(bool(NUMBER.fullmatch(cell)) or cell.lower().lstrip("-") in ("nan", "inf") for cell in cells)
    return 2 * numbers > len(cells) or any(cell.lower().endswith(IMAGE_SUFFIXES) for cell in cells)


def _delimiter(record: str) -> str:
    """Commas part the cells, unless they only stand inside numbers that something else parts."""
    if mark := next((mark for mark in ";|" if mark in record), None):
        return mark
    cells = record.split()
    spaced = len(cells) > 1 and all(NUMBER.fullmatch(cell) and cell.strip(",") == cell for cell in cells if "," in cell)
    return "," if "," in record and not spaced else " "


def _split(text: str, delimiter: str) -> list[str]:
    text = " ".join(text.split()) if delimiter == " " else text.rstrip(f"{delimiter} \t")
    cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip().strip("'") for cell in cells]
