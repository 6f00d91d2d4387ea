"""Writing a new map beside its final place, so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from loop_closure_ros.errors import InputError
from loop_closure_ros.maps.database import OWNER_ONLY
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.progress import working


@contextmanager
def new_map_path(target: Path) -> Iterator[Path]:
    """A path in a scratch folder. The map that the block has written and closed there becomes `target`."""
    for taken in (target, Path(f"{target}-wal")):  # SQLite would take an old log for the new map's.
        if taken.exists() or taken.is_symlink():
            raise InputError(f"{taken} exists already; name a new file")
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".unfinished-", dir=target.parent) as scratch:
        path = Path(scratch) / "map.db"
        yield path
        with path.open("rb") as file:
            os.fsync(file.fileno())
        target.touch(OWNER_ONLY, exist_ok=False)  # Something else may have taken the name meanwhile.
        path.replace(target)


@contextmanager
def edited_copy(source: MapFile, target: Path, purge: bool = False) -> Iterator[MapFile]:
    """A copy to change, which then becomes `target`. With `purge`, no byte of what was deleted stays in it."""
    with new_map_path(target) as path:
        draft = path.with_name("draft.db") if purge else path
        with working("copying"):
            source.copy_to(draft)
        with MapFile(draft) as copy:
            with copy.atomically():
                yield copy
            if purge:
                with working("compacting"):
                    copy.copy_to(path)
