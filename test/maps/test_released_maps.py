"""Maps that releases have written. Never make these files again: if a test fails, a user's map would too.

format_1.db is from the simulator: three RGB-D keyframes of one robot, two stereo keyframes of another, and two loops.
"""

import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.maps import configured

from loop_closure_ros.cli.main import main
from loop_closure_ros.geometry.poses import between, distance
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.places.stage import PlaceStage
from loop_closure_ros.records.keyframes import KeyframeId
from loop_closure_ros.records.loops import Kind


@pytest.fixture
def path(tmp_path):
    return shutil.copy(Path(__file__).with_name("format_1.db"), tmp_path / "map.db")


def test_it_holds_what_was_written(path):
    with MapFile(path, read_only=True) as stored:
        ids = [pose.id for pose in stored.poses()]
        assert list(map(str, ids)) == ["/0/0", "/0/1", "/0/2", "second/0/0", "second/0/1"]
        assert [(loop.kind, why) for loop, why in stored.loops()] == [
            (Kind.METRIC, None),
            (Kind.METRIC, "as an example"),
        ]
        np.testing.assert_allclose(stored.corrected()[ids[2]][:3, 3], [0.85, 0.1, 0], atol=0.1)
        rgbd, stereo = stored.keyframe(ids[0]), stored.keyframe(ids[3])
    assert rgbd.image.shape == stereo.right.shape == (240, 320) and rgbd.camera.fx == 225
    assert 1 < np.median(rgbd.depth) < 8 and stereo.T_camera_right[0, 3] == 0.12


@pytest.mark.parametrize("options", [None, ["--extract"]])
def test_a_robot_finds_itself_in_it_and_adds_to_it(path, options):
    assert options is None or main(["map", "reindex", str(path), *options]) == 0
    with closing(PlaceStage(configured(path))) as stage:
        old = stage.map.keyframe(KeyframeId("", 0, 2))
        prepared = stage.prepare(replace(old, pose=replace(old.pose, id=KeyframeId("", stage.next_session(""), 0))))
        found = stage.relocalise(prepared)
        assert distance(between(found.T_map_body, stage.map.corrected()[old.pose.id])) < 0.02
        stage.store(prepared)
    with MapFile(path, read_only=True) as stored:
        assert len(stored) == 6
