"""A sparse model in COLMAP's binary format. Each point is observed by the one image that measured it."""

import logging
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array, inverse, to_row
from loop_closure_ros.map_tools.exports.layout import Layout
from loop_closure_ros.map_tools.exports.points import Points, points_of
from loop_closure_ros.maps.progress import progress
from loop_closure_ros.records.keyframes import KeyframePose, ViewId

PINHOLE, OPENCV, OPENCV_FISHEYE, FULL_OPENCV, EUCM, EQUIRECTANGULAR = 1, 4, 5, 6, 16, 17
MISSING_MODELS = ("double_sphere", "mei")
PIXEL_CENTRE = 0.5  # COLMAP counts from the image's corner.
COUNT = struct.Struct("<Q")
OBSERVATION = np.dtype([("pixel", "<f8", 2), ("point", "<u8")])
POINT = np.dtype(
    [
        ("id", "<u8"),
        ("position", "<f8", 3),
        ("colour", "u1", 3),
        ("error", "<f8"),
        ("track_length", "<u8"),
        ("image", "<u4"),
        ("observation", "<u4"),
    ]
)

logger = logging.getLogger(__name__)


def write_colmap(folder: Path, layout: Layout) -> None:
    """One numbered model for each part of the map. That of the map's frame comes first."""
    parts: dict[int, list[KeyframePose]] = {}
    cameras: dict[ViewId, bytes] = {}
    for view in progress(layout.views, "cameras"):
        camera = _packed_camera(layout.map.view(*view.view_id).camera)
        if camera is not None:
            cameras[view.view_id] = camera
            parts.setdefault(layout.parts[view.id.session_id], []).append(view)
    needed = (
        "a pose and a calibration that COLMAP can hold: no skew, at most 8 coefficients, no cropped panorama, "
        f"and no {' or '.join(MISSING_MODELS)} lens"
    )
    if not parts:
        raise InputError(f"no keyframe of {layout.map.path} has {needed}")
    left_out = len(layout.image_names) - len(cameras)
    if left_out:
        logger.warning("%d images are left out of the model: they lack %s", left_out, needed)
    for number, part in enumerate(sorted(parts)):
        _write_model(folder / str(number), parts[part], cameras, layout)


def _write_model(folder: Path, views: list[KeyframePose], cameras: dict[ViewId, bytes], layout: Layout) -> None:
    folder.mkdir(parents=True)
    distinct = dict.fromkeys(cameras[view.view_id] for view in views)
    camera_ids = {camera: camera_id for camera_id, camera in enumerate(distinct, 1)}
    records = (struct.pack("<I", camera_id) + camera for camera, camera_id in camera_ids.items())
    (folder / "cameras.bin").write_bytes(COUNT.pack(len(camera_ids)) + b"".join(records))

    point_count = 0
    with (folder / "images.bin").open("wb") as image_file, (folder / "points3D.bin").open("wb") as point_file:
        image_file.write(COUNT.pack(len(views)))
        point_file.write(COUNT.pack(0))
        for image_id, view in enumerate(progress(views, "COLMAP model"), 1):
            points = _projectable_points(view.view_id, layout)
            point_ids = point_count + 1 + np.arange(len(points.pixels))
            point_count += len(point_ids)
            _write_image_header(image_file, image_id, camera_ids[cameras[view.view_id]], view, layout)
            _write_observations(image_file, points, point_ids)
            _write_points(point_file, points, point_ids, image_id, layout.map.image(*view.view_id))
        point_file.seek(0)
        point_file.write(COUNT.pack(point_count))


def _packed_camera(camera: Camera | None) -> bytes | None:
    if camera is None or camera.skew or any(camera.distortion[8:]) or camera.model in MISSING_MODELS:
        return None
    if camera.is_panorama:
        if not np.allclose(camera.matrix, Camera.panorama(camera.width, camera.height).matrix):
            return None
        return _packed(EQUIRECTANGULAR, camera, (camera.width, camera.height))
    coefficients = (*camera.distortion, *[0.0] * 8)[:8]
    if camera.model == "equidistant":
        model = OPENCV_FISHEYE
        count = 4
    elif camera.model == "eucm":
        model = EUCM
        count = 2
    elif any(coefficients[4:]):
        model = FULL_OPENCV
        count = 8
    elif any(coefficients):
        model = OPENCV
        count = 4
    else:
        model = PINHOLE
        count = 0
    parameters = camera.fx, camera.fy, camera.cx + PIXEL_CENTRE, camera.cy + PIXEL_CENTRE, *coefficients[:count]
    return _packed(model, camera, parameters)


def _packed(model: int, camera: Camera, parameters: tuple[float, ...]) -> bytes:
    return struct.pack(f"<iQQ{len(parameters)}d", model, camera.width, camera.height, *parameters)


def _projectable_points(view: ViewId, layout: Layout) -> Points:
    """COLMAP's fisheye models end at 90 degrees from the axis, as a depth image does."""
    points = points_of(view, layout)
    camera = layout.map.view(*view).camera
    assert camera is not None
    reached = np.isfinite(camera.depth_per_range(camera.rays(points.pixels)))
    return Points(points.pixels[reached], points.positions[reached])


def _write_image_header(file: BinaryIO, image_id: int, camera_id: int, view: KeyframePose, layout: Layout) -> None:
    T_camera_map = inverse(layout.placed[view.id] @ view.T_body_camera)
    tx, ty, tz, qx, qy, qz, qw = to_row(T_camera_map)
    file.write(struct.pack("<I7dI", image_id, qw, qx, qy, qz, tx, ty, tz, camera_id))
    file.write(layout.image_names[view.view_id].encode() + b"\0")


def _write_observations(file: BinaryIO, points: Points, point_ids: Array) -> None:
    records = np.zeros(len(point_ids), OBSERVATION)
    records["pixel"] = points.pixels + PIXEL_CENTRE
    records["point"] = point_ids
    file.write(COUNT.pack(len(records)) + records.tobytes())


def _write_points(file: BinaryIO, points: Points, point_ids: Array, image_id: int, image: Array) -> None:
    columns, rows = points.pixels.round().clip(0, np.array(image.shape[::-1]) - 1).astype(int).T
    records = np.zeros(len(point_ids), POINT)
    records["id"] = point_ids
    records["position"] = points.positions
    records["colour"] = image[rows, columns, None]
    records["track_length"] = 1
    records["image"] = image_id
    records["observation"] = np.arange(len(records))
    file.write(records.tobytes())
