"""What to tell a user who lacks the optional extra `learned`, or a network's weights."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from loop_closure_ros.errors import ModelError
from loop_closure_ros.parameters.config import Config


@contextmanager
def learned_extra(python: tuple[int, int] = (3, 10)) -> Iterator[None]:
    """Import torch, transformers or kornia inside this, so that their absence is one message."""
    if sys.version_info < python:
        raise ModelError(f"this network's library needs Python {python[0]}.{python[1]} or newer")
    try:
        yield
    except ImportError as error:
        raise ModelError(
            f"neural networks need the extra `learned` ({error}); "
            "in the folder of loop_closure_ros, run: pip install '.[learned]'"
        ) from error


def missing_weights(name: str, config: Config, cause: str) -> ModelError:
    folder = " -p " + shlex.quote(f"models.folder:={config.models.folder}") if config.models.folder else ""
    return ModelError(
        f"no weights for {name} ({cause}); with a network connection and the same parameters, "
        f"run: loop-closure models fetch{folder}"
    )


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
