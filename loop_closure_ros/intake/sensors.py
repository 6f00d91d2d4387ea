"""Putting a keyframe together from what the sensor gave. A part that is unusable is left out, and the rest goes on."""

from contextlib import suppress
from dataclasses import replace

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.intake.working_size import fitted_camera, fitted_depth, to_working_size
from loop_closure_ros.records.inputs import Frame, Pixels
from loop_closure_ros.records.keyframes import Keyframe
from loop_closure_ros.warning_log import WarningLog


def equip(
    keyframe: Keyframe, frame: Frame, pixels: Pixels, T_camera_right: Pose | None, sensor: str, warnings: WarningLog
) -> Keyframe:
    """Add the calibration, and the depth or right image, to a keyframe that has only its working image."""
    try:
        if frame.camera is None:
            raise InputError(f"there is no calibration for '{frame.optical_frame}'")
        keyframe = replace(keyframe, camera=fitted_camera(frame.camera, pixels.image, keyframe.image))
    except InputError as error:
        warnings.report("without calibration", f"{error}, so loops carry no pose")
        return keyframe
    if sensor == "rgbd" or (sensor == "auto" and pixels.depth is not None):
        try:
            return _with_depth(keyframe, pixels)
        except InputError as error:
            warnings.report("without depth", f"{error}; going on without depth")
    if sensor == "stereo" or (sensor == "auto" and pixels.right is not None):
        try:
            return _with_right(keyframe, frame, pixels.right, T_camera_right)
        except InputError as error:
            warnings.report("without stereo", f"{error}; going on with one camera")
    return keyframe


def with_preceding(keyframe: Keyframe, earlier: list[Frame]) -> Keyframe:
    """Add the camera's frames from just before, for back ends that want them."""
    images = []
    for frame in earlier:
        if frame.view == keyframe.pose.view:
            with suppress(InputError):
                images.append(to_working_size(frame.load().image))
    preceding = tuple(image for image in images if image.shape == keyframe.image.shape)
    return replace(keyframe, preceding=preceding, others=())


def _with_depth(keyframe: Keyframe, pixels: Pixels) -> Keyframe:
    if pixels.depth is None:
        raise InputError("sensor is rgbd, but an image came without a depth image")
    return replace(keyframe, depth=fitted_depth(pixels.depth, pixels.image, keyframe.image))


def _with_right(keyframe: Keyframe, frame: Frame, original: Array | None, T_camera_right: Pose | None) -> Keyframe:
    if original is None:
        raise InputError("sensor is stereo, but an image came without a right image")
    if frame.right_camera is None:
        raise InputError("the right camera has no calibration")
    if T_camera_right is None:
        raise InputError(
            f"no baseline or transform joins the cameras '{frame.optical_frame}' and '{frame.right_frame}'"
        )
    right = to_working_size(original)
    right_camera = fitted_camera(frame.right_camera, original, right)
    return replace(keyframe, right=right, right_camera=right_camera, T_camera_right=T_camera_right)
