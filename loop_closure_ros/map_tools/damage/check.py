"""`map check`: every page and every value of a map."""

import sqlite3
from pathlib import Path

from loop_closure_ros.errors import DamagedMapError
from loop_closure_ros.map_tools.damage.reader import PARTS, RowReader, row_reader
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.progress import working


def find_damage(path: Path) -> list[str]:
    """A sentence for each fault. None means that the map is sound."""
    try:
        with row_reader(path) as reader:
            faults = _faults_in_rows(reader) or _faults_in_structure(reader)
        if not faults:
            with MapFile(path, read_only=True) as map_file:
                if len(map_file) and "features" not in map_file.properties():
                    faults.append("properties: the kind of features is missing")
    except DamagedMapError as error:
        return [str(error)]
    return faults


def _faults_in_rows(reader: RowReader) -> list[str]:
    owners = {table: {row[0] for row in reader.sound_rows(table)} for table in reader.tables}
    faults = [f"{table}, {fault}" for table, found in reader.faults.items() for fault in found]
    for table in PARTS[reader.version]:
        missing = owners["keyframes"] - owners[table]
        if missing:
            faults.append(f"{table}: {len(missing)} of {len(owners['keyframes'])} keyframes have no sound row")
    return faults


def _faults_in_structure(reader: RowReader) -> list[str]:
    """Those of the indexes, the free pages and the references between tables."""
    try:
        with working("indexes"):
            reports = [report for (report,) in reader.sql.execute("PRAGMA integrity_check") if report != "ok"]
            orphans = reader.sql.execute("PRAGMA foreign_key_check").fetchall()
    except sqlite3.DatabaseError as error:
        return [f"an index or the list of free pages: {error}"]
    faults = [line for report in reports for line in report.splitlines() if not line.startswith("***")]
    return faults + [f"{table}, row {rowid}: its keyframe is missing" for table, rowid, *_ in orphans]
