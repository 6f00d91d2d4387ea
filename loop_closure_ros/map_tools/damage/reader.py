"""Reading a map row by row, around whatever is damaged."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from loop_closure_ros.errors import DamagedMapError
from loop_closure_ros.map_tools.damage.values import Column, fault_in
from loop_closure_ros.maps.database import check_header, connect, explained
from loop_closure_ros.maps.progress import progress

IN_BOTH_FORMATS = ("properties", "keyframes", "preceding_images", "descriptions", "model", "loops", "graph")
# Every keyframe has a row in each of these. The first holds its camera.
VIEW_PARTS = "views", "view_features", "view_images"  # And so has each of its views.
PARTS = {1: ("features", "images", "descriptions"), 2: (*VIEW_PARTS, "descriptions")}
TABLES = {
    1: (*IN_BOTH_FORMATS, "features", "images"),
    2: (*IN_BOTH_FORMATS, "views", "view_features", "view_images", "inverse_depths", "edges", "places", "last_poses"),
}
MOST_PROBES = 200_000  # Unreadable row ids in a row, after which a table is given up.

Row = tuple[Any, ...]


class RowReader:
    def __init__(self, sql: sqlite3.Connection, version: int) -> None:
        self.sql = sql
        self.version = version
        self.tables = TABLES[version]
        self.faults: defaultdict[str, list[str]] = defaultdict(list)  # By table, as far as it has been read.

    def sound_rows(self, table: str) -> Iterator[Row]:
        columns = columns_of(self.sql, table)
        for rowid, *row in progress(self._readable_rows(table), table):
            fault = fault_in(table, columns, row)
            if fault:
                self.faults[table].append(f"row {rowid}: {fault}")
            else:
                yield tuple(row)

    def _readable_rows(self, table: str) -> Iterator[Row]:
        """A scan would end at the first damaged page, so each row is sought by its id."""
        query = f"SELECT rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
        wanted = 0
        failures = 0
        while failures < MOST_PROBES:
            try:
                row = self.sql.execute(query, (wanted,)).fetchone()
            except sqlite3.DatabaseError as error:
                if not failures:
                    self.faults[table].append(f"from row {wanted}: {error}")
                failures += 1
                wanted += 1
                continue
            if row is None:
                return
            yield row
            wanted = max(wanted, row[0]) + 1
            failures = 0


def columns_of(sql: sqlite3.Connection, table: str) -> list[Column]:
    described = sql.execute('SELECT name, type, "notnull" FROM pragma_table_info(?)', (table,)).fetchall()
    if not described:
        raise sqlite3.DatabaseError(f"the table {table} is missing")
    return [Column(*column) for column in described]


@contextmanager
def row_reader(path: Path) -> Iterator[RowReader]:
    """It sees the map as it is now, whatever a writer adds."""
    with explained("read", f"the map {path}"):
        if not path.stat().st_size:
            raise DamagedMapError(f"the map {path} is empty")
        with connect(path, "ro") as sql:
            sql.execute("PRAGMA writable_schema = ON")  # Or SQLite refuses a truncated file whole.
            sql.execute("BEGIN")
            version = check_header(sql, path)
            if version not in TABLES:
                raise DamagedMapError(f"the map {path} is empty")
            yield RowReader(sql, version)
