"""The `zstd` image transport. Despite its name it sends an Image's fields, and then its bytes deflated by zlib."""

import struct
import zlib
from types import SimpleNamespace
from typing import Any

from loop_closure_ros.errors import InputError
from loop_closure_ros.pixels import check_bytes, check_size

FIELDS = struct.Struct("<IIBII")  # Height, width, byte order, step, and the length of the encoding that follows.
MAX_ENCODING_BYTES = 64
ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS


def is_zstd(message: Any) -> bool:
    return getattr(message, "format", "") == "zstd"


def zstd_encoding(message: Any) -> str:
    """The encoding of the image within; empty if the message is too short to hold one."""
    if len(message.data) < FIELDS.size:
        return ""
    length = min(FIELDS.unpack_from(message.data)[-1], MAX_ENCODING_BYTES)
    return bytes(message.data[FIELDS.size : FIELDS.size + length]).decode(errors="replace")


def image_from_zstd(message: Any) -> Any:
    """The Image within, without its header. No more is inflated than its rows take."""
    if len(message.data) < FIELDS.size:
        raise InputError(f"the zstd image is damaged: it has only {len(message.data)} bytes")
    height, width, is_bigendian, step, encoding_bytes = FIELDS.unpack_from(message.data)
    check_size(width, height)
    check_bytes(height * step)
    deflated = memoryview(message.data)[FIELDS.size + encoding_bytes :]
    try:
        data = zlib.decompressobj(ZLIB_OR_GZIP).decompress(deflated, height * step + 1)
    except zlib.error as error:
        raise InputError(f"the zstd image is damaged: {error}") from error
    encoding = zstd_encoding(message)
    return SimpleNamespace(
        height=height, width=width, is_bigendian=is_bigendian, step=step, encoding=encoding, data=data
    )
