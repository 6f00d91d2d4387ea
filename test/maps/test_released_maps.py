"""Maps that releases have written. Never make these files again: if a test fails, a user's map would too.

format_1.db is from the simulator: three RGB-D keyframes of one robot, two stereo keyframes of another, and two loops.
"""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from support.maps import configured, digest, in_own_process, kill_migrations

from loop_closure_ros.cli.main import main
from loop_closure_ros.geometry.poses import between, distance
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import solved_graph
from loop_closure_ros.maps.schema import FORMAT_VERSION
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


def contents(path):
    """The format, and all that a reader can get from the map."""
    with MapFile(path, read_only=True) as stored:
        ids = [pose.id for pose in stored.poses()]
        return stored.format_version, {
            "keyframes": [asdict(stored.keyframe(keyframe)) for keyframe in ids],
            "views": [asdict(stored.view(keyframe)) for keyframe in ids],
            "descriptions": list(stored.descriptions(ids)),
            "loops": [(asdict(loop), reason) for loop, reason in stored.loops()],
            "edges": list(map(asdict, stored.edges())),
            "corrected": stored.corrected(),
            "model": stored.model(),
        }


def test_reading_it_gives_the_whole_graph_and_changes_no_byte(path):
    before = digest(path)
    version, found = contents(path)
    assert version == 1
    assert [edge["kind"].value for edge in found["edges"]] == ["odometry"] * 3 + ["loop"]
    assert all(view["features"]["inverse_depths"] is not None for view in found["views"])
    with closing(PlaceStage(configured(path, map__read_only=True))) as stage:
        graph = solved_graph(stage.map)
    assert graph.anchored(("second", 0))
    assert max(distance(between(graph.pose(key), pose)) for key, pose in found["corrected"].items()) < 0.05
    assert digest(path) == before
    assert list(path.parent.iterdir()) == [path]


def test_the_first_write_migrates_it_and_loses_nothing(path):
    before = digest(path)
    _, original = contents(path)
    MapFile(path).close()
    assert digest(path) == before
    with MapFile(path) as stored:
        stored.set_properties(note="written")
    version, migrated = contents(path)
    assert version == FORMAT_VERSION
    np.testing.assert_equal(migrated, original)


def test_a_kill_at_any_point_of_the_migration_loses_nothing(path):
    _, original = contents(path)
    copies = in_own_process(kill_migrations, path, path.parent, 2)
    versions = []
    for copy in copies:
        version, found = contents(copy)
        versions.append(version)
        np.testing.assert_equal(found, original)
        with MapFile(copy) as stored:
            stored.set_properties(note="written")
        np.testing.assert_equal(contents(copy), (FORMAT_VERSION, original))
        with closing(sqlite3.connect(copy)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert versions == sorted(versions)
    assert versions.count(1) > 10
    assert versions.count(FORMAT_VERSION) > 1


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
