"""From the text of a calibration file to keys and values, whether it is YAML, JSON, XML, INI or bare rows."""

import configparser
import re
import unicodedata
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.files.calibration_formats.colmap import COLMAP_ROW
from loop_closure_ros.recordings.files.calibration_formats.keys import Document
from loop_closure_ros.recordings.files.tables import NUMBER, read_text

MAX_CALIBRATION_BYTES = 1 << 20
ROS_INI_KEYS = {"camera matrix": "K", "distortion": "D", "rectification": "R", "projection": "P"}


def read_documents(path: Path) -> list[Document]:
    """One for each camera of a ROS INI file; otherwise one."""
    text = unicodedata.normalize("NFKC", read_text(path, MAX_CALIBRATION_BYTES))  # Pasted text has odd spaces.
    try:
        documents = _parse(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(f"{path}: line {line} is not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, ElementTree.ParseError, configparser.Error, RecursionError) as error:
        raise InputError(f"{path}: cannot be parsed: {' '.join(str(error).split())}") from error
    if not isinstance(documents[0], dict):
        raise InputError(f"{path}: holds no calibration")
    return documents


def _parse(text: str) -> list[Any]:
    cameras = re.split(r"(?mi)^[ \t]*\[image\]", text)[1:]
    if cameras:
        return [_ros_ini(camera) for camera in cameras]
    if re.search(r"(?mi)^\[LEFT_CAM_", text):
        return [_zed_ini(text)]
    if text.lstrip().startswith("<"):
        return [_xml(ElementTree.fromstring(text.strip()))]
    lines = _uncommented_lines(text, "#")
    if lines and all(COLMAP_ROW.fullmatch(line) for line in lines):
        return [{"colmap_cameras": "\n".join(lines)}]
    cells = re.findall(r"[^\s,;]+", " ".join(lines))
    if cells and all(NUMBER.fullmatch(cell) for cell in cells):
        return [{"camera_matrix": cells}]
    return [_yaml(text)]


def _yaml(text: str) -> Any:
    """OpenCV's dialect has its own directive and tags, and needs no space after a colon."""
    text = re.sub(r"(?m)^ *%YAML.*", "", text).expandtabs(2)
    text = re.sub(r"(?m)^( *[\w.]+):(?=\S)", r"\1: ", text)
    return next(filter(None, yaml.load_all(text, yaml.BaseLoader)), None)  # Builds only strings, lists and dicts.


def _xml(element: ElementTree.Element) -> Any:
    return {child.tag: _xml(child) for child in element} or (element.text or "").strip()


def _ros_ini(section: str) -> Document:
    """Each key stands on a line of its own, above its numbers."""
    document: Document = {}
    key = ""
    for line in _uncommented_lines(section, "#;"):
        if NUMBER.match(line):
            document.setdefault(key, []).append(line)
        else:
            key = ROS_INI_KEYS.get(line.lower(), line.lower())
    return document


def _zed_ini(text: str) -> Document:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return {"zed_sections": {name.upper(): dict(parser[name]) for name in parser.sections()}}


def _uncommented_lines(text: str, marks: str) -> list[str]:
    lines = (re.sub(f"[{marks}].*", "", line).strip() for line in text.splitlines())
    return [line for line in lines if line]
