"""Calibration files: their syntax, which is YAML, XML or ROS's INI. `calibration_formats` knows what the keys mean."""

import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from loop_closure_ros.errors import InputError
from loop_closure_ros.parameters.declare import home_expanded
from loop_closure_ros.recordings.files.calibration_formats import Document, chain_from, interpret, kitti_camera
from loop_closure_ros.recordings.files.tables import NUMBER, read_text
from loop_closure_ros.recordings.rig import Calibration, Size

MAX_CALIBRATION_BYTES = 1 << 20
INI_KEYS = {"camera matrix": "K", "distortion": "D", "rectification": "R", "projection": "P"}


def read_calibration(
    path: Path | str, image_size: Size | None = None, rectified: bool = False, topic: str = ""
) -> Calibration:
    """Read a ROS, Kalibr, EuRoC, OpenCV or KITTI file.

    `image_size` serves files that give none. With `rectified`, the result describes the rectified images.
    `topic` picks the camera of a Kalibr chain that names it; otherwise the first is read.
    """
    return _read(home_expanded(path), lambda document: interpret(chain_from(document, topic), image_size, rectified))


def read_kitti_calibration(path: Path, image_size: Size | None, number: int) -> Calibration:
    """Read the stereo pair of a calib.txt whose left camera has this number."""
    return _read(path, lambda document: kitti_camera(document, image_size, number))


def _read(path: Path, meaning: Callable[[Document], Calibration]) -> Calibration:
    text = unicodedata.normalize("NFKC", read_text(path, MAX_CALIBRATION_BYTES))  # Pasted text has odd spaces.
    try:
        first, *others = map(meaning, _documents(text))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return first.with_right(others[0]) if others else first


def _documents(text: str) -> list[Document]:
    """One for each camera of an INI file; otherwise one."""
    if sections := re.split(r"(?mi)^[ \t]*\[image\]", text)[1:]:
        return [_ini(section) for section in sections]
    try:
        document = _xml(ElementTree.fromstring(text.strip())) if text.lstrip().startswith("<") else _yaml(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(f"line {line} is not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, ElementTree.ParseError, RecursionError) as error:
        raise InputError(f"cannot be parsed: {' '.join(str(error).split())}") from error
    if not isinstance(document, dict):
        raise InputError("holds no calibration")
    return [document]


def _yaml(text: str) -> Any:
    """OpenCV's dialect has its own directive and tags, and needs no space after a colon."""
    text = re.sub(r"(?m)^ *%YAML.*", "", text).expandtabs(2)
    text = re.sub(r"(?m)^( *[\w.]+):(?=\S)", r"\1: ", text)
    return next(filter(None, yaml.load_all(text, yaml.BaseLoader)), None)  # Builds only strings, lists and dicts.


def _xml(element: ElementTree.Element) -> Any:
    return {child.tag: _xml(child) for child in element} or (element.text or "").strip()


def _ini(section: str) -> Document:
    """Each key stands on a line of its own, above its numbers."""
    document: Document = {}
    key = ""
    for line in filter(None, (re.sub(r"[#;].*", "", line).strip() for line in section.splitlines())):
        if NUMBER.match(line):
            document.setdefault(key, []).append(line)
        else:
            key = INI_KEYS.get(line.lower(), line.lower())
    return document
