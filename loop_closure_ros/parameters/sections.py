"""The syntax of a ROS parameter file: its sections, and the settings in each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import yaml

from loop_closure_ros.errors import ParameterError

SECTION_KEY = "ros__parameters"
MAX_FILE_BYTES = 1_000_000
MAX_ENTRIES = 100_000  # Aliases can make a small file unfold without end.
MAX_DEPTH = 16

Entry = tuple[tuple[str, ...], yaml.Node]  # The keys that lead to a value, and the value.


class Setting(NamedTuple):
    """Values stay text until their type is known: YAML alone reads 1e-3 as text, and a robot named 007 as 7."""

    name: str  # Dotted.
    text: str | None  # None for a list.
    origin: str  # Where it was written, for messages.


@dataclass
class Section:
    nodes: str  # A node's name or a pattern, with any namespace. Empty for settings outside `ros__parameters`.
    settings: list[Setting] = field(default_factory=list)


def read_sections(path: Path) -> list[Section]:
    sections: dict[str, Section] = {}
    for keys, value in _entries(path):
        nodes = ""
        if SECTION_KEY in keys:
            split = keys.index(SECTION_KEY)
            nodes = "/" + "/".join(key.strip("/") for key in keys[:split])
            keys = keys[split + 1 :]
        setting = Setting(".".join(keys), text_of(value), f"{path}, line {value.start_mark.line + 1}")
        sections.setdefault(nodes, Section(nodes)).settings.append(setting)
    return list(sections.values())


def text_of(value: yaml.Node | None) -> str | None:
    if isinstance(value, yaml.ScalarNode):
        return value.value
    return None


def _entries(path: Path) -> Iterator[Entry]:
    unread: list[Entry] = [((), root) for root in reversed(_documents(path))]
    for _ in range(MAX_ENTRIES):
        if not unread:
            return
        keys, node = unread.pop()
        if isinstance(node, yaml.MappingNode) and len(keys) < MAX_DEPTH:
            unread += [((*keys, str(key.value)), value) for key, value in reversed(node.value)]
        elif keys:
            yield keys, node
        elif node.value:
            raise ParameterError(f"{path} is no parameter file: it holds no `name: value` lines")
    raise ParameterError(f"{path} is no parameter file: it holds more than {MAX_ENTRIES} entries")


def _documents(path: Path) -> list[yaml.Node]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ParameterError(f"{path} is no parameter file: it is larger than {MAX_FILE_BYTES} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        quoted = "\n".join(text.splitlines()[max(0, line - 1) : line + 1])  # The cause often lies a line earlier.
        raise ParameterError(f"{path}, line {line + 1}, is not YAML: {error.problem}, in {quoted[:200]!r}") from None
    except (UnicodeDecodeError, yaml.YAMLError, RecursionError) as error:
        raise ParameterError(f"{path} is not YAML in UTF-8: {' '.join(str(error).split())}") from None
