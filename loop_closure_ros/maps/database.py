"""The SQLite file under a map: its tables, its single writer, and errors that name the cause."""

import fcntl
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import starmap
from pathlib import Path
from typing import Any, TypeVar

from loop_closure_ros.errors import DamagedMapError, InputError, MapError
from loop_closure_ros.maps.migration import migrate_format_1, present_format_1
from loop_closure_ros.maps.schema import FORMAT_VERSION, SINCE_FORMAT_1, SINCE_FORMAT_2

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"LOOP", "big")
OWNER_ONLY = 0o600  # Maps hold camera images. SQLite gives its log the same mode.
LOCK_WAIT = 30  # Seconds. A writer that starts has to wait for a reader that is loading the map.
START_LOG = "PRAGMA journal_mode = WAL"  # A temporary file ignores it.


class Database:
    """An open map file. Without a path, a private file that disappears with the process."""

    def __init__(self, path: Path | None, read_only: bool) -> None:
        self.path = path
        self._read_only = read_only
        self.name = f"the map {path}" if path else "the temporary map"
        self.version = FORMAT_VERSION  # Of the file.
        with explained("open", self.name), ExitStack() as stack:
            self._connection = self._open_to_read(stack) if read_only else self._open_to_write(stack)
            if self.version == 1:
                with _decoding():
                    present_format_1(self._connection)
            self._resources = stack.pop_all()

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction

    @property
    def changes(self) -> int:
        """Rows that were written since it was opened."""
        return self._connection.total_changes

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, decode: Callable[..., T], query: str, *values: Any) -> Iterator[T]:
        """Each row of the answer, with its columns passed through `decode`."""
        with explained("read", self.name), _decoding():
            yield from starmap(decode, self._connection.execute(query, values))

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of the block's changes are on the disk when it ends, or none is. Blocks may nest."""
        if self._connection.in_transaction:
            yield self._connection
            return
        with explained("read" if self._read_only else "write", self.name), self._connection:
            if not self._read_only:  # No sooner, so that a map that is refused after opening stays untouched.
                self._connection.execute(START_LOG)
                self._migrate()
            self._connection.execute("BEGIN")
            yield self._connection

    def copy_to(self, path: Path) -> None:
        with explained("copy", self.name):
            path.touch(OWNER_ONLY, exist_ok=False)
            self._connection.execute("VACUUM INTO ?", (str(path),))

    def _migrate(self) -> None:
        if self.version == 1:
            self._connection.execute("BEGIN")
            migrate_format_1(self._connection)
            self._connection.commit()
            self.version = FORMAT_VERSION

    def _open_to_read(self, stack: ExitStack) -> sqlite3.Connection:
        if self.path is None:
            raise MapError("map.read_only needs map.path, the map to localise in")
        if not self._holds_map(self.path):
            raise MapError(f"{self.name} is empty")
        return stack.enter_context(connect(self.path, "ro"))

    def _open_to_write(self, stack: ExitStack) -> sqlite3.Connection:
        if self.path:
            self._lock(self.path, stack)
        is_new = not (self.path and self._holds_map(self.path))
        connection = stack.enter_context(connect(self.path, "rw"))
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA synchronous = FULL")
        # Entering and leaving the write-ahead log changes one page. Done without a journal file, it leaves nothing
        # to roll back after a kill, which a reader could not do.
        if not _has_log(connection):
            connection.execute("PRAGMA journal_mode = MEMORY")
        stack.callback(_fold_log, connection)
        if is_new:
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(START_LOG)
            connection.executescript(
                f"BEGIN; {SINCE_FORMAT_1} {SINCE_FORMAT_2} PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
            )
        return connection

    def _lock(self, path: Path, stack: ExitStack) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, OWNER_ONLY)
        stack.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MapError(
                f"{self.name} is already being written; stop the other writer, or set map.read_only to localise in it"
            ) from None

    def _holds_map(self, path: Path) -> bool:
        """False for a file that is still blank. Refuses anything else that is no map, without touching it."""
        if path.is_dir():
            raise MapError(f"{self.name} is a folder, not a file")
        if not (size := path.stat().st_size):
            return False
        with connect(path, "ro") as connection:
            version = check_header(connection, path)
            (page_size,) = connection.execute("PRAGMA page_size").fetchone()
            logged = _has_log(connection)
        if size % page_size and not logged:  # After a full disk, the log holds the rest of the last page.
            raise DamagedMapError(f"{self.name} is truncated")
        self.version = version or FORMAT_VERSION
        return bool(version)


def check_header(connection: sqlite3.Connection, path: Path) -> int:
    """The file's format, which is 0 while it is blank. Refuses a file that this release must not touch."""
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if application != APPLICATION_ID:
        raise MapError(f"{path} is not a loop-closure map: it belongs to another program")
    if version > FORMAT_VERSION:
        raise MapError(f"the map {path} has format {version}, and this release reads up to {FORMAT_VERSION}; upgrade")
    return version


@contextmanager
def explained(action: str, name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MapError(f"cannot {action} {name}: {error.strerror}") from error
    except sqlite3.Error as error:
        if type(error) is sqlite3.DatabaseError:
            cause = f"it is truncated, damaged or not a map ({error})"
            raise DamagedMapError(f"cannot {action} {name}: {cause}") from error
        raise MapError(f"cannot {action} {name}: {error}") from error


@contextmanager
def _decoding() -> Iterator[None]:
    """A value that does not decode is damage."""
    try:
        yield
    except (ValueError, TypeError, KeyError, InputError) as error:
        raise sqlite3.DatabaseError(error) from error


def connect(path: Path | None, mode: str) -> "closing[sqlite3.Connection]":
    address = f"{path.resolve().as_uri()}?mode={mode}" if path else ""
    return closing(sqlite3.connect(address, timeout=LOCK_WAIT, uri=True, isolation_level=None, check_same_thread=False))


def _has_log(connection: sqlite3.Connection) -> bool:
    return connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def _fold_log(connection: sqlite3.Connection) -> None:
    """Leave one self-contained file. While a reader has it open or the disk is full, the log stays, and is valid."""
    with suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA busy_timeout = 0")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        connection.execute("PRAGMA journal_mode = MEMORY")
