"""The libraries of the optional extra `learned`."""

from collections.abc import Iterator
from contextlib import contextmanager

from loop_closure_ros.errors import ModelError


@contextmanager
def learned_extra() -> Iterator[None]:
    """Import torch, transformers or kornia inside this, so that their absence is one message."""
    try:
        yield
    except ImportError as error:
        raise ModelError(
            f"neural networks need the extra `learned` ({error}); "
            "in the folder of loop_closure_ros, run: pip install '.[learned]'"
        ) from error
