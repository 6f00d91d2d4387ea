"""A rig in a bag: the command line's options, and the doctor."""

import argparse
import json
from dataclasses import replace

import numpy as np
import pytest
from support.rigs import OUT, REAR, rig

from loop_closure_ros.cli.main import main
from loop_closure_ros.intake.stage import keyframes_of
from loop_closure_ros.parameters.loading import load_config, read_parameters
from loop_closure_ros.recordings import options
from loop_closure_ros.recordings.bags.writer import write_bag
from loop_closure_ros.recordings.files.trajectories import write_trajectory
from loop_closure_ros.recordings.opening import open_recording

BOTH = "--image-topic", "/image", "--image-topic", "/camera1/image"
DRIVE = rig(OUT[:12], [replace(REAR, depth=True)])


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    path = tmp_path_factory.mktemp("rig") / "bag"
    write_bag(path, DRIVE.events())
    return path


def keyframes(bag, *words, parameters=()):
    parser = argparse.ArgumentParser()
    options.add_arguments(parser)
    config = load_config([], parameters)
    reading = options.from_arguments(parser.parse_args(list(map(str, words))), config)
    return list(keyframes_of(open_recording(bag, reading).events(), config))


@pytest.mark.parametrize("odometry_file", [False, True])
def test_a_bag_gives_the_keyframes_of_the_simulation(bag, tmp_path, odometry_file):
    write_trajectory(tmp_path / "odometry.txt", DRIVE.stamps, DRIVE.odometry)
    words = ["--odometry", tmp_path / "odometry.txt", "--body-frame", "base_link"] * odometry_file
    wanted = [view for keyframe in keyframes_of(DRIVE.events(), load_config()) for view in keyframe.views]
    found = [view for keyframe in keyframes(bag, *BOTH, *words) for view in keyframe.views]
    assert len(found) == len(wanted) > 20
    for one, other in zip(found, wanted, strict=True):
        assert (one.pose.view_id, one.camera.fx) == (other.pose.view_id, other.camera.fx)
        np.testing.assert_allclose(one.pose.T_body_camera, other.pose.T_body_camera, atol=1e-5)
        np.testing.assert_equal((one.image, one.depth), (other.image, other.depth))


def test_options_that_are_repeated_go_to_the_cameras_in_turn(bag):
    front, rear = keyframes(bag, *BOTH, "--depth-topic=none", "--depth-topic=none")[0].views
    assert front.depth is rear.depth is None


@pytest.mark.parametrize(
    ("absent", "present"), [("topics.image", "rig.camera1.image"), ("rig.camera1.image", "topics.image")]
)
def test_a_camera_of_the_parameters_that_the_bag_lacks_is_left_out(bag, caplog, absent, present):
    found = keyframes(bag, parameters=[f"{absent}:=/gone", f"{present}:=/image"])
    assert len(found) == 12 and not found[0].others
    assert "has no image on /gone" in caplog.text


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ((), "each camera of a rig"),
        (("--image-topic", "/image", "--image-topic", "image"), "/image is named for two cameras"),
        (("--image-topic", "/image", "--image-topic", "/side"), "--image-topic /side: no image"),
        (("--image-topic=/image",) * 7, "at most 6 cameras"),
        ((*BOTH, *["--depth-topic=none"] * 3), "--depth-topic is given more often"),
    ],
)
def test_a_rig_that_cannot_be_is_refused(bag, tmp_path, capsys, words, said):
    assert main(["run", str(bag), "-o", str(tmp_path), *words]) == 2
    assert said in capsys.readouterr().err


def test_the_doctor_finds_the_rig_and_its_parameters_serve_a_run(bag, tmp_path, capsys):
    file, stored = tmp_path / "robot.yaml", tmp_path / "map.db"
    assert main(["doctor", str(bag), "-o", str(file)]) == 0
    assert "2 cameras look different ways" in capsys.readouterr().out
    parameters = read_parameters(file)
    assert (parameters["topics.image"], parameters["rig.camera1.image"]) == ("/image", "/camera1/image")
    assert (parameters["rig.camera1.depth"], parameters["sensor"]) == ("/camera1/depth", "auto")
    assert main(["run", str(bag), "-o", str(tmp_path / "out"), "-c", str(file), "-p", f"map.path:={stored}"]) == 0
    capsys.readouterr()
    assert main(["map", "info", str(stored), "--json"]) == 0
    info = json.loads(capsys.readouterr().out)
    assert info["views"] >= 2 * info["keyframes"] - 1 > 20
