import json

import numpy as np
import pytest

from loop_closure_ros.cli.main import main
from loop_closure_ros.recordings.bags.reading import Bag
from loop_closure_ros.recordings.messages.images import depth_from_message


def run(data, tmp_path, bag, *options):
    return main(["run", str(data / "rosbags" / bag), "-o", str(tmp_path), *options])


def keyframes(tmp_path):
    return json.loads((tmp_path / "summary.json").read_text())["keyframes"]


def test_a_bag_with_one_camera_runs(data, tmp_path):
    assert run(data, tmp_path, "aruco_images.bag") == 0
    assert keyframes(tmp_path) == 1


@pytest.mark.parametrize("bag", ["ctu_raw.bag", "ctu_compressed.bag"])
def test_a_bag_with_three_cameras_lists_them_and_runs_with_one(data, tmp_path, capsys, bag):
    assert run(data, tmp_path, bag) == 2
    message = capsys.readouterr().err
    assert all(f"/spot/camera/{name}/image" in message for name in ("frontleft", "hand_color", "hand_mono"))
    assert "/spot/depth" not in message
    assert run(data, tmp_path, bag, "--image-topic", "/spot/camera/hand_color/image") == 0
    assert keyframes(tmp_path) == 1


@pytest.mark.parametrize("bag", ["ctu_compressedDepth.bag", "nav2_turtlebot.mcap"])
def test_a_bag_without_a_camera_is_refused(data, tmp_path, capsys, bag):
    assert run(data, tmp_path, bag) == 2
    assert "no camera image" in capsys.readouterr().err


@pytest.mark.parametrize("bag", ["ctu_compressedDepth.bag", "ctu_compressed.bag"])
def test_compressed_depth_decodes_to_the_raw_depth(data, bag):
    def depth(name):
        (topic,) = (topic for topic in Bag([data / "rosbags" / name]).survey if "/depth/" in topic.name)
        return depth_from_message(topic.samples[0])

    expected = depth("ctu_raw.bag")
    assert 0.2 < np.median(expected[expected > 0]) < 10
    assert np.array_equal(depth(bag), expected)


def test_a_folder_of_unrelated_bags_is_refused(data, tmp_path, capsys):
    assert run(data, tmp_path, "") == 2
    assert "several bags" in capsys.readouterr().err
