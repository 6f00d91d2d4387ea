"""Lets a node that is started again go on with the map that was open, which need not be the one in `map.path`.

Whoever restarts the nodes names a file in their environment, and the place node notes each map that it opens there.
"""

import json
import logging
import os
from dataclasses import replace
from pathlib import Path

from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.map import MapParameters

NOTE_VARIABLE = "LOOP_CLOSURE_OPEN_MAP"

log = logging.getLogger(__name__)


def note_open_map(opened: MapParameters) -> None:
    note = os.environ.get(NOTE_VARIABLE)
    if not note:
        return
    draft = Path(f"{note}.draft")
    try:
        draft.write_text(json.dumps({"path": opened.path, "read_only": opened.read_only}))
        draft.replace(note)
    except OSError as error:
        log.warning("after a restart, the place node will not find its way back to %s: %s", opened.path, error)


def with_open_map(config: Config) -> Config:
    note = os.environ.get(NOTE_VARIABLE)
    if not note or not Path(note).exists():
        return config
    return replace(config, map=replace(config.map, **json.loads(Path(note).read_text())))
