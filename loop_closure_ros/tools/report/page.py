"""The HTML file. Everything about its subject goes in as JSON, which the page's scripts show as text."""

import base64
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any

FOLDER = Path(__file__).parent / "browser"
SCRIPTS = "dom", "model", "table", "chart", "plan", "timeline", "pair", "inspector", "sections", "main"
SIGNATURE = b'<meta name="generator" content="loop_closure_ros">'


def page(data: Mapping[str, Any]) -> str:
    script = '"use strict";\n' + "\n".join(_source(f"{name}.js") for name in SCRIPTS)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")  # So no text can end the script element.
    return Template(_source("page.html")).substitute(style=_source("page.css"), script=script, digest=digest, data=text)


def is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return SIGNATURE in file.read(200)


def _source(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")
