"""Calibrations of cameras against an IMU: those of Kalibr, OpenVINS, EuRoC and Basalt."""

from dataclasses import replace
from typing import Any

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.lenses import SHAPE_COEFFICIENTS
from loop_closure_ros.geometry.poses import from_row, inverse
from loop_closure_ros.recordings.files.calibration_formats import keys
from loop_closure_ros.recordings.files.calibration_formats.keys import Document, Request
from loop_closure_ros.recordings.files.matrices import numbers
from loop_closure_ros.recordings.rig import Calibration, lens_model, make_camera


def read_kalibr(document: Document, request: Request) -> Calibration:
    """The camera of the chain that is on the request's topic, or else the first, and the one after it."""
    chain: list[Document] = []
    while f"cam{len(chain)}" in document:
        chain.append(keys.section(document, f"cam{len(chain)}"))
    topics = [camera.get("rostopic") for camera in chain]
    start = topics.index(request.topic) if request.topic in topics else 0
    calibration = read_sensor(chain[start], request)
    if start + 1 == len(chain):
        return calibration
    right = chain[start + 1]
    calibration = calibration.with_right(read_sensor(right, request))
    T_right_camera = keys.pose(right, "T_cn_cnm1")
    if T_right_camera is None:
        return calibration
    return replace(calibration, T_camera_right=inverse(T_right_camera))


def read_sensor(document: Document, request: Request) -> Calibration:
    """A EuRoC sensor.yaml, or one camera of a Kalibr chain."""
    return Calibration(_kalibr_camera(document, request), T_body_camera=keys.mount(document))


def _kalibr_camera(document: Document, request: Request) -> Camera:
    """The intrinsics of the unified models begin with the coefficients of their shape."""
    projection = document.get("camera_model", "")
    family = lens_model(projection)
    if family == "equirectangular":
        return keys.named_camera(document, family, keys.size(document, request))
    shape_count = len(SHAPE_COEFFICIENTS.get(family, ()))
    intrinsics = numbers(document.get("intrinsics"), "intrinsics", shape_count + 4)
    size = keys.size(document, request)
    model = document.get("distortion_model", "")
    distortion = keys.distortion(document)
    if not shape_count:
        return make_camera(size, intrinsics, model, distortion)
    if lens_model(model) != "plumb_bob" or (family != "mei" and distortion.any()):
        raise InputError(f"the camera model '{projection}' is not supported with the distortion '{model}'")
    coefficients = list(intrinsics[:shape_count])
    if family == "mei":
        coefficients += list(distortion) or [0.0] * 4
    return make_camera(size, intrinsics[shape_count:], family, coefficients)


def read_basalt(document: Document, request: Request) -> Calibration:
    """The first two cameras. Each of the file's lists has one entry for each camera."""
    rig = keys.section(document, "value0")
    lists: list[Any] = [rig.get(key) for key in ("intrinsics", "resolution", "T_imu_cam")]
    if not all(isinstance(entries, list) and entries and len(entries) == len(lists[0]) for entries in lists):
        raise InputError("intrinsics, resolution and T_imu_cam must each list every camera")
    entries = list(zip(*lists, strict=True))
    calibration = _basalt_camera(request, *entries[0])
    if len(entries) == 1:
        return calibration
    return calibration.with_right(_basalt_camera(request, *entries[1]))


def _basalt_camera(request: Request, lens: Any, resolution: Any, mount: Any) -> Calibration:
    model = keys.mapping(lens, "intrinsics").get("camera_type")
    size = keys.size({"resolution": resolution}, request)
    intrinsics = keys.section(lens, "intrinsics")
    if model == "ucm":  # Basalt writes the unified model as the extended one without its beta.
        model = "eucm"
        intrinsics = intrinsics | {"beta": 1}
    camera = keys.named_camera(intrinsics, model, size)
    row = keys.values(keys.mapping(mount, "T_imu_cam"), "px", "py", "pz", "qx", "qy", "qz", "qw")
    return Calibration(camera, T_body_camera=from_row(row))
