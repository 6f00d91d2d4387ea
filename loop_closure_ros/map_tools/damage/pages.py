"""Rows on pages that SQLite no longer finds, because a page above them in their table's B-tree is damaged.

The layout is that of SQLite's file format, https://www.sqlite.org/fileformat2.html, sections 1.5 to 2.1.
"""

import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

INTERIOR, LEAF = 5, 13  # The first byte of a table's page.
FILE_HEADER = 100
FREELIST_OFFSET = 32
INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # By serial type.
CONSTANTS = {0: None, 8: 0, 9: 1}
FLOAT = 7
UNREADABLE = (ValueError, IndexError, KeyError, struct.error)


def stray_rows(path: Path, page_size: int, roots: Iterable[int]) -> Iterator[tuple[int, list[Any]]]:
    """The id and the values of each row on a leaf that is neither free nor below one of the `roots`."""
    with path.open("rb", buffering=0) as file:
        pages = _Pages(file, page_size)
        accounted = pages.below([1, *roots]) | pages.free()
        for number in range(2, path.stat().st_size // page_size + 1):
            if number not in accounted and pages.read(number, 1)[0] == LEAF:
                yield from pages.rows(number)


class _Pages:
    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self._size = size

    def read(self, number: int, length: int | None = None) -> bytes:
        if number < 1:
            raise ValueError("there is no page 0")
        self._file.seek((number - 1) * self._size)
        return self._file.read(length or self._size)

    def below(self, roots: list[int]) -> set[int]:
        reached = set()
        waiting = list(roots)
        while waiting:
            number = waiting.pop()
            if number not in reached:
                reached.add(number)
                with suppress(*UNREADABLE):
                    waiting += self._children(number)
        return reached

    def free(self) -> set[int]:
        free = set()
        with suppress(*UNREADABLE):
            trunk = _uint32(self.read(1), FREELIST_OFFSET)
            while trunk and trunk not in free:
                page = self.read(trunk)
                free.add(trunk)
                free.update(struct.unpack_from(f">{_uint32(page, 4)}I", page, 8))
                trunk = _uint32(page, 0)
        return free

    def rows(self, number: int) -> list[tuple[int, list[Any]]]:
        page = self.read(number)
        rows = []
        with suppress(*UNREADABLE):
            for cell in _cells(page, 0, 8):
                with suppress(*UNREADABLE):
                    length, offset = _varint(page, cell)
                    rowid, offset = _varint(page, offset)
                    rows.append((rowid, _record(self._payload(page, offset, length))))
        return rows

    def _children(self, number: int) -> list[int]:
        page = self.read(number)
        start = FILE_HEADER if number == 1 else 0
        if page[start] != INTERIOR:
            return []
        return [_uint32(page, offset) for offset in (start + 8, *_cells(page, start, 12))]

    def _payload(self, page: bytes, offset: int, length: int) -> bytes:
        """What does not fit on the leaf follows on a chain of overflow pages."""
        most = self._size - 35
        if length <= most:
            return page[offset : offset + length]
        least = (self._size - 12) * 32 // 255 - 23
        local = least + (length - least) % (self._size - 4)
        if local > most:
            local = least
        payload = bytearray(page[offset : offset + local])
        following = _uint32(page, offset + local)
        visited = set()
        while len(payload) < length and following not in visited:
            visited.add(following)
            overflow = self.read(following)
            payload += overflow[4:]
            following = _uint32(overflow, 0)
        return bytes(payload[:length])


def _cells(page: bytes, start: int, header: int) -> tuple[int, ...]:
    (count,) = struct.unpack_from(">H", page, start + 3)
    return struct.unpack_from(f">{count}H", page, start + header)


def _record(payload: bytes) -> list[Any]:
    header, offset = _varint(payload, 0)
    position = header
    values = []
    while offset < header:
        serial_type, offset = _varint(payload, offset)
        value, position = _value(payload, position, serial_type)
        values.append(value)
    if position != len(payload):
        raise ValueError("the record is incomplete")
    return values


def _value(payload: bytes, start: int, serial_type: int) -> tuple[Any, int]:
    if serial_type in CONSTANTS:
        return CONSTANTS[serial_type], start
    if serial_type == FLOAT:
        return struct.unpack_from(">d", payload, start)[0], start + 8
    if serial_type < 12:
        end = start + INTEGER_BYTES[serial_type]
        return int.from_bytes(payload[start:end], "big", signed=True), end
    end = start + (serial_type - 12) // 2
    if serial_type % 2:
        return payload[start:end].decode(), end
    return payload[start:end], end


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    """Its value and its end. None in a map needs the ninth byte."""
    value = 0
    for end in range(offset + 1, offset + 9):
        value = value << 7 | data[end - 1] & 0x7F
        if data[end - 1] < 0x80:
            return value, end
    raise ValueError("the number is too long")


def _uint32(data: bytes, offset: int) -> int:
    return struct.unpack_from(">I", data, offset)[0]
