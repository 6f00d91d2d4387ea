"""COLMAP's cameras.txt: for each camera its number, model, width, height and parameters."""

import re

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.files.calibration_formats import keys
from loop_closure_ros.recordings.files.calibration_formats.keys import Document, Request
from loop_closure_ros.recordings.files.matrices import numbers
from loop_closure_ros.recordings.rig import Calibration

COLMAP_ROW = re.compile(r"\d+\s+([A-Z_]+)\s+(\d+)\s+(\d+)\s+(.*)")
PARAMETERS = {
    "SIMPLE_PINHOLE": "fx cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "fx cx cy k1",
    "RADIAL": "fx cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "SIMPLE_RADIAL_FISHEYE": "fx cx cy k1",
    "RADIAL_FISHEYE": "fx cx cy k1 k2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
}
FIRST_PIXEL_CENTRE = 0.5  # Ours is at 0.


def read_colmap(document: Document, request: Request) -> Calibration:
    cameras = set(COLMAP_ROW.findall(str(document["colmap_cameras"])))
    if len(cameras) != 1:
        raise InputError(f"holds {len(cameras)} different cameras; keep only the line of the one in use")
    model, width, height, parameters = cameras.pop()
    if model not in PARAMETERS:
        raise InputError(f"the camera model '{model}' is not supported; use {', '.join(PARAMETERS)}")
    names = PARAMETERS[model].split()
    lens = dict(zip(names, numbers(parameters, model, len(names)), strict=True))
    lens.setdefault("fy", lens["fx"])
    lens["cx"] -= FIRST_PIXEL_CENTRE
    lens["cy"] -= FIRST_PIXEL_CENTRE
    size = keys.size({"width": width, "height": height}, request)
    return Calibration(keys.named_camera(lens, "fisheye" if model.endswith("FISHEYE") else "plumb_bob", size))
