"""The settings files of VINS-Mono and VINS-Fusion, and the camera files that the latter's name."""

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.recordings.files.calibration_formats import keys
from loop_closure_ros.recordings.files.calibration_formats.keys import Document, Request
from loop_closure_ros.recordings.files.calibration_formats.syntax import read_documents
from loop_closure_ros.recordings.rig import Calibration, lens_model, make_camera


def read_vins_mono(document: Document, request: Request) -> Calibration:
    return Calibration(_camera(document, request), T_body_camera=keys.mount(document))


def read_vins_fusion(document: Document, request: Request) -> Calibration:
    """Both cameras, or the second alone if it is on the request's topic."""
    left = _fusion_camera(document, 0, request)
    if document.get("num_of_cam", "2" if "cam1_calib" in document else "1") == "1":
        return left
    right = _fusion_camera(document, 1, request)
    if request.topic and request.topic == document.get("image1_topic"):
        return right
    return left.with_right(right)


def _fusion_camera(settings: Document, number: int, request: Request) -> Calibration:
    key = f"cam{number}_calib"
    if not isinstance(settings.get(key), str):
        raise InputError(f"{key} must name the camera's file")
    path = request.path.parent / settings[key]
    document = read_documents(path)[0]
    try:
        camera = _camera(document, request._replace(image_size=keys.size(settings | document, request)))
    except InputError as error:
        raise type(error)(f"{key} names {path}: {error}") from error
    if settings.get("estimate_extrinsic") == keys.VINS_UNKNOWN_MOUNT:
        return Calibration(camera)
    return Calibration(camera, T_body_camera=keys.pose(settings, f"body_T_cam{number}"))


def _camera(document: Document, request: Request) -> Camera:
    """A camera as the library camodocal writes it."""
    model = document.get("model_type", "")
    family = lens_model(model)
    size = keys.size(document, request)
    projection = keys.section(document, "projection_parameters")
    if family == "equidistant":
        intrinsics = keys.values(projection, "mu", "mv", "u0", "v0")
        return make_camera(size, intrinsics, model, keys.values(projection, "k2", "k3", "k4", "k5"))
    coefficients = keys.section(document, "distortion_parameters")
    distortion = keys.values(coefficients, "k1", "k2", "p1", "p2")  # None of these may be left out.
    if family == "mei":
        (xi,) = keys.values(keys.section(document, "mirror_parameters"), "xi")
        return make_camera(size, keys.values(projection, "gamma1", "gamma2", "u0", "v0"), model, [xi, *distortion])
    return keys.named_camera(projection | coefficients, model, size)
