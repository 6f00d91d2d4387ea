"""Copying the sound rows of a damaged map into a new file of the same format."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from loop_closure_ros.errors import DamagedMapError, MapError
from loop_closure_ros.map_tools.damage.pages import stray_rows
from loop_closure_ros.map_tools.damage.reader import PARTS, TABLES, VIEW_PARTS, columns_of, row_reader
from loop_closure_ros.map_tools.damage.values import Column, fault_in
from loop_closure_ros.maps.database import APPLICATION_ID, OWNER_ONLY, connect, explained
from loop_closure_ros.maps.encoding import unpack_array
from loop_closure_ros.maps.progress import progress
from loop_closure_ros.maps.schema import OWNER, SINCE_FORMAT_1, SINCE_FORMAT_2

FORMAT_1 = f"""{SINCE_FORMAT_1.replace("T_odom_body BLOB,", "T_odom_body BLOB, T_body_camera BLOB NOT NULL,")}
CREATE TABLE features (
    keyframe {OWNER} PRIMARY KEY, width INTEGER NOT NULL, height INTEGER NOT NULL, camera TEXT,
    pixels BLOB NOT NULL, sigmas BLOB NOT NULL, descriptors BLOB NOT NULL, nearness BLOB);
CREATE TABLE images (
    keyframe {OWNER} PRIMARY KEY, image BLOB NOT NULL, depth BLOB,
    right_image BLOB, right_camera TEXT, T_camera_right BLOB);
