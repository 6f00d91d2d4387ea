"""Records that pile up for as long as a robot runs, kept in a temporary file instead of in memory."""

import sqlite3
import weakref
from collections.abc import Callable, Iterator, Sequence
from itertools import starmap
from typing import Any, SupportsIndex, TypeVar, overload

from loop_closure_ros.errors import LoopClosureError

T = TypeVar("T")

CACHED_KIBIBYTES = 32


class Table:
    """A private SQLite database of one table, `rows`. It vanishes with this object."""

    def __init__(self, columns: str) -> None:
        self._connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._connection.close)
        self.execute("PRAGMA journal_mode = OFF")
        self.execute(f"PRAGMA cache_size = -{CACHED_KIBIBYTES}")
        self.execute(f"CREATE TABLE rows {columns}")

    def execute(self, statement: str, *values: Any) -> sqlite3.Cursor:
        try:
            return self._connection.execute(statement, values)
        except sqlite3.OperationalError as error:
            raise LoopClosureError(f"cannot keep the run's history in a temporary file: {error}; set TMPDIR") from error


class Spool(Sequence[T]):
    """A list that can only be appended to. An item that is still in use elsewhere comes back as the same object."""

    def __init__(self, width: int, to_columns: Callable[[T], Sequence[Any]], from_columns: Callable[..., T]) -> None:
        self._table = Table(f"({', '.join(f'c{column}' for column in range(width))})")
        self._insert = f"INSERT INTO rows VALUES ({', '.join('?' * width)})"
        self._to_columns = to_columns
        self._from_columns = from_columns
        self._in_use: weakref.WeakValueDictionary[int, T] = weakref.WeakValueDictionary()  # By rowid.
        self._length = 0

    def append(self, item: T) -> None:
        self._table.execute(self._insert, *self._to_columns(item))
        self._length += 1
        self._in_use[self._length] = item

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return starmap(self._item, self._table.execute("SELECT rowid, * FROM rows ORDER BY rowid"))

    @overload
    def __getitem__(self, index: SupportsIndex) -> T: ...

    @overload
    def __getitem__(self, index: slice) -> list[T]: ...

    def __getitem__(self, index: SupportsIndex | slice) -> T | list[T]:
        if isinstance(index, slice):
            return [self[each] for each in range(self._length)[index]]
        rowid = range(self._length)[index] + 1
        return self._item(*self._table.execute("SELECT rowid, * FROM rows WHERE rowid = ?", rowid).fetchone())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Spool) and list(self) == list(other)

    def __add__(self, other: Sequence[T]) -> list[T]:
        return [*self, *other]

    def __radd__(self, other: Sequence[T]) -> list[T]:
        return [*other, *self]

    def __repr__(self) -> str:
        return repr(list(self))

    def _item(self, rowid: int, *columns: Any) -> T:
        item = self._in_use.get(rowid)
        if item is None:
            item = self._from_columns(*columns)
            self._in_use[rowid] = item
        return item
