"""Files of camera and projection matrices: those of ROS, OpenCV and KITTI."""

from dataclasses import replace
from functools import partial

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import distance, inverse, make_pose
from loop_closure_ros.recordings.files.calibration_formats import keys
from loop_closure_ros.recordings.files.calibration_formats.keys import Document, Request
from loop_closure_ros.recordings.files.matrices import numbers, rigid
from loop_closure_ros.recordings.rig import Calibration, Region, from_matrices, in_region

MATRIX_KEYS = ("camera_matrix", "cameraMatrix", "Camera_Matrix", "K", "k")
STEREO_MATRIX_KEYS = ("K1", "M1", "cameraMatrix1")
MAX_BASELINE_METRES = 2.0  # OpenCV gives the baseline in the unit of the board's squares, whichever that was.


def read_ros(document: Document, request: Request) -> Calibration:
    """ROS's YAML and INI, an echoed CameraInfo, what OpenCV's calibration samples write, and a bare matrix."""
    model = keys.first(document, "distortion_model", "camera_model") or ""
    distortion = list(keys.distortion(document))
    if document.get("fisheye_model") == "1":
        model = "fisheye"
    elif "xi" in document and not model:  # From OpenCV's omnidir module.
        model = "mei"
        distortion = [*numbers(document["xi"], "xi", 1), *distortion]
    read = partial(
        from_matrices,
        keys.size(document, request),
        keys.first(document, *MATRIX_KEYS),
        model,
        distortion,
        keys.first(document, "rectification_matrix", "R", "r"),
        keys.first(document, "projection_matrix", "P", "p"),
    )
    T_body_camera = keys.mount(document)
    if request.rectified and T_body_camera is not None:
        T_body_camera = keys.rectified_mount(T_body_camera, read(False))
    return replace(in_region(read, _region(document), request.rectified), T_body_camera=T_body_camera)


def read_opencv_stereo(document: Document, request: Request) -> Calibration:
    """What `stereoCalibrate` and `stereoRectify` return. Without R and T or P2, the baseline is left to TF."""
    if request.rectified and "P1" not in document:
        raise InputError("describes raw images only, and gives no projection matrix for rectified ones")
    left = read_ros(document | _numbered_camera(document, 1), request)
    right = read_ros(document | _numbered_camera(document, 2), request)
    calibration = left.with_right(right)
    if not request.rectified and ("R" in document or "T" in document):
        rotation = rigid(document.get("R"), "R")[:3, :3]
        T_right_camera = make_pose(rotation, numbers(document.get("T"), "T", 3))
        calibration = replace(calibration, T_camera_right=inverse(T_right_camera))
    baseline = 0.0 if calibration.T_camera_right is None else distance(calibration.T_camera_right)
    if baseline > MAX_BASELINE_METRES:
        raise InputError(f"puts the cameras {baseline:.1f} apart, which cannot be metres; give T and P2 in metres")
    return calibration


def read_kitti(document: Document, request: Request, number: int = 0) -> Calibration:
    """One of KITTI's rectified cameras and its right partner. Camera 0 is the body."""

    def camera(key: str) -> Calibration:
        if key not in document:
            return Calibration()
        return from_matrices(keys.size(document, request), None, "", [], None, document[key], rectified=True)

    left = camera(f"P{number}")
    pair = left.with_right(camera(f"P{number + 1}"))
    return replace(pair, T_body_camera=left.T_rig_camera if number else None)


def _numbered_camera(document: Document, number: int) -> Document:
    """One camera of a stereo file, under the keys of a single camera."""
    coefficients = keys.first(document, f"D{number}", f"distCoeffs{number}")
    return {
        "camera_matrix": keys.first(document, f"K{number}", f"M{number}", f"cameraMatrix{number}"),
        "distortion_coefficients": numbers(coefficients, f"D{number}"),
        "rectification_matrix": document.get(f"R{number}"),
        "projection_matrix": document.get(f"P{number}"),
    }


def _region(document: Document) -> Region:
    bin_x, bin_y = map(int, keys.values({"binning_x": 0, "binning_y": 0} | document, "binning_x", "binning_y"))
    roi = document.get("roi")
    if not isinstance(roi, dict):
        return Region(binning=(bin_x, bin_y))
    left, top, width, height = map(int, keys.values(roi, "x_offset", "y_offset", "width", "height"))
    return Region((left, top, width, height), roi.get("do_rectify") in ("true", "True"), (bin_x, bin_y))
