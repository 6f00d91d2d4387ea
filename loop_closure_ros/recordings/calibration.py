"""Calibration files: which tool wrote one is told from its keys. `files.calibration_formats` has a reader for each."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from loop_closure_ros.errors import InputError
from loop_closure_ros.parameters.declare import home_expanded
from loop_closure_ros.recordings.files.calibration_formats import colmap, kalibr, orb_slam, ros, vins, zed
from loop_closure_ros.recordings.files.calibration_formats.keys import Document, Request
from loop_closure_ros.recordings.files.calibration_formats.syntax import read_documents
from loop_closure_ros.recordings.rig import Calibration, Size

Reader = Callable[[Document, Request], Calibration]

READERS: dict[str, Reader] = {  # By the first of these keys that a file has.
    **dict.fromkeys(ros.MATRIX_KEYS, ros.read_ros),
    "cam0": kalibr.read_kalibr,
    "intrinsics": kalibr.read_sensor,
    "value0": kalibr.read_basalt,
    **dict.fromkeys(["Camera", "Camera.model"], orb_slam.read_stella),
    **dict.fromkeys(["LEFT.K", "Camera.fx", "Camera1.fx"], orb_slam.read_orb_slam),
    "model_type": vins.read_vins_mono,
    "cam0_calib": vins.read_vins_fusion,
    "P0": ros.read_kitti,
    **dict.fromkeys(ros.STEREO_MATRIX_KEYS, ros.read_opencv_stereo),
    "zed_sections": zed.read_zed,
    "colmap_cameras": colmap.read_colmap,
}


def read_calibration(
    path: Path | str, image_size: Size | None = None, rectified: bool = False, topic: str = ""
) -> Calibration:
    """Read all that a file says of its cameras, their mount and their depth scale, or refuse it.

    `image_size` serves files that give none. With `rectified`, the result describes the rectified images.
    `topic` picks the camera of a file that names it; otherwise the first is read.
    """
    return _read(Request(home_expanded(path), image_size, rectified, topic), _read_any_format)


def read_kitti_calibration(path: Path, image_size: Size | None, number: int) -> Calibration:
    """Read the stereo pair of a calib.txt whose left camera has this number."""
    return _read(Request(path, image_size), partial(ros.read_kitti, number=number))


def _read(request: Request, reader: Reader) -> Calibration:
    documents = read_documents(request.path)
    try:
        first, *others = (reader(document, request) for document in documents)
    except InputError as error:
        raise type(error)(f"{request.path}: {error}") from error
    return first.with_right(others[0]) if others else first


def _read_any_format(document: Document, request: Request) -> Calibration:
    key = next((key for key in READERS if key in document), None)
    if key is None:
        raise InputError(
            "holds no calibration: it has no camera_matrix, cam0, intrinsics, Camera.fx, model_type, cam0_calib or P0"
        )
    calibration = READERS[key](document, request)
    if request.rectified and calibration.camera and calibration.camera.distortion:
        raise InputError("describes raw images only, and gives no projection matrix for rectified ones")
    return calibration
