"""Declaring a parameter, listing the declarations, and changing values under their rules."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

from loop_closure_ros.errors import ParameterError

T = TypeVar("T")
TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Declaration:
    default: Any
    description: str
    limits: tuple[float, float] | None = None
    choices: tuple[Any, ...] = ()
    read_only: bool = False  # Fixed once a node has started.

    def checked(self, name: str, value: Any) -> Any:
        """Return `value` as the declared type, or say why it cannot be one."""
        wanted = type(self.default)
        if wanted is float and type(value) is int:
            value = float(value)
        if wanted is int and type(value) is float and value.is_integer():
            value = int(value)
        if type(value) is not wanted:
            raise ParameterError(f"parameter {name} must be {TYPE_NAMES[wanted]}, not {value!r}")
        if wanted is str:
            _check_text(name, value)
        if self.limits and not self.limits[0] <= value <= self.limits[1]:
            raise ParameterError(f"parameter {name} must be from {self.limits[0]} to {self.limits[1]}, not {value}")
        if self.choices and value not in self.choices:
            raise ParameterError(f"parameter {name} must be one of {', '.join(map(str, self.choices))}, not {value!r}")
        return value


def _check_text(name: str, value: str) -> None:
    try:
        value.encode()
    except UnicodeError:
        raise ParameterError(f"parameter {name} must be UTF-8 text, as ROS demands, not {value!r}") from None
    home_expanded(value)


def home_expanded(path: str | Path) -> Path:
    """No shell expands the `~` of a path in a parameter file or after `name:=`."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise ParameterError(f"{path} starts at an unknown user's home; yours is ~/") from None


def param(
    default: T,
    description: str,
    limits: tuple[float, float] | None = None,
    *,
    choices: tuple[T, ...] = (),
    read_only: bool = False,
) -> T:
    """A dataclass field that is a parameter. The default gives its type."""
    return field(default=default, metadata={"declared": Declaration(default, description, limits, choices, read_only)})


def declarations(group: Any, prefix: str = "") -> Iterator[tuple[str, Declaration]]:
    """Every parameter under `group`, by its dotted name."""
    for member in fields(group):
        if is_dataclass(child := getattr(group, member.name)):
            yield from declarations(child, f"{prefix}{member.name}.")
        else:
            yield prefix + member.name, member.metadata["declared"]


def values(group: Any) -> dict[str, Any]:
    return {name: reduce(getattr, name.split("."), group) for name, _ in declarations(group)}


def declaration_of(group: Any, name: str) -> Declaration:
    declared = dict(declarations(group))
    if name not in declared:
        close = difflib.get_close_matches(name, declared, n=1) or [n for n in declared if n.endswith(f".{name}")]
        raise ParameterError(f"unknown parameter {name}" + (f"; did you mean {close[0]}?" if close else ""))
    return declared[name]


def changed(group: T, changes: Mapping[str, Any]) -> T:
    """A copy of `group` with new values, given by dotted name."""
    for name, value in changes.items():
        group = _replaced(group, name.split("."), declaration_of(group, name).checked(name, value))
    return group


def _replaced(group: Any, path: list[str], value: Any) -> Any:
    head, *rest = path
    return replace(group, **{head: _replaced(getattr(group, head), rest, value) if rest else value})
