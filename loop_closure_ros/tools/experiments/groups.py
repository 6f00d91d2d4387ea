"""Images in groups of four views of one thing: ukbench (Nister and Stewenius 2006), or made from other images."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import cv2
import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.intake.working_size import to_working_size
from loop_closure_ros.pixels import read_grey
from loop_closure_ros.recordings.files.layouts import IMAGE_SUFFIXES, visible_files
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.records.inputs import Frame

VIEWS = 4
SEQUENCE_SHARE = 0.1  # Of the groups, for each sequence.
VIEW_SIZE = (320, 240)
UKBENCH_NAME = re.compile(r"ukbench(\d+)", re.IGNORECASE)


def choose_images(
    folder: Path, groups: int, sequences: Sequence[Path], training: Path | None
) -> tuple[Iterator[Array], Iterator[Array]]:
    """The database, view after view and group after group, and unrelated images to train on."""
    files = _image_files(folder / "full" if (folder / "full").is_dir() else folder)
    views = _ukbench_views(files)
    frames = [frame for path in sequences for frame in _runs(path, max(1, int(SEQUENCE_SHARE * groups)))]
    frames = frames[: VIEWS * groups]
    groups -= len(frames) // VIEWS
    database: Iterator[Array]
    if views:
        missing = set(range(VIEWS * groups)) - views.keys()
        if missing:
            raise InputError(f"{folder} lacks ukbench image {min(missing)}, which {groups} groups need")
        database = map(_read, (views[number] for number in range(VIEWS * groups)))
        unrelated = []
    elif len(files) < groups:
        raise InputError(f"{groups} groups need as many photographs, and {folder} has {len(files)}")
    else:
        random = np.random.default_rng(0)
        database = chain.from_iterable(islice(_views(_read(file), random), VIEWS) for file in files[:groups])
        unrelated = files[groups:]
    if training:
        unrelated = _image_files(training)
    if not unrelated:
        raise InputError(f"{folder} leaves no unrelated images to train on; name a folder of them with --training")
    from_sequences = (to_working_size(frame.load().image) for frame in frames)
    return chain(database, from_sequences), map(_read, unrelated)


def _ukbench_views(files: list[Path]) -> dict[int, Path]:
    """By the number in their names."""
    views = {}
    for file in files:
        name = UKBENCH_NAME.fullmatch(file.stem)
        if name:
            views[int(name[1])] = file
    return views


def _image_files(folder: Path) -> list[Path]:
    files = visible_files(folder, IMAGE_SUFFIXES)
    if not files:
        raise InputError(f"{folder} holds no images")
    return files


def _read(file: Path) -> Array:
    try:
        return to_working_size(read_grey(file))
    except InputError as error:
        raise InputError(f"{file}: {error}") from error


def _runs(path: Path, groups: int) -> list[Frame]:
    """Runs of consecutive frames, spread evenly over a recording."""
    recording = open_recording(path, sensor="mono")
    stride = recording.frames // groups
    if stride < VIEWS:
        raise InputError(f"{path} has {recording.frames} frames, too few for {groups} groups of {VIEWS}")
    frames = islice((event for event in recording.events() if isinstance(event, Frame)), groups * stride)
    return [frame for number, frame in enumerate(frames) if number % stride < VIEWS]


def _views(photo: Array, random: np.random.Generator) -> Iterator[Array]:
    """The photograph as if seen from ever another side, distance and angle, in other light."""
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    while True:
        angle = random.uniform(-0.5, 0.5)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        seen = (square + random.uniform(-0.2, 0.2, (4, 2))) @ turn * random.uniform(0.5, 0.9)
        corners = (seen + random.uniform(0.35, 0.65, 2)) * photo.shape[::-1]
        warp = cv2.getPerspectiveTransform(corners.astype(np.float32), ((square + 0.5) * VIEW_SIZE).astype(np.float32))
        view = cv2.warpPerspective(photo, warp, VIEW_SIZE, borderMode=cv2.BORDER_REPLICATE) / 255
        view = 255 * cv2.GaussianBlur(view, (0, 0), random.uniform(0.3, 1.2)) ** random.uniform(0.6, 1.6)
        yield (view + random.normal(0, 4, view.shape)).clip(0, 255).astype(np.uint8)
