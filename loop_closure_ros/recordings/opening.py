"""Opens a recording of any kind."""

import logging
import re
from pathlib import Path

from loop_closure_ros.errors import InputError
from loop_closure_ros.pixels import VIDEO_SUFFIXES
from loop_closure_ros.recordings.files.folders import open_folder
from loop_closure_ros.recordings.files.layouts import visible_files
from loop_closure_ros.recordings.files.side_files import with_side_files
from loop_closure_ros.recordings.files.video import open_video
from loop_closure_ros.recordings.options import RecordingOptions, flag
from loop_closure_ros.recordings.recording import Recording

BAG_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd", ".bag", ".bag.active")
# What differs between the parts of a bag.
SPLIT_ENDING = re.compile(r"(_?\d{4}(-\d\d){5})?_\d+\.(mcap|db3|bag)(\.\w+)?$")

logger = logging.getLogger(__name__)


def open_recording(path: Path | str, options: RecordingOptions | None = None, sensor: str = "auto") -> Recording:
    """Open a bag, a video, or a folder of images. `sensor` says whether depth or a right camera is read."""
    path = Path(path)
    try:
        options = with_side_files(options or RecordingOptions(), path)
        files = bag_files(path)
        if files:
            from loop_closure_ros.recordings.bags.reading import open_bag  # rosbags is slow to import.

            return open_bag(path, files, options, sensor)
        for name, value in vars(options).items():
            if value and name.endswith("_topic"):
                raise InputError(f"{flag(name)} is for bags, and {path} is not one")
        if options.others:
            logger.warning("a rig is read from bags only, so %s is taken as camera 0 alone", path)
        if path.is_dir():
            return open_folder(path, options, sensor)
        if path.suffix.lower() in VIDEO_SUFFIXES:
            return open_video(path, options, sensor)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from error
    raise InputError(f"{path} is not a folder, a bag ({', '.join(BAG_SUFFIXES)}) or a video")


def bag_files(path: Path) -> list[Path]:
    """The storage files of the bag at `path`, in order; none if it is no bag."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_file() and path.name != "metadata.yaml":
        return [path] if path.name.lower().endswith(BAG_SUFFIXES) else []
    folder = path.parent if path.is_file() else path
    files = visible_files(folder, BAG_SUFFIXES)
    # A recorder that crashed while compressing a file leaves it twice, and the plain one is whole.
    files = [file for file in files if not (file.suffix == ".zstd" and file.with_suffix("") in files)]
    if len({SPLIT_ENDING.sub("", file.name) for file in files}) > 1 and not (folder / "metadata.yaml").exists():
        raise InputError(f"{folder} holds several bags; name one of {', '.join(file.name for file in files)}")
    return files
