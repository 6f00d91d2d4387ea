"""Writing into a folder that may hold the user's own files, none of which is ever replaced.

A manifest in the folder lists the files that this package wrote, with their checksums. Only those are replaced or
deleted, and only while they are unchanged.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from loop_closure_ros.errors import InputError

MANIFEST = ".loop-closure.json"

Manifest = dict[str, list[str]]  # By relative name. A file that is being replaced has two checksums.


def check_folder(folder: Path, names: Iterable[str]) -> None:
    """Make the folder, and refuse it unless files of these names can be written without loss."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _scratch(folder).cleanup()
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"cannot write into the folder {folder}: {cause}") from error
    manifest = _read_manifest(folder)
    for name in names:
        path = folder / name
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        for parent in path.parents:
            if parent.is_file():
                raise InputError(f"cannot write {path}: {parent} is not a folder")
        if (path.exists() or path.is_symlink()) and not _is_ours(folder, name, manifest):
            raise InputError(
                f"{path} is not from an earlier run or export, or has changed since, and would be lost; "
                "move it, or choose another output folder"
            )


@contextmanager
def replacing_outputs(folder: Path) -> Iterator[Path]:
    """A scratch folder. Once the block has filled it, its files replace all earlier outputs in `folder`."""
    with _scratch(folder) as scratch_name:
        scratch = Path(scratch_name)
        yield scratch
        files = sorted(path for path in scratch.rglob("*") if path.is_file())
        new = {path.relative_to(scratch).as_posix(): [_checksum(path)] for path in files}
        check_folder(folder, new)
        old = _read_manifest(folder)
        _write_manifest(folder, scratch, {name: old.get(name, []) + new.get(name, []) for name in old | new})
        for name in new:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(folder / name)
        for name in old.keys() - new.keys():
            if _is_ours(folder, name, old):
                _delete(folder, name)
        _write_manifest(folder, scratch, new)


def _scratch(folder: Path) -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix=".unfinished-", dir=folder)


def _is_ours(folder: Path, name: str, manifest: Manifest) -> bool:
    path = folder / name
    if name not in manifest or path.is_symlink() or not path.is_file():
        return False
    return path.resolve().is_relative_to(folder.resolve()) and _checksum(path) in manifest[name]


def _delete(folder: Path, name: str) -> None:
    """With the subfolders that this leaves empty."""
    (folder / name).unlink()
    with suppress(OSError):
        for parent in list(Path(name).parents)[:-1]:
            (folder / parent).rmdir()


def _checksum(path: Path) -> str:
    checksum = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            checksum.update(block)
    return checksum.hexdigest()


def _read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.exists():
        return {}
    try:
        return {name: list(checksums) for name, checksums in json.loads(path.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a list of earlier outputs; choose another output folder") from error


def _write_manifest(folder: Path, scratch: Path, manifest: Manifest) -> None:
    (scratch / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")
    (scratch / MANIFEST).replace(folder / MANIFEST)
