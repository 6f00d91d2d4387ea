"""RVL, the run-length code that compressedDepth offers beside PNG (Wilson 2017)."""

import struct
from typing import Any

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.pixels import check_bytes, check_size

SIZE = struct.Struct("<II")


def decode_rvl(data: memoryview) -> Array:
    """Width and height, then runs of zeros and of differences in 32-bit words."""
    check_bytes(len(data))
    if len(data) >= SIZE.size:
        width, height = SIZE.unpack_from(data)
        check_size(width, height)
        depth = np.zeros(width * height, np.uint16)
        if _fill(np.frombuffer(data, "<u4", (len(data) - SIZE.size) // 4, SIZE.size).copy(), depth):
            return depth.reshape(height, width)
    raise InputError("the RVL depth image is damaged")


@compiled
def _number(words: Array, nibble: int) -> tuple[int, int]:
    """The number that starts at a nibble, or -1, and the next nibble. Each holds three bits and a flag for more."""
    value = 0
    for shift in range(0, 33, 3):
        if nibble >= 8 * len(words):
            break
        bits: Any = np.int64(words[nibble // 8]) >> (28 - 4 * (nibble % 8))
        value |= (bits & 7) << shift
        nibble += 1
        if not bits & 8:
            return value, nibble
    return -1, nibble


@compiled
def _fill(words: Array, depth: Array) -> bool:
    pixel = nibble = previous = 0
    while pixel < len(depth):
        zeros, nibble = _number(words, nibble)
        others, nibble = _number(words, nibble)
        if zeros < 0 or others < 0 or pixel + zeros + others > len(depth):
            return False
        pixel += zeros
        for _ in range(others):
            folded, nibble = _number(words, nibble)
            if folded < 0:
                return False
            previous += (folded >> 1) ^ -(folded & 1)
            depth[pixel] = previous & 0xFFFF
            pixel += 1
    return True
