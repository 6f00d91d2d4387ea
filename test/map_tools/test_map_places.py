"""Named places, and the alignment by them."""

import numpy as np
import pytest
from sites import FORMAT_1, START, TRUTH, command, copied, drive, in_first_frame, mapped, opened, poses_by_stamp, table

from loop_closure_ros.geometry.poses import between, distance, exp
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.named_places import place_at_robot, place_poses, store_place
from loop_closure_ros.maps.placement import map_poses
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.records.localisation import LastPose, Region

T_PLAN_WORLD = exp(np.array([120.0, -45.0, 0, 0, 0, 2.5]))


def places(path):
    with opened(path) as stored:
        return place_poses(stored, map_poses(stored))


def plan_error(stamped_poses):
    return max(np.linalg.norm((T_PLAN_WORLD @ TRUTH[stamp] - pose)[:2, 3]) for stamp, pose in stamped_poses)


def surveyed(path, *frames):
    """Name the places of some frames of the first drive, and return the options that give their true coordinates."""
    options = []
    poses = poses_by_stamp(path)
    for frame in frames:
        stamp = drive(0, 0.6).stamps[frame]
        assert command("place", path, f"mark {frame}", "--at", *(f"{value:f}" for value in poses[stamp][:3, 3])) == 0
        options += ["--place", f"mark {frame}", *(T_PLAN_WORLD @ TRUTH[stamp])[:2, 3]]
    return options


def test_places_are_set_listed_exported_and_removed(first, tmp_path, capsys):
    path = copied(first, tmp_path)
    name = "=dock'); DROP TABLE places; --"
    assert command("place", path, name, "--at", 1, 2.5, 0, 90) == command("place", path, "end") == 0
    capsys.readouterr()
    assert command("places", path) == 0
    assert f"{name}: x 1.000, y 2.500, z 0.000, heading 90.0 degrees" in capsys.readouterr().out
    np.testing.assert_allclose(places(path)["end"], list(poses_by_stamp(path).values())[-1])
    assert command("export", path, "-o", tmp_path / "export") == 0
    row = table(tmp_path / "export/places.csv")[0]
    assert (row["name"], float(row["ty"])) == (f"'{name}", pytest.approx(2.5))
    assert [command("place", path, "end", "--remove") for _ in range(2)] == [0, 2]
    assert list(places(path)) == [name]


@pytest.mark.parametrize(
    "words", [[""], ["two\nlines"], ["a", "--at", 1], ["a", "--at", 1, "nan"], ["a", "--robot", "x"]]
)
def test_a_bad_place_is_refused(tmp_path, words):
    path = copied(FORMAT_1, tmp_path)
    assert command("place", path, *words) == 2
    assert path.read_bytes() == FORMAT_1.read_bytes()
    assert command("place", tmp_path / "missing.db", "a") == 2
    assert list(tmp_path.iterdir()) == [path]


def test_a_place_follows_a_join_and_outlives_its_keyframe(first, second, tmp_path):
    path = copied(second, tmp_path)
    assert command("place", path, "end") == 0
    true = in_first_frame(drive(1, 0.5, start=1.4).truth[-1])
    assert distance(between(places(path)["end"], true)) > 3
    assert command("merge", first, path, "-o", tmp_path / "merged.db") == 0
    joined = places(tmp_path / "merged.db")["end"]
    assert distance(between(joined, true)) < 0.4
    assert command("remove", tmp_path / "merged.db", "--session", 1, "-o", tmp_path / "new.db") == 0
    assert distance(between(places(tmp_path / "new.db")["end"], joined)) < 0.1


def test_a_place_outlives_the_culling_of_its_keyframe(first, tmp_path):
    path = copied(first, tmp_path)

    def name_every_keyframe(prepared, *_):
        store_place(pipeline.place.map, place_at_robot(str(prepared.view.pose.stamp), prepared.view.pose))

    with Pipeline(load_config([], [f"map.path:={path}"]), name_every_keyframe) as pipeline:
        pipeline.run(drive(7, 0.4, start=2.05).events())
    found = places(path)
    assert pipeline.place.counts["redundant"] >= 5 and len(found) == len(pipeline.keyframes)
    for keyframe in pipeline.keyframes:
        assert distance(between(found[str(keyframe.stamp)], pipeline.corrected(keyframe.id))) < 0.05


