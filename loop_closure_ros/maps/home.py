"""The dated maps that the nodes start under ROS_HOME when no `map.path` is given."""

import os
from datetime import datetime
from pathlib import Path

from loop_closure_ros.maps.map_file import MapFile

DATED = "map-????-??-??-??????-??????.db"


def home_folder() -> Path:
    return Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / "loop_closure_ros"


def new_dated_path() -> Path:
    """Maps hold camera images, so the folder is its owner's alone."""
    folder = home_folder()
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    if folder.stat().st_uid == os.getuid():
        folder.chmod(0o700)
    return folder / f"map-{datetime.now():%Y-%m-%d-%H%M%S-%f}.db"


def discard_if_empty(closed: MapFile) -> bool:
    """Delete a dated map that holds no keyframe, and say whether it was one."""
    path = closed.path
    if len(closed) or closed.read_only or path is None or path.parent != home_folder() or not path.match(DATED):
        return False
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    return True
