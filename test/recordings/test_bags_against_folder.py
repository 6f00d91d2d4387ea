"""A real sequence gives the same loops from a bag as from its folder.

Set LOOP_CLOSURE_EVERY_BAG to try every encoding and container in turn, which takes some minutes; -s prints each.
"""

import os
import shutil

import cv2
import pytest
from support.bags import CONTAINERS, CRASHES, DEPTH_ENCODINGS, IMAGE_ENCODINGS, encoded, messages_of

from loop_closure_ros.cli.main import main
from loop_closure_ros.recordings.opening import open_recording

WRITERS = CONTAINERS | CRASHES
CASES = [("bayer_grbg8", "compressedDepth_32FC1", "split")]
if os.environ.get("LOOP_CLOSURE_EVERY_BAG"):
    depths, containers = list(DEPTH_ENCODINGS), list(WRITERS)
    CASES = [
        (image, depths[turn % len(depths)], containers[turn % len(containers)])
        for turn, image in enumerate(IMAGE_ENCODINGS)
    ]


def scored(recording, output, score):
    assert main(["run", str(recording), "-o", str(output), "-p", "keyframes.keep_all:=true"]) == 0
    return score("tum_desk", output)


@pytest.fixture(scope="module")
def from_folder(data, score, tmp_path_factory):
    return scored(data / "tum_desk", tmp_path_factory.mktemp("folder"), score)


@pytest.mark.parametrize(("image", "depth", "container"), CASES)
def test_recall_is_within_two_points_and_no_loop_is_false(data, score, from_folder, tmp_path, image, depth, container):
    colours = (cv2.imread(str(file)) for file in sorted((data / "tum_desk" / "rgb").iterdir()))
    messages = encoded(messages_of(open_recording(data / "tum_desk").events()), image, depth, colours)
    (tmp_path / "input").mkdir()
    from_bag = scored(WRITERS[container](tmp_path / "input" / "bag", messages), tmp_path / "out", score)
    shutil.rmtree(tmp_path / "input")
    recalls = f"recall {from_bag['recall']:.1f} (folder {from_folder['recall']:.1f})"
    print(f"\n{image}, {depth}, {container}: {recalls}, {from_bag['false']} false")
    assert from_folder["recall"] > 90
    assert from_bag["recall"] >= from_folder["recall"] - 2
    assert from_bag["false"] == 0
