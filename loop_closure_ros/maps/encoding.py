"""How values are laid out in a map's columns. Every number is little-endian, and nothing is pickled."""

import io
import json
import math
import zlib
from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.lib import format as npy

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.pixels import UNCHANGED, check_size, decode

T = TypeVar("T")

BEST_QUALITY = 85
USUAL_QUALITY = 50  # What a detailed image of 640 x 480 pixels gets from its budget.
WORST_QUALITY = 25
IMAGE_BUDGET = 19_000  # Bytes, for an image of up to so many pixels:
BUDGET_PIXELS = 640 * 480
SIZE_EXPONENT = 0.65  # A JPEG shrinks by about this power of its quantisation step.
DEPTH_MAX_SIDE = 400
DEPTH_UNIT = 0.001  # Metres. Depth is stored as its logarithm, so one scale serves a desk and a street.
DEPTH_STEPS = 1000  # For each factor of e, which makes a step 0.1 %.
JPEG_END = b"\xff\xd9"
PNG_END = b"IEND\xaeB`\x82"
CHECKSUM_BYTES = 4
ZLIB_START = 0x78
MAX_INFLATED_BYTES = 2**24
NPY_PREFIX = 10  # The magic string, the version and two bytes of header length.


def optional(convert: Callable[..., T], value: Any, *arguments: Any) -> T | None:
    return None if value is None else convert(value, *arguments)


def pack_matrix(matrix: Array) -> bytes:
    return np.asarray(matrix, "<f8").tobytes()


def unpack_matrix(blob: bytes, side: int = 4) -> Array:
    return np.ndarray((side, side), "<f8", blob).astype(float)


def pack_array(array: Array) -> bytes:
    """Version 1.0 of NumPy's .npy format, in row-major order, and then its CRC-32."""
    stream = io.BytesIO()
    array = np.asarray(array)
    npy.write_array(stream, array.astype(array.dtype.newbyteorder("<"), order="C"), (1, 0), allow_pickle=False)
    return stream.getvalue() + _checksum(stream.getbuffer())


def pack_deflated(array: Array) -> bytes:
    """The .npy header, every number's first byte, every second byte and so on, as one zlib stream.

    Each of those planes gets a Huffman code of its own, since exponents and the zeros of rounding are much alike.
    """
    packed = pack_array(array)[:-CHECKSUM_BYTES]
    start = _header_length(packed)
    planes = np.frombuffer(packed, np.uint8)[start:].reshape(-1, array.itemsize).T
    deflater = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    parts = (packed[:start], *(plane.tobytes() for plane in planes))
    return b"".join(deflater.compress(part) + deflater.flush(zlib.Z_BLOCK) for part in parts) + deflater.flush()


def _unpack_deflated(blob: bytes) -> Array:
    inflater = zlib.decompressobj()
    try:
        packed = inflater.decompress(blob, MAX_INFLATED_BYTES)
    except zlib.error as error:
        raise ValueError(f"an array does not inflate: {error}") from error
    if not inflater.eof or inflater.unused_data:
        raise ValueError("an array does not end with its stream")
    start = _header_length(packed)
    shape, dtype = _array_layout(packed[:start])
    planes = np.frombuffer(packed, np.uint8)[start:].reshape(dtype.itemsize, math.prod(shape))
    return planes.T.flatten().view(dtype).reshape(shape)


def unpack_array(blob: bytes) -> Array:
    """From `pack_array` or `pack_deflated`."""
    if blob and blob[0] == ZLIB_START:
        return _unpack_deflated(blob)
    (array,) = unpack_arrays(blob)
    return array


def unpack_arrays(blob: bytes) -> list[Array]:
    """One or more, one after the other. An array that format 1 wrote has no checksum."""
    start = _header_length(blob)
    shape, dtype = _array_layout(blob[:start])
    count = math.prod(shape)
    end = start + count * dtype.itemsize
    checksum = blob[end : end + CHECKSUM_BYTES]
    rest = blob[end + CHECKSUM_BYTES :]
    if checksum and checksum != _checksum(memoryview(blob)[:end]):
        raise ValueError("an array does not match its checksum")
    array = np.frombuffer(memoryview(blob)[start:end], dtype).reshape(shape).copy()
    return [array, *unpack_arrays(rest)] if rest else [array]