"""
SCHEMAS = {2: SINCE_FORMAT_1 + SINCE_FORMAT_2, 1: FORMAT_1}
PAGE_SIZE = 4096  # SQLite's default, with which maps are made.
KEYED_BY_ROWID = ("keyframes", "descriptions", "graph", "features", "images")  # Their first column is stored as NULL.


@dataclass(frozen=True)
class Salvaged:
    damaged_tables: list[str]
    lost_keyframes: int
    lost_views: int  # Of keyframes that have others left.
    lost_loops: int  # Those that went with their keyframes.
    lost_places: list[str]  # Likewise.


def salvage(source: Path, target: Path) -> Salvaged:
    """What refers to a lost keyframe is left out."""
    target.touch(OWNER_ONLY, exist_ok=False)
    with explained("write", "the repaired map"), connect(target, "rw") as sql:
        sql.execute("PRAGMA journal_mode = MEMORY")
        sql.execute("BEGIN")
        try:
            version, damaged = _copy_tables(source, sql)
        except DamagedMapError:
            version, damaged = _copy_without_schema(source, sql)
        salvaged = _drop_incomplete(version, damaged, sql)
        if damaged and not _has_keyframes(sql):
            raise MapError(f"no keyframe of {source} can be read: it is no map, or damaged beyond repair")
        _restore_feature_kind(version, sql)
        sql.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        sql.execute(f"PRAGMA user_version = {version}")
        sql.execute("COMMIT")
    return salvaged


def _copy_tables(source: Path, sql: sqlite3.Connection) -> tuple[int, list[str]]:
    """Return the format, and the tables that are damaged."""
    with row_reader(source) as reader:
        query = "SELECT type, tbl_name, rootpage, sql FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid"
        schema = reader.sql.execute(query).fetchall()
        for kind, table, _, statement in schema:
            if kind in ("table", "index") and table in reader.tables:
                sql.execute(statement)
        for table in reader.tables:
            sql.executemany(_insertion(table, columns_of(sql, table)), reader.sound_rows(table))
        if reader.faults:
            (page_size,) = reader.sql.execute("PRAGMA page_size").fetchone()
            roots = [root for kind, _, root, _ in schema if kind == "table"]
            _insert_stray_rows(stray_rows(source, page_size, roots), reader.faults, sql)
    return reader.version, list(reader.faults)


def _copy_without_schema(source: Path, sql: sqlite3.Connection) -> tuple[int, list[str]]:
    """With the first page or the schema damaged, SQLite reads nothing. The format is the one that keyframes fit."""
    for version, schema in SCHEMAS.items():
        sql.execute("ROLLBACK")
        sql.executescript(f"BEGIN; {schema}")
        _insert_stray_rows(stray_rows(source, PAGE_SIZE, []), TABLES[version], sql)
        if _has_keyframes(sql):
            break
    return version, list(TABLES[version])


def _has_keyframes(sql: sqlite3.Connection) -> bool:
    return sql.execute("SELECT 1 FROM keyframes").fetchone() is not None


def _insertion(table: str, columns: list[Column]) -> str:
    return f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(columns))})"


def _insert_stray_rows(rows: Iterable[tuple[int, list[Any]]], tables: Iterable[str], sql: sqlite3.Connection) -> None:
    """Each goes to the table whose columns it fits."""
    layouts = {table: columns_of(sql, table) for table in tables}
    for rowid, values in progress(rows, "stray rows"):
        for table, columns in layouts.items():
            row = _as_row(table, columns, rowid, values)
            if not fault_in(table, columns, row):
                sql.execute(_insertion(table, columns), row)
                break


def _as_row(table: str, columns: list[Column], rowid: int, values: list[Any]) -> list[Any]:
    """Undo what SQLite does to save space."""
    row = list(values)
    if table in KEYED_BY_ROWID and row[:1] == [None]:
        row[0] = rowid
    for index, column in enumerate(columns[: len(row)]):
        if column.type == "REAL" and isinstance(row[index], int):
            row[index] = float(row[index])
    return row


def _drop_incomplete(version: int, damaged: list[str], sql: sqlite3.Connection) -> Salvaged:
    """A keyframe needs its pose and a view."""
    parts = [table for table in PARTS[version] if table != "descriptions"]
    owners = [f"SELECT keyframe FROM {table}" for table in parts]
    (known,) = sql.execute(f"SELECT count(*) FROM (SELECT id FROM keyframes UNION {' UNION '.join(owners)})").fetchone()
    lost_views = _drop_incomplete_views(sql) if version > 1 else 0
    sql.execute(f"DELETE FROM keyframes WHERE id NOT IN ({owners[0]})")
    (kept,) = sql.execute("SELECT count(*) FROM keyframes").fetchone()

    places = []
    orphans = {(table, rowid) for table, rowid, *_ in sql.execute("PRAGMA foreign_key_check")}
    for table, rowid in sorted(orphans):
        if table == "places":
            places += sql.execute("SELECT name FROM places WHERE rowid = ?", (rowid,)).fetchone()
        sql.execute(f"DELETE FROM {table} WHERE rowid = ?", (rowid,))
    return Salvaged(damaged, known - kept, lost_views, sum(table == "loops" for table, _ in orphans), places)


def _drop_incomplete_views(sql: sqlite3.Connection) -> int:
    """A view needs its camera, and either its image or its features. Returns how many went while others stay."""
    cameras, *contents = (f"SELECT keyframe, view FROM {table}" for table in VIEW_PARTS)
    known = set(sql.execute(" UNION ".join([cameras, *contents])))
    sql.execute(f"DELETE FROM views WHERE (keyframe, view) NOT IN ({' UNION '.join(contents)})")
    for table in (*VIEW_PARTS[1:], "inverse_depths"):
        sql.execute(f"DELETE FROM {table} WHERE (keyframe, view) NOT IN ({cameras})")
    kept = set(sql.execute(cameras))
    keyframes = {keyframe for keyframe, _ in kept}
    return sum(keyframe in keyframes for keyframe, _ in known - kept)


def _restore_feature_kind(version: int, sql: sqlite3.Connection) -> None:
    """The features cannot be read without this property. In format 1, only their type tells their kind."""
    if version > 1:
        sql.execute("INSERT OR IGNORE INTO properties SELECT 'features', kind FROM view_features LIMIT 1")
        return
    for (blob,) in sql.execute("SELECT descriptors FROM features LIMIT 1").fetchall():
        kind = "orb" if unpack_array(blob).dtype == np.uint8 else "unknown"
        sql.execute("INSERT OR IGNORE INTO properties VALUES ('features', ?)", (kind,))
