"""Pixels from Image and CompressedImage messages, whether rclpy or rosbags made them."""

import re
import struct
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
from rosbags.image import image_to_cvimage

from loop_closure_ros import pixels
from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.recordings.messages.video import Picture
from loop_closure_ros.recordings.messages.zstd import image_from_zstd, is_zstd, zstd_encoding

# OpenCV names a Bayer pattern by its second row, from the second column.
BAYER = {
    "rggb": cv2.COLOR_BayerBG2GRAY,
    "bggr": cv2.COLOR_BayerRG2GRAY,
    "gbrg": cv2.COLOR_BayerGR2GRAY,
    "grbg": cv2.COLOR_BayerGB2GRAY,
}
COLOURS: dict[str, tuple[int, int | None]] = {
    "mono": (1, None),
    "bgr": (3, cv2.COLOR_BGR2GRAY),
    "rgb": (3, cv2.COLOR_RGB2GRAY),
    "bgra": (4, cv2.COLOR_BGRA2GRAY),
    "rgba": (4, cv2.COLOR_RGBA2GRAY),
    **{f"bayer_{pattern}": (1, code) for pattern, code in BAYER.items()},
}
UNNAMED_COLOURS = (COLOURS["mono"], COLOURS["bgr"], COLOURS["bgra"])
# For each encoding: how it lies in memory, and the conversion to grey.
ENCODINGS: dict[str, tuple[str, int | None]] = {
    **{f"{name}{bits}": (f"{bits}UC{count}", code) for name, (count, code) in COLOURS.items() for bits in (8, 16)},
    **{f"{bits}uc{count}": (f"{bits}UC{count}", code) for count, code in UNNAMED_COLOURS for bits in (8, 16)},
    **dict.fromkeys(["yuv422", "uyvy"], ("8UC2", cv2.COLOR_YUV2GRAY_UYVY)),
    **dict.fromkeys(["yuv422_yuy2", "yuyv"], ("8UC2", cv2.COLOR_YUV2GRAY_YUY2)),
    **dict.fromkeys(["nv12", "nv21", "nv24"], ("8UC1", None)),  # The grey plane comes first.
    "32fc1": ("32FC1", None),
    "64fc1": ("64FC1", None),
}
DEPTH_ENCODINGS = ("16uc1", "mono16", "32fc1", "64fc1")
DEPTH_HEADER = struct.Struct("<iff")  # Of compressedDepth: a format, and the two constants of inverse depth.
PNG_MAGIC = b"\x89PNG"


def is_compressed(message: Any) -> bool:
    return hasattr(message, "format")


def encoding_of(message: Any) -> str:
    """In lower case. For a compressed image, what it was before compression, where the format says so."""
    if is_zstd(message):
        encoding = zstd_encoding(message)
    elif is_compressed(message):
        encoding = message.format.partition(";")[0]
    else:
        encoding = message.encoding
    return encoding.strip().lower()


def grey_from_message(message: Any) -> Array:
    if isinstance(message, Picture):
        return message.grey()
    if is_zstd(message):
        message = image_from_zstd(message)
    encoding = encoding_of(message)
    if is_compressed(message):
        if "compressedDepth" in message.format:
            raise InputError("it holds depth, not a camera image")
        image = pixels.decode(message.data, pixels.GREY)
        conversion = ENCODINGS[encoding][1] if _is_still_mosaic(message) else None
    else:
        image = _unpacked(message)
        conversion = ENCODINGS[encoding][1]
        if conversion is None:
            image = image.copy()  # It is a view of the message, and may be read-only.
    if conversion is not None:
        try:
            image = cv2.cvtColor(image, conversion)
        except cv2.error as error:
            height, width = image.shape[:2]
            raise InputError(f"a '{encoding}' image cannot have {width} x {height} pixels") from error
    return pixels.eight_bit(image)


def depth_from_message(message: Any, units_per_metre: float = pixels.MILLIMETRES) -> Array:
    """Depth in metres, and 0 where it is unknown."""
    if isinstance(message, Picture):
        raise InputError("video holds no depth; send 16UC1, mono16 or 32FC1")
    if is_zstd(message):
        message = image_from_zstd(message)
    if is_compressed(message):
        return pixels.metres(_decompressed_depth(message), units_per_metre)
    if encoding_of(message) not in DEPTH_ENCODINGS:
        raise InputError(f"the encoding '{message.encoding}' holds no depth; send 16UC1, mono16 or 32FC1")
    return pixels.metres(_unpacked(message), units_per_metre)


def _is_still_mosaic(message: Any) -> bool:
    """A format such as `bayer_rggb8; jpeg compressed mono8` ends in what the image was converted to, if it was."""
    encoding = encoding_of(message)
    converted = re.search(r"compressed\s+(bgr|rgb|mono)", message.format)
    return encoding.startswith("bayer") and encoding in ENCODINGS and not converted


def _unpacked(message: Any) -> Array:
    """rosbags trusts its input, and knows neither padded rows nor every encoding: it gets plain rows."""
    if encoding_of(message) not in ENCODINGS:
        raise InputError(f"the encoding '{message.encoding[:40]}' is not supported")
    layout = ENCODINGS[encoding_of(message)][0]
    width, height = int(message.width), int(message.height)
    step = int(message.step)
    size = len(message.data)
    pixels.check_size(width, height)
    pixels.check_bytes(size)
    row = width * int(layout[-1]) * int(layout[:-3]) // 8
    if step < row:
        raise InputError(f"the step is {step} bytes, but a '{message.encoding}' row of {width} pixels takes {row}")
    if size < height * step:
        raise InputError(f"the image holds {size} bytes, but {height} rows with a step of {step} take {height * step}")
    rows = np.frombuffer(message.data, np.uint8, height * step).reshape(height, step)[:, :row]
    plain = {"width": width, "height": height, "step": row, "is_bigendian": bool(message.is_bigendian)}
    image: Any = SimpleNamespace(**plain, encoding=layout, data=rows.ravel())
    return image_to_cvimage(image)


def _decompressed_depth(message: Any) -> Array:
    data = memoryview(message.data)
    if "compressedDepth" not in message.format or data[: len(PNG_MAGIC)] == PNG_MAGIC:
        if encoding_of(message) == "32fc1" and "compressedDepth" in message.format:
            raise InputError("the compressedDepth header is missing")
        return pixels.decode(data, pixels.UNCHANGED)
    if "rvl" in message.format:
        from loop_closure_ros.recordings.messages.rvl import decode_rvl  # numba is slow to import.

        stored = decode_rvl(data[DEPTH_HEADER.size :])
    else:
        stored = pixels.decode(data[DEPTH_HEADER.size :], pixels.UNCHANGED)
    if encoding_of(message) != "32fc1":
        return stored
    _, numerator, offset = DEPTH_HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        return np.where(stored > 0, numerator / (stored.astype(np.float32) - offset), np.float32(0))