@pytest.mark.parametrize("dof", [3, 6])
def test_an_aligned_map_and_its_later_sessions_are_in_the_plans_frame(tmp_path, dof):
    path, aligned = tmp_path / "site.db", tmp_path / "aligned.db"
    mapped(path, drive(0, 0.6), f"graph.dof:={dof}")
    options = surveyed(path, 2, 17, 33)
    assert command("align", path, *options, "-o", aligned) == 0
    assert plan_error(poses_by_stamp(aligned).items()) < 0.1
    marks = places(aligned)

    for read_only in (True, False):
        later = mapped(aligned, drive(8, 0.25, start=1.42), f"graph.dof:={dof}", f"map.read_only:={read_only}")
        assert plan_error(zip(*later.trajectory(), strict=True)) < 0.15
    for name, pose in places(aligned).items():
        assert distance(between(pose, marks[name])) < 0.03
    assert command("export", aligned, "-o", tmp_path / "export") == 0


def test_the_places_are_factors_that_stretch_the_map(first, tmp_path):
    path = copied(first, tmp_path)
    surveyed(path, 0, 30)
    length = 1.05 * distance(between(*places(path).values()))
    options = ["--place", "mark 0", 0, 0, "--place", "mark 30", 0, length]
    assert command("align", path, *options, "-o", tmp_path / "new.db") == 0
    assert command("refine", tmp_path / "new.db", "-o", tmp_path / "refined.db") == 0
    found = [pose[:2, 3] for pose in places(tmp_path / "refined.db").values()]
    np.testing.assert_allclose(found, [(0, 0), (0, length)], atol=0.02)
    assert abs(poses_by_stamp(tmp_path / "new.db")[START][2, 3]) < 0.1


@pytest.mark.parametrize(
    ("others", "words"),
    [
        ([], "two or more"),
        (["nowhere", 9, 0], "no place 'nowhere'"),
        (["mark 0", 9, 0], "twice"),
        (["mark 30", 900, 0], "unit is metres"),
        (["mark 30", 0.1, 0], "too close"),
        (["mark 30", "nine", 0], "must be numbers"),
        (["mark 30", "inf", 0], "not all finite"),
    ],
)
def test_a_bad_alignment_is_refused(first, tmp_path, capsys, others, words):
    path = copied(first, tmp_path)
    surveyed(path, 0, 30)
    options = ["--place", "mark 0", 0, 0, *(["--place", *others] if others else [])]
    assert command("align", path, *options, "-o", tmp_path / "new.db") == 2
    assert words in capsys.readouterr().err


def test_the_last_pose_follows_an_alignment(tmp_path):
    path = copied(FORMAT_1, tmp_path)
    assert command("place", path, "a", "--at", 0, 0) == command("place", path, "b", "--at", 2, 0) == 0
    with MapFile(path) as stored:
        stored.set_last_poses([LastPose("", 1, Region(np.eye(4), np.eye(6)))])
    assert command("align", path, "--place", "a", 5, 5, "--place", "b", 5, 7, "-o", tmp_path / "new.db") == 0
    with MapFile(tmp_path / "new.db", read_only=True) as aligned:
        np.testing.assert_allclose(aligned.last_poses()[0].region.T_map_body[:2, 3], (5, 5), atol=0.01)


def test_a_format_1_map_takes_places(tmp_path):
    path = copied(FORMAT_1, tmp_path)
    assert command("place", path, "a", "--at", 0, 0) == command("place", path, "b", "--at", 2, 0) == 0
    assert command("align", path, "--place", "a", 5, 5, "--place", "b", 5, 7, "-o", tmp_path / "new.db") == 0
    np.testing.assert_allclose(places(tmp_path / "new.db")["b"][:2, 3], (5, 7), atol=0.01)
