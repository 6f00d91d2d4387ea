import struct
import zlib
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.bags import COMPRESSED, DEPTH_ENCODINGS, IMAGE_ENCODINGS, compressed, grey, raw

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.bags.writer import make_message
from loop_closure_ros.recordings.messages.images import depth_from_message, grey_from_message

RANDOM = np.random.default_rng(0)
COLOUR = cv2.resize(RANDOM.integers(0, 256, (6, 8, 3), dtype=np.uint8), (642, 480))  # Channels differ everywhere.
DEPTH = np.where(RANDOM.random((48, 64)) < 0.3, 0, RANDOM.uniform(0.5, 4, (48, 64))).astype(np.float32)


def packed(data, form):
    return make_message(COMPRESSED, header=None, format=form, data=np.frombuffer(data, np.uint8))


@pytest.mark.parametrize("encoding", IMAGE_ENCODINGS)
def test_every_encoding_gives_the_same_grey(encoding):
    image = grey_from_message(IMAGE_ENCODINGS[encoding](COLOUR))
    assert image.dtype == np.uint8
    assert np.abs(image.astype(int) - grey(COLOUR)).mean() < 1


def test_padded_rows_change_nothing():
    padded = raw(COLOUR, "bgr8", padding=58)
    assert (padded.width, padded.step) == (642, 1984)
    assert np.array_equal(grey_from_message(padded), grey(COLOUR))


@pytest.mark.parametrize("encoding", DEPTH_ENCODINGS)
def test_every_depth_encoding_gives_the_same_metres(encoding):
    depth = depth_from_message(DEPTH_ENCODINGS[encoding](DEPTH))
    assert depth.dtype == np.float32
    np.testing.assert_allclose(depth, DEPTH, atol=0.001)


def test_depth_that_is_no_reading_is_unknown():
    floats = np.array([[np.nan, np.inf, -np.inf, -1, 1e-40, 3.4e38, 2.5]], np.float32)
    assert depth_from_message(raw(floats, "32FC1")).tolist() == [[0] * 6 + [2.5]]
    assert depth_from_message(raw(np.array([[65535, 2500]], np.uint16), "16UC1")).tolist() == [[0, 2.5]]


def test_rvl_depth():
    # Two zeros, a run of three (+1000, +1, -2), one zero, and a run of none.
    rvl = bytes(12) + struct.pack("<IIII", 3, 2, 0x238AF323, 0x10000000)
    depth = depth_from_message(packed(rvl, "16UC1; compressedDepth rvl"))
    np.testing.assert_allclose(depth, [[0, 0, 1.0], [1.001, 0.999, 0]], atol=1e-6)
    with pytest.raises(InputError, match="damaged"):
        depth_from_message(packed(rvl[:-4], "16UC1; compressedDepth rvl"))


@pytest.mark.parametrize("message", [raw(COLOUR, "rgb8"), compressed(COLOUR, ".jpg", "jpeg")])
def test_colour_is_refused_as_depth(message):
    with pytest.raises(InputError, match="depth"):
        depth_from_message(message)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"step": 0}, "step is 0"),
        ({"data": np.zeros(100, np.uint8)}, "holds 100 bytes"),
        ({"encoding": "h264"}, "'h264' is not supported"),
        ({"width": 0}, "empty"),
        ({"width": 100_000, "height": 100_000}, "limit"),
    ],
)
def test_a_bad_image_is_refused_with_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        grey_from_message(replace(raw(COLOUR, "bgr8"), **change))


@pytest.mark.parametrize("side", [9000, 30_000])
def test_a_small_file_that_claims_a_huge_image_is_refused(side):
    png = bytearray(cv2.imencode(".png", np.zeros((8, 8), np.uint8))[1])
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(InputError, match="limit"):
        grey_from_message(packed(bytes(png), "png"))
