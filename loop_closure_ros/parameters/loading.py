"""Making the configuration from parameter files and `name:=value` overrides.

The command line and the nodes both come here, so a file means the same however the nodes are started.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed, declaration_of, home_expanded, values
from loop_closure_ros.parameters.sections import SECTION_KEY, Section, Setting, read_sections, text_of

PRESETS = Path(__file__).parents[1] / "presets"
EVERY_NODE = "/**"
NODE_NAMES = ("camera_node", "place_node", "verification_node", "pose_graph_node")
ROS_OWN = ("qos_overrides", "start_type_description_service")  # Every node has these.
PARAMETER_NAMES = frozenset(values(Config()))
MISSPELT_SIMILARITY = 0.85  # About one slip in seven letters.
MAX_LISTED = 10

log = logging.getLogger(__name__)


def load_config(
    files: Iterable[str | Path] = (), overrides: Iterable[str] = (), namespace: str | None = None
) -> Config:
    """The defaults, changed by each file or preset in turn and then by each `name:=value`.

    With a `namespace`, the sections for other namespaces are skipped.
    """
    config = Config()
    for file in files:
        config = changed(config, read_parameters(file, namespace))
    for override in overrides:
        name, separator, text = (part.strip() for part in override.partition(":="))
        if not separator:
            raise ParameterError(f"write a parameter as name:=value, not {override!r}")
        if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
            text = text[1:-1]
        if not belongs_to_ros(name):
            config = changed(config, {name: _value(name, text)})
    return config


def load_node_config(arguments: Sequence[str], node_name: str, namespace: str) -> Config:
    """From a node's command line, which ROS has checked. A launch file may pass on what it means for other nodes."""
    config = Config()
    names = (*NODE_NAMES, node_name)
    for sections in _sections_in(arguments):
        config = changed(config, _merged(_our_sections(sections, names, namespace)))
    return config


def find_file(file: str | Path) -> Path:
    """The file itself, or the preset of that name."""
    path = home_expanded(file)
    if path.exists() and not path.is_dir():
        return path
    presets = {preset.stem: preset for preset in sorted(PRESETS.glob("*.yaml"))}
    name = str(file).removesuffix(".yaml")
    if name not in presets:
        raise ParameterError(f"{file} is neither a parameter file nor a preset ({', '.join(presets)})")
    return presets[name]


def read_parameters(file: str | Path, namespace: str | None = None) -> dict[str, Any]:
    """What a file sets for our nodes, by dotted name."""
    path = find_file(file)
    sections = read_sections(path)
    ours = _our_sections(sections, NODE_NAMES, namespace)
    if sections and not ours:
        others = ", ".join(sorted(section.nodes for section in sections))
        wanted = ", ".join((EVERY_NODE, *NODE_NAMES))
        raise ParameterError(f"{path} sets parameters for {others}, but for none of {wanted}")
    return _merged(ours)


def belongs_to_ros(name: str) -> bool:
    return name.partition(".")[0] in ROS_OWN


def _sections_in(arguments: Sequence[str]) -> Iterator[list[Section]]:
    """Of each `--params-file FILE` and each `-p [node:]name:=value` among the ROS arguments, in order."""
    words = iter(arguments)
    for_ros = False
    for word in words:
        if word in ("--ros-args", "--"):
            for_ros = word == "--ros-args"
        elif for_ros and word == "--params-file":
            yield read_sections(Path(next(words)))
        elif for_ros and word in ("-p", "--param"):
            target, _, value = next(words).partition(":=")
            node_name, _, name = target.rpartition(":")
            setting = Setting(name, text_of(yaml.compose(value, yaml.SafeLoader)), "the command line")
            yield [Section(f"/{node_name or '**'}", [setting])]


def _our_sections(sections: Iterable[Section], node_names: Sequence[str], namespace: str | None) -> list[Section]:
    ours = []
    for section in sections:
        section_namespace, _, pattern = section.nodes.rpartition("/")
        if not any(fnmatchcase(name, pattern or "*") for name in node_names):
            _refuse_if_misspelt(section)
        elif namespace is None or _covers(section_namespace, namespace):
            ours.append(section)
    return ours


def _covers(pattern: str, namespace: str) -> bool:
    """A section that names no namespace holds in all of them."""
    return not pattern or fnmatchcase(namespace.strip("/"), pattern.strip("/"))


def _refuse_if_misspelt(section: Section) -> None:
    """Another package's node may share a plain name with us, such as `device`, but not most of its parameters."""
    settings = [setting for setting in section.settings if setting.name != "use_sim_time"]
    ours = [setting for setting in settings if _is_valid(setting.name, setting.text)]
    if 2 * len(ours) <= len(settings):
        return
    similar = get_close_matches(section.nodes.rpartition("/")[2], NODE_NAMES, n=1)
    if similar or any("." in setting.name for setting in ours):
        meant = similar[0] if similar else EVERY_NODE
        raise ParameterError(
            f"{ours[0].origin}: {ours[0].name} is set for {section.nodes}, but for none of our nodes; "
            f"did you mean {meant}?"
        )


def _merged(sections: Iterable[Section]) -> dict[str, Any]:
    """A section that names a node wins over a pattern, and any other pattern over the one for every node."""
    for_every_node: dict[str, Any] = {}
    for_some_nodes: dict[str, Any] = {}
    for_one_node: dict[str, Any] = {}
    for section in sections:
        if section.nodes in ("", EVERY_NODE):
            parameters = for_every_node
        elif section.nodes.endswith("*"):
            parameters = for_some_nodes
        else:
            parameters = for_one_node
        for setting in _our_settings(section):
            try:
                value = _value(setting.name, setting.text)
            except ParameterError as error:
                raise ParameterError(f"{setting.origin}: {error}") from None
            first = parameters.setdefault(setting.name, value)
            if first != value:
                raise ParameterError(
                    f"{setting.origin}: parameter {setting.name} is set twice, to {first!r} and to {value!r}"
                )
    return for_every_node | for_some_nodes | for_one_node


def _our_settings(section: Section) -> list[Setting]:
    """A pattern also covers the nodes of other packages, so it may hold their parameters."""
    ours = []
    foreign = []
    for setting in section.settings:
        first_key = setting.name.partition(".")[0]
        if not section.nodes and (first_key.startswith("/") or first_key in NODE_NAMES):
            raise ParameterError(f"{setting.origin}: {first_key} needs `{SECTION_KEY}:` under it")
        if _is_empty_group(setting) or belongs_to_ros(setting.name):
            continue
        if section.nodes.endswith("*") and not _is_meant_for_us(setting):
            foreign.append(setting)
        else:
            ours.append(setting)
    if foreign:
        names = ", ".join(setting.name for setting in foreign[:MAX_LISTED])
        log.warning("%s: ignoring what is no parameter of loop_closure_ros: %s", foreign[0].origin, names)
    return ours


def _is_empty_group(setting: Setting) -> bool:
    return setting.text == "" and (not setting.name or is_dataclass(getattr(Config, setting.name, None)))


def _is_meant_for_us(setting: Setting) -> bool:
    """It has one of our names, or nearly so and with a value that suits."""
    if setting.name in PARAMETER_NAMES:
        return True
    similar = get_close_matches(setting.name, PARAMETER_NAMES, cutoff=MISSPELT_SIMILARITY)
    return any(_is_valid(name, setting.text) for name in similar)


def _is_valid(name: str, text: str | None) -> bool:
    if name not in PARAMETER_NAMES:
        return False
    try:
        _value(name, text)
    except ParameterError:
        return False
    return True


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
