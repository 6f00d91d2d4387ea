"""The pixels of a keyframe, raw or compressed for a link."""

import cv2
import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.maps.encoding import pack_depth, unpack_depth
from loop_closure_ros.msg import Raster
from loop_closure_ros.nodes.conversion.basics import packed
from loop_closure_ros.pixels import check_size, decode

RAW_TYPES = {Raster.GREY: np.uint8, Raster.DEPTH: np.float32}
JPEG_STEPS = ((92, 1), (85, 1), (75, 1), (60, 1), (40, 1), (20, 1), (20, 3), (10, 7), (5, 31))  # Quality and blur.


def grey_to_msg(image: Array, bytes_per_pixel: float | None) -> Raster:
    """Raw, or the best JPEG that fits `bytes_per_pixel`."""
    if bytes_per_pixel is None:
        return _raster(Raster.GREY, image, image)
    for quality, blur in JPEG_STEPS:
        jpeg = cv2.imencode(".jpg", cv2.blur(image, (blur, blur)), (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
        if jpeg.size <= bytes_per_pixel * image.size:
            break
    return _raster(Raster.JPEG, image, jpeg)


def depth_to_msg(depth: Array, compress: bool) -> Raster:
    if compress:
        return _raster(Raster.PNG, depth, np.frombuffer(pack_depth(depth), np.uint8))
    return _raster(Raster.DEPTH, depth, depth.astype(np.float32, copy=False))


def raster_from_msg(raster: Raster) -> Array:
    check_size(raster.width, raster.height)
    if raster.encoding == Raster.JPEG:
        return decode(raster.data, cv2.IMREAD_GRAYSCALE)
    if raster.encoding == Raster.PNG:
        return unpack_depth(raster.data, (raster.width, raster.height))
    if raster.encoding not in RAW_TYPES:
        raise InputError(f"a keyframe has the unknown encoding '{raster.encoding}'")
    return np.frombuffer(raster.data, RAW_TYPES[raster.encoding]).reshape(raster.height, raster.width)


def _raster(encoding: str, image: Array, data: Array) -> Raster:
    return Raster(encoding=encoding, width=image.shape[1], height=image.shape[0], data=packed(data, "B"))
