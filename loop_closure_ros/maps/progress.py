"""Progress of long work on a map. It shows only on a terminal."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], label: str) -> Iterable[T]:
    return tqdm(items, desc=label, disable=None, leave=False)


def working(label: str) -> AbstractContextManager[object]:
    """For a step whose length is not known."""
    return tqdm(desc=label, bar_format="{desc} ...", disable=None, leave=False)
