"""Frames from their parts: an image, what was paired with it, and the calibration."""

import logging
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.recordings.rig import Calibration, Size
from loop_closure_ros.records.inputs import Frame, Pixels

logger = logging.getLogger(__name__)

OPTICAL_FRAME = "camera"  # Where the recording names none.


class Source(NamedTuple):
    """An image that is not decoded yet."""

    name: str  # Its file or topic.
    decode: Callable[[], Array]

    def read(self) -> Array:
        try:
            return self.decode()
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error


class Refusals(Counter[str]):
    """Counts the inputs that were dropped, by kind, and logs the 1st, 10th, 100th and so on of each."""

    def add(self, kind: str, cause: object) -> None:
        self[kind] += 1
        if str(self[kind]).rstrip("0") == "1":
            logger.warning("Refused %s%s: %s", kind, f" ({self[kind]} so far)" * (self[kind] > 1), cause)


def make_frame(
    stamp: int,
    calibration: Calibration,
    refusals: Refusals,
    image: Source,
    depth: Source | None = None,
    right: Source | None = None,
    optical_frame: str = OPTICAL_FRAME,
    right_frame: str = "",
) -> Frame:
    """A bad image refuses the frame. A bad depth or right image is refused alone, and the frame has one camera."""

    def optional(kind: str, source: Source | None) -> Array | None:
        try:
            return source.read() if source else None
        except InputError as error:
            refusals.add(kind, error)
            return None

    def load() -> Pixels:
        return Pixels(image.read(), optional("depth", depth), optional("a right image", right))

    stereo = (right_frame, calibration.right_camera, calibration.T_camera_right) if right else ("", None, None)
    return Frame(stamp, load, optical_frame, calibration.camera, *stereo)


def size_of(image: Source) -> Size | None:
    try:
        height, width = image.read().shape
    except InputError:
        return None
    return width, height


def choose_sensor(wanted: str, has_depth: bool, has_right: bool, where: object) -> str:
    """Settle the `sensor` parameter by what the recording holds."""
    if wanted == "auto":
        return "rgbd" if has_depth else "stereo" if has_right else "mono"
    if wanted == "rgbd" and not has_depth:
        raise InputError(f"sensor is 'rgbd', but {where} has no depth for this camera")
    if wanted == "stereo" and not has_right:
        raise InputError(f"sensor is 'stereo', but {where} has no calibrated right camera")
    return wanted
