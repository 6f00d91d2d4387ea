"""Frames from their parts: an image, what was paired with it, and the calibration."""

from collections.abc import Callable
from typing import NamedTuple

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.recordings.rig import Calibration, Size
from loop_closure_ros.records.inputs import Frame, Pixels
from loop_closure_ros.warning_log import WarningLog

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


def make_frame(
    stamp: int,
    calibration: Calibration,
    warnings: WarningLog,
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
            warnings.report(kind, f"{error}. The frame is used without it")
            return None

    def load() -> Pixels:
        return Pixels(image.read(), optional("bad depth", depth), optional("bad right image", right))

    if right is None:
        return Frame(stamp, load, optical_frame, calibration.camera)
    return Frame(
        stamp,
        load,
        optical_frame,
        calibration.camera,
        right_frame,
        calibration.right_camera,
        calibration.T_camera_right,
    )


def size_of(image: Source) -> Size | None:
    try:
        height, width = image.read().shape
    except InputError:
        return None
    return width, height


def choose_sensor(wanted: str, has_depth: bool, has_right: bool, where: object) -> str:
    """Settle the `sensor` parameter by what the recording holds."""
    if wanted == "auto" and has_depth:
        return "rgbd"
    if wanted == "auto":
        return "stereo" if has_right else "mono"
    if wanted == "rgbd" and not has_depth:
        raise InputError(f"sensor is 'rgbd', but {where} has no depth for this camera")
    if wanted == "stereo" and not has_right:
        raise InputError(f"sensor is 'stereo', but {where} has no calibrated right camera")
    return wanted
