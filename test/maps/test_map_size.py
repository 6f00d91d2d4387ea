from itertools import islice

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from loop_closure_ros.maps import encoding
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.simulation.recording import simulate


@pytest.mark.parametrize("source", ["tum_desk", "hall"])
def test_a_mono_keyframe_takes_at_most_70_kb(data, tmp_path, source):
    recording = simulate() if source == "hall" else open_recording(data / source, sensor="mono")
    path = tmp_path / "map.db"
    MapFile(path).close()
    empty = path.stat().st_size
    with Pipeline(load_config([], [f"map.path:={path}", "keyframes.keep_all:=true"])) as pipeline:
        pipeline.run(islice(recording.events(), 80))
    assert (path.stat().st_size - empty) / len(pipeline.keyframes) <= 70_000


def test_an_image_keeps_the_quality_that_its_budget_allows():
    detailed = simulate().pixels(0).image
    small = cv2.resize(detailed, (200, 150), interpolation=cv2.INTER_AREA)
    jpeg = encoding.pack_image_in_budget(detailed)
    assert 0.85 * encoding.IMAGE_BUDGET < len(jpeg) <= encoding.IMAGE_BUDGET
    assert cv2.PSNR(detailed, encoding.unpack_image(jpeg)) > 33
    best = encoding.unpack_image(encoding.pack_image(small))
    assert np.array_equal(encoding.unpack_image(encoding.pack_image_in_budget(small)), best)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(arrays(st.sampled_from(["u1", "<f4", ">f4", "f2"]), array_shapes(min_side=0, max_dims=2)), st.integers(1, 999))
def test_a_deflated_array_comes_back_exactly_or_not_at_all(array, position):
    blob = encoding.pack_deflated(array)
    back = encoding.unpack_array(blob)
    np.testing.assert_array_equal(back, array)
    assert back.flags.writeable and back.flags.c_contiguous
    for damaged in (blob[: -1 - position % (len(blob) - 1)], blob + b"\0", blob[:-1] + bytes([blob[-1] ^ 1])):
        with pytest.raises(ValueError, match="an array does not"):
            encoding.unpack_array(damaged)
