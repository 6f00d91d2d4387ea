"""The settings files of ORB-SLAM 2 and 3, and of stella_vslam, which descends from them."""

from dataclasses import replace

import numpy as np

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import make_pose
from loop_closure_ros.recordings.files.calibration_formats import keys
from loop_closure_ros.recordings.files.calibration_formats.keys import Document, Request
from loop_closure_ros.recordings.files.calibration_formats.ros import read_ros
from loop_closure_ros.recordings.rig import Calibration, from_matrices

DEPTH_SCALE_KEYS = ("DepthMapFactor", "RGBD.DepthMapFactor", "Preprocessing.depthmap_factor", "depthmap_factor")


def read_orb_slam(document: Document, request: Request) -> Calibration:
    if "LEFT.K" in document:
        left = read_ros(keys.prefixed(document, "LEFT."), request)
        calibration = left.with_right(read_ros(keys.prefixed(document, "RIGHT."), request))
    else:
        calibration = _named_cameras(document, request)
    T_body_camera = keys.mount(document)
    if "LEFT.K" in document and request.rectified:
        raw = read_ros(keys.prefixed(document, "LEFT."), request._replace(rectified=False))
        T_body_camera = keys.rectified_mount(T_body_camera, raw)
    return replace(calibration, T_body_camera=T_body_camera, depth_scale=_depth_scale(document))


def read_stella(document: Document, request: Request) -> Calibration:
    """Its keys are nested, or dotted as in its forerunner OpenVSLAM."""
    document = _dotted(document)
    lens = keys.prefixed(document, "Camera.")
    camera = keys.named_camera(lens, lens.get("model", ""), keys.size(document, request))
    calibration = Calibration(camera)
    if lens.get("setup") == "stereo":
        baseline = keys.values(lens, "focal_x_baseline")[0] / camera.fx
        rectifier = keys.prefixed(document, "StereoRectifier.")
        if rectifier and not request.rectified:
            left = _raw_camera(rectifier, "left", camera, offset=0)
            calibration = left.with_right(_raw_camera(rectifier, "right", camera, offset=baseline))
        else:
            calibration = _rectified_pair(camera, baseline)
    return replace(calibration, T_body_camera=keys.mount(document), depth_scale=_depth_scale(document))


def _named_cameras(document: Document, request: Request) -> Calibration:
    model = document.get("Camera.type", "")
    size = keys.size(document, request)
    prefix = "Camera1." if "Camera1.fx" in document else "Camera."
    left = keys.named_camera(keys.prefixed(document, prefix), model, size)
    if "Camera2.fx" in document:
        right = keys.named_camera(keys.prefixed(document, "Camera2."), model, size)
        return Calibration(left, right, keys.pose(document, "Stereo.T_c1_c2", "Tlr"))
    if left.distortion:  # Then any baseline is the virtual one of an RGB-D camera.
        return Calibration(left)
    if "Stereo.b" in document:
        return _rectified_pair(left, keys.values(document, "Stereo.b")[0])
    if "Camera.bf" in document:
        return _rectified_pair(left, keys.values(document, "Camera.bf")[0] / left.fx)
    return Calibration(left)


def _rectified_pair(camera: Camera, baseline: float) -> Calibration:
    return Calibration(camera, camera, make_pose(np.eye(3), [baseline, 0, 0]))


def _raw_camera(rectifier: Document, side: str, rectified: Camera, offset: float) -> Calibration:
    """One camera of a StereoRectifier, `offset` metres along the rectified pair's x axis."""
    projection = rectified.matrix @ make_pose(np.eye(3), [-offset, 0, 0])[:3]
    K, D, R = (rectifier.get(f"{name}_{side}") for name in "KDR")
    size = rectified.width, rectified.height
    return from_matrices(size, K, rectifier.get("model", ""), D, R, projection.ravel(), rectified=False)


def _depth_scale(document: Document) -> float | None:
    scales = [float(keys.values(document, key)[0]) for key in DEPTH_SCALE_KEYS if key in document]
    return next((scale for scale in scales if scale > 1), None)  # 1 stands for depth in metres.


def _dotted(document: Document) -> Document:
    """The document with each section's keys also as `Section.key`."""
    dotted = dict(document)
    for name, section in document.items():
        if isinstance(section, dict):
            dotted |= {f"{name}.{key}": value for key, value in section.items()}
    return dotted
