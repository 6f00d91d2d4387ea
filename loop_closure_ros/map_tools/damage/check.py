"""`map check`: every page and every value of a map."""

import sqlite3
from pathlib import Path

from loop_closure_ros.errors import DamagedMapError
from loop_closure_ros.map_tools.damage.reader import PARTS, VIEW_PARTS, Row, RowReader, row_reader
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
                undescribed = undescribed_keyframes(map_file)
                if undescribed:
                    faults.append(f"descriptions: {undescribed} keyframes have not one for each view")
    except DamagedMapError as error:
        return [str(error)]
    return faults


def undescribed_keyframes(map_file: MapFile) -> int:
    """How many have more or fewer descriptions than views."""
    keyframes = [pose.id for pose in map_file.poses()]
    stored = zip(keyframes, map_file.descriptions(keyframes), strict=True)
    return sum(len(descriptions) != len(map_file.view_poses(keyframe)) for keyframe, descriptions in stored)


def _faults_in_rows(reader: RowReader) -> list[str]:
    keys = {table: {_key(table, row) for row in reader.sound_rows(table)} for table in reader.tables}
    faults = [f"{table}, {fault}" for table, found in reader.faults.items() for fault in found]
    keyframes = {keyframe for keyframe, _ in keys["keyframes"]}
    for table in PARTS[reader.version]:
        missing = keyframes - {keyframe for keyframe, _ in keys[table]}
        if missing:
            faults.append(f"{table}: {len(missing)} of {len(keyframes)} keyframes have no sound row")
    if reader.version > 1 and not faults:
        views = set.union(*(keys[table] for table in VIEW_PARTS))
        for table in VIEW_PARTS:
            if views != keys[table]:
                faults.append(f"{table}: {len(views - keys[table])} of {len(views)} views have no sound row")
    return faults


def _key(table: str, row: Row) -> tuple[int, int | None]:
    """The keyframe that a row belongs to, and the view."""
    return row[0], row[1] if table in VIEW_PARTS else None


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
