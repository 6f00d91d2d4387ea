"""The factory calibration of a ZED stereo camera, `SN<serial>.conf`, which describes its raw images."""

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import exp, inverse
from loop_closure_ros.pixels import MILLIMETRES
from loop_closure_ros.recordings.files.calibration_formats import keys
from loop_closure_ros.recordings.files.calibration_formats.keys import Document, Request
from loop_closure_ros.recordings.rig import Calibration, ImageSizeNeeded

MODES = {
    (2208, 1242): "2K",
    (1920, 1200): "FHD1200",
    (1920, 1080): "FHD",
    (1280, 720): "HD",
    (960, 600): "SVGA",
    (672, 376): "VGA",
}


def read_zed(document: Document, request: Request) -> Calibration:
    """Each mode crops the sensor in its own way, so the images must have the very size of one."""
    sections = keys.section(document, "zed_sections")
    size = request.image_size
    if size is None:
        raise ImageSizeNeeded("gives no image size, and holds one calibration for each")
    modes = {each: mode for each, mode in MODES.items() if f"LEFT_CAM_{mode}" in sections}
    if size not in modes:
        sizes = ", ".join(f"{width} x {height}" for width, height in modes)
        raise InputError(f"holds no calibration for images of {size[0]} x {size[1]} pixels, only for {sizes}")
    mode = modes[size]
    left = keys.named_camera(keys.section(sections, f"LEFT_CAM_{mode}"), "plumb_bob", size)
    right = keys.named_camera(keys.section(sections, f"RIGHT_CAM_{mode}"), "plumb_bob", size)

    stereo = dict.fromkeys(["ty", "tz"], 0) | keys.section(sections, "STEREO")
    suffix = f"_{mode.lower()}"
    stereo |= {key.removesuffix(suffix): value for key, value in stereo.items() if key.endswith(suffix)}
    translation = -keys.values(stereo, "baseline", "ty", "tz") / MILLIMETRES
    rotation_vector = keys.values(stereo, "rx", "cv", "rz")
    T_right_camera = exp(np.concatenate([translation, rotation_vector]))
    return Calibration(left, right, inverse(T_right_camera))
