"""Reading parameters from ROS parameter files and from `name:=value` overrides."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import yaml

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed, declaration_of, home_expanded

PRESETS = Path(__file__).parents[1] / "presets"
SECTION_KEY = "ros__parameters"
EVERY_NODE = "/**"
NODE_NAMES = ("camera_node", "place_node", "verification_node", "pose_graph_node")
ROS_OWN = ("qos_overrides", "start_type_description_service")  # Every node has these.
MAX_FILE_BYTES = 1_000_000
MAX_ENTRIES = 100_000  # Aliases can make a small file unfold without end.
MAX_DEPTH = 16

Entry = tuple[tuple[str, ...], yaml.Node]  # The keys that lead to a value, and the value.


def load_config(files: Iterable[str | Path] = (), overrides: Iterable[str] = ()) -> Config:
    """The defaults, changed by each file or preset in turn and then by each `name:=value`."""
    config = Config()
    for file in files:
        config = changed(config, read_parameters(file))
    for override in overrides:
        name, separator, text = (part.strip() for part in override.partition(":="))
        if not separator:
            raise ParameterError(f"write a parameter as name:=value, not {override!r}")
        if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
            text = text[1:-1]
        if not belongs_to_ros(name):
            config = changed(config, {name: _value(name, text)})
    return config


def find_file(file: str | Path) -> Path:
    """The file itself, or the preset of that name."""
    path = home_expanded(file)
    presets = {preset.stem: preset for preset in sorted(PRESETS.glob("*.yaml"))}
    if path.exists() and not path.is_dir():
        return path
    if (name := str(file).removesuffix(".yaml")) in presets:
        return presets[name]
    raise ParameterError(f"{file} is neither a parameter file nor a preset ({', '.join(presets)})")


def read_parameters(file: str | Path) -> dict[str, Any]:
    """What a file sets for our nodes, by dotted name. A node's own section wins over the one for every node."""
    path = find_file(file)
    shared: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for section, name, node in _settings(path):
        try:
            value = _value(name, node.value if isinstance(node, yaml.ScalarNode) else None)
            if (first := (shared if section == EVERY_NODE else own).setdefault(name, value)) != value:
                raise ParameterError(f"parameter {name} is set twice, to {first!r} and to {value!r}")
        except ParameterError as error:
            raise ParameterError(f"{path}, line {node.start_mark.line + 1}: {error}") from None
    return shared | own


def _settings(path: Path) -> Iterator[tuple[str, str, yaml.Node]]:
    """Section, parameter name and value. Sections of other packages' nodes may share the file."""
    others, found = set(), False
    for keys, node in _entries(path):
        section = EVERY_NODE
        if SECTION_KEY in keys:
            split = keys.index(SECTION_KEY)
            section, keys = "/" + "/".join(key.strip("/") for key in keys[:split]), keys[split + 1 :]
            if not any(fnmatch(name, section.rpartition("/")[2] or "*") for name in NODE_NAMES):
                others.add(section)
                continue
        elif keys[0].startswith("/") or keys[0] in NODE_NAMES:
            raise ParameterError(f"{path}, line {node.start_mark.line + 1}: {keys[0]} needs `{SECTION_KEY}:` under it")
        found = True
        name = ".".join(keys)
        empty_group = node.value == "" and (not name or is_dataclass(getattr(Config, name, None)))
        if not empty_group and not belongs_to_ros(name):
            yield section, name, node
    if others and not found:
        ours = ", ".join((EVERY_NODE, *NODE_NAMES))
        raise ParameterError(f"{path} sets parameters for {', '.join(sorted(others))}, but for none of {ours}")


def _entries(path: Path) -> Iterator[Entry]:
    """Values stay text until their type is known: YAML alone reads 1e-3 as text, and a robot named 007 as 7."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ParameterError(f"{path} is no parameter file: it is larger than {MAX_FILE_BYTES} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
        roots = list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        quoted = "\n".join(text.splitlines()[max(0, line - 1) : line + 1])  # The cause often lies a line earlier.
        raise ParameterError(f"{path}, line {line + 1}, is not YAML: {error.problem}, in {quoted[:200]!r}") from None
    except (UnicodeDecodeError, yaml.YAMLError, RecursionError) as error:
        raise ParameterError(f"{path} is not YAML in UTF-8: {' '.join(str(error).split())}") from None
    unread: list[Entry] = [((), root) for root in reversed(roots)]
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


def belongs_to_ros(name: str) -> bool:
    return name.partition(".")[0] in ROS_OWN


def _value(name: str, text: str | None) -> Any:
    declared = declaration_of(Config(), name)
    if text is None:
        raise ParameterError(f"parameter {name} takes one value, not a list")
    value: Any = text
    if isinstance(declared.default, bool):
        value = yaml.SafeLoader.bool_values.get(text.lower(), text)
    elif not isinstance(declared.default, str):
        with suppress(ValueError):
            value = float(text)
    return declared.checked(name, value)
