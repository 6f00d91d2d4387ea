"""Filling a map with keyframes of places that no recording visits."""

from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from tqdm import trange

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.pixels import read_grey
from loop_closure_ros.places.stage import PlaceStage
from loop_closure_ros.records.inputs import NANOSECONDS
from loop_closure_ros.records.keyframes import Keyframe, KeyframeId, KeyframePose
from loop_closure_ros.simulation.buildings import hall
from loop_closure_ros.simulation.recording import CAMERA
from loop_closure_ros.simulation.routes import laps, mount, standing

ROBOT = "padding"
FIRST_HALL = 1000  # Seeds below it are left to recordings.
STOPS = laps(1, 50)
HEADINGS = 4  # At each stop, so that no two views of a hall are alike.


def pad(config: Config, keyframes: int, photos: Sequence[Path]) -> None:
    """Grow the map at `map.path` to so many keyframes, after removing what a run has added to it.

    With photos, every other one is a mosaic of them.
    """
    with MapFile(config.map.path) as stored:
        stored.remove(pose.id for pose in stored.poses() if pose.id.robot != ROBOT)
    with closing(PlaceStage(config)) as place:
        for number in trange(len(place.map), keyframes, unit="keyframe", disable=None, leave=False):
            image = _mosaic(number, photos) if photos and number % 2 else _hall_view(number // 2 if photos else number)
            pose = KeyframePose(
                KeyframeId(ROBOT, 0, number), number, number * NANOSECONDS, standing(number, 0), mount()
            )
            prepared = place.prepare(Keyframe(pose, image, CAMERA))
            place.track(prepared)
            place.store(prepared)
            place.take_changes()


def _hall_view(number: int) -> Array:
    rest, heading = divmod(number, HEADINGS)
    building, stop = divmod(rest, len(STOPS))
    T_world_camera = STOPS[stop] @ mount(yaw=2 * np.pi * heading / HEADINGS)
    return cv2.convertScaleAbs(hall(FIRST_HALL + building).render(CAMERA, T_world_camera)[0])


def _mosaic(number: int, photos: Sequence[Path]) -> Array:
    """Four pieces of four photos, each turned, scaled and perhaps mirrored."""
    random = np.random.default_rng(number)
    size = (CAMERA.width // 2, CAMERA.height // 2)
    pieces = []
    for index in random.integers(len(photos), size=4):
        photo = _photo(photos[index])[:, :: random.choice([-1, 1])]
        centre = random.uniform(0.3, 0.7, 2) * photo.shape[::-1]
        scale = random.uniform(1, 2) * size[0] / photo.shape[1]
        warp = cv2.getRotationMatrix2D(tuple(centre), random.uniform(0, 360), scale)
        warp[:, 2] = warp[:, 2] + np.divide(size, 2) - centre
        pieces.append(cv2.warpAffine(photo, warp, size, borderMode=cv2.BORDER_REFLECT))
    return np.block([pieces[:2], pieces[2:]])


_photo = lru_cache(maxsize=1000)(read_grey)
