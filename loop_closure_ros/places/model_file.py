"""The file that `loop-closure train` writes: a NumPy archive of plain arrays."""

import hashlib
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from loop_closure_ros.errors import InputError, ParameterError
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.backend import Backend, Sample
from loop_closure_ros.places.conjunction import joined, part_of
from loop_closure_ros.places.wrapper import Wrapper

VERSION_KEY = "loop_closure_model"
VERSION = 1
LARGE_MAP = 1 << 20


class Pretrained(Wrapper):
    """A back end that keeps the model it was given."""

    def __init__(self, inner: Backend, state: Mapping[str, Array]) -> None:
        super().__init__(inner)
        inner.restore(state)
        self._digest = hashlib.sha256(b"".join(state[key].tobytes() for key in sorted(state))).hexdigest()[:16]

    def identity(self) -> str:
        return f"{self.inner.identity()}, model {self._digest}"

    def wants_training(self, keyframes: int) -> bool:
        return False

    def train(self, samples: Iterable[Sample]) -> Mapping[str, Array]:
        return {}


def learners(members: Mapping[str, Backend]) -> dict[str, Backend]:
    """Those of some untrained back ends that have a model to learn."""
    return {name: member for name, member in members.items() if member.wants_training(LARGE_MAP)}


def check_writable(path: Path) -> None:
    """Refuse now what would fail, or destroy another file, after a long training."""
    if path.exists():
        try:
            _read(path)
        except InputError as error:
            raise InputError(f"will not replace {path}: {error}") from error
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()


def write_model(path: Path, config: Config, states: Mapping[str, Mapping[str, Array]]) -> None:
    """Write the states of the named back ends. An older file survives until the new one is whole."""
    arrays = {VERSION_KEY: np.array(VERSION), "features": np.array(config.feature_kind), **joined(states)}
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def with_model(members: Mapping[str, Backend], config: Config) -> dict[str, Backend]:
    """Give each member that needs a model its part of the file `retrieval.model`."""
    path = Path(config.retrieval.model).expanduser()
    if not (needy := learners(members)):
        raise ParameterError(f"retrieval.model is {path}, but backend {config.backend} takes no model")
    arrays = _read(path)
    if (made_for := arrays["features"].item()) != config.feature_kind:
        raise ParameterError(f"{path} was made for {made_for} features, not for {config.feature_kind}")
    held = sorted({key.partition("/")[0] for key in arrays if "/" in key})
    if missing := sorted(needy.keys() - held):
        raise ParameterError(f"{path} holds a model for {' and '.join(held)}, but none for {' or '.join(missing)}")
    return {**members, **{name: Pretrained(member, part_of(arrays, name)) for name, member in needy.items()}}


def _read(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:  # type: ignore[arg-type]
            version = archive[VERSION_KEY].item()
            if version != VERSION:
                raise InputError(f"{path} is a model of version {version}, and this release reads {VERSION}")
            return dict(archive)
    except OSError as error:
        raise InputError(f"cannot read the model file {path}: {error.strerror}") from error
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise InputError(f"{path} is not a whole model file from `loop-closure train`") from error