def _header_length(blob: bytes) -> int:
    return NPY_PREFIX + int.from_bytes(blob[NPY_PREFIX - 2 : NPY_PREFIX], "little")


def _checksum(data: memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(CHECKSUM_BYTES, "little")


@lru_cache(maxsize=4096)  # Parsing a header takes far longer than copying the array.
def _array_layout(header: bytes) -> tuple[tuple[int, ...], np.dtype[Any]]:
    stream = io.BytesIO(header)
    npy.read_magic(stream)
    shape, _, dtype = npy.read_array_header_1_0(stream)
    return shape, dtype


def narrowed(descriptors: Array) -> Array:
    """Float descriptors in half the space, where that loses nothing."""
    if descriptors.dtype == np.float32 and np.array_equal(half := descriptors.astype(np.float16), descriptors):
        return half
    return descriptors


def widened(descriptors: Array) -> Array:
    return descriptors.astype(np.float32) if descriptors.dtype == np.float16 else descriptors


def pack_camera(camera: Camera) -> str:
    return json.dumps(asdict(camera), default=lambda number: number.item())


@lru_cache(maxsize=64)
def unpack_camera(text: str) -> Camera:
    fields = json.loads(text)
    return Camera(**fields | {"distortion": tuple(fields["distortion"])})


def pack_image(image: Array) -> bytes:
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, BEST_QUALITY))[1].tobytes()


def _optimised_jpeg(image: Array, quality: int) -> bytes:
    options = cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1
    return cv2.imencode(".jpg", image, options)[1].tobytes()


def pack_image_in_budget(image: Array) -> bytes:
    """At about the best quality that fits. What goes is the finest detail, and features are found in smaller copies."""
    budget = IMAGE_BUDGET * max(1, image.size / BUDGET_PIXELS)
    quality = USUAL_QUALITY
    jpeg = _optimised_jpeg(image, quality)
    fitting = _quality_for(0.95 * budget / len(jpeg), quality)
    if fitting >= quality + 10:
        finer = _optimised_jpeg(image, fitting)
        return finer if len(finer) <= budget else jpeg
    while len(jpeg) > budget and quality > WORST_QUALITY:
        quality = _quality_for(0.95 * budget / len(jpeg), quality)
        jpeg = _optimised_jpeg(image, quality)
    return jpeg


def _quality_for(size_ratio: float, quality: int) -> int:
    """The quality that changes a JPEG's size by about this ratio. The steps are libjpeg's, in percent."""
    step = 5000 / quality if quality < 50 else 200 - 2 * quality
    step /= size_ratio ** (1 / SIZE_EXPONENT)
    wanted = 5000 / step if step > 100 else 100 - step / 2
    return min(max(int(wanted), WORST_QUALITY), BEST_QUALITY)


def unpack_image(blob: bytes) -> Array:
    try:
        return decode(whole_image(blob), UNCHANGED)
    except InputError as error:
        raise ValueError(str(error)) from error


def whole_image(blob: bytes) -> bytes:
    """Refuse an encoded image that lacks its end. A decoder would fill a JPEG in, and only warn."""
    if not bytes(blob[-len(PNG_END) :]).endswith((JPEG_END, PNG_END)):
        raise ValueError("an image is cut short")
    return blob


def pack_depth(depth: Array) -> bytes:
    """A 16-bit PNG at a reduced size, with 0 where depth is unknown."""
    shrink = 1 / -(-max(depth.shape) // DEPTH_MAX_SIDE)
    size = [max(1, round(side * shrink)) for side in depth.shape[::-1]]
    depth = cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    known = np.where(np.isfinite(depth) & (depth > DEPTH_UNIT), depth, DEPTH_UNIT)
    steps = np.rint(DEPTH_STEPS * (np.log(known) - np.log(DEPTH_UNIT)))
    return cv2.imencode(".png", steps.clip(0, 65535).astype(np.uint16))[1].tobytes()


def unpack_depth(blob: bytes, size: tuple[int, int]) -> Array:
    check_size(*size)
    steps = cv2.resize(unpack_image(blob), size, interpolation=cv2.INTER_NEAREST_EXACT)
    return np.where(steps > 0, DEPTH_UNIT * np.exp(steps / DEPTH_STEPS), 0).astype(np.float32)
