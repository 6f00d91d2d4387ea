"""`map merge`, `map refine`, `map remove` and `map retract`."""

import numpy as np
import pytest
from sites import START, ask, command, copied, drive, frames, mapped, opened, poses_by_stamp, shape_error

from loop_closure_ros.maps.placement import solved_graph


def most_moved(old, new):
    before = poses_by_stamp(old)
    return max(np.linalg.norm((pose - before[stamp])[:3, 3]) for stamp, pose in poses_by_stamp(new).items())


def loop_ids(path):
    with opened(path) as stored:
        return [loop.id for loop in stored.constraints()]


def test_two_maps_that_share_a_stretch_become_one(first, second, tmp_path, capsys):
    paths = copied(first, tmp_path), copied(second, tmp_path)
    for path in paths:
        assert command("place", path, "dock") == 0
    new = tmp_path / "new.db"
    assert command("merge", *paths, "-o", new) == 0
    said = capsys.readouterr().out
    assert "Session /0 of" in said and "is now 'dock (2)'" in said and "apart" not in said
    assert frames(new) == [0, 0] and len(loop_ids(new)) >= 8
    assert shape_error(new) < 0.1
    np.testing.assert_allclose(poses_by_stamp(new)[START], poses_by_stamp(first)[START], atol=1e-4)
    images = "SELECT image FROM view_images ORDER BY keyframe"
    assert ask(new, images) == ask(first, images) + ask(second, images)
    assert command("check", new) == 0


def test_maps_that_share_no_place_stay_apart(first, tmp_path, capsys):
    mapped(tmp_path / "far.db", drive(5, 0.1, start=0.75))
    assert command("merge", first, tmp_path / "far.db", "-o", tmp_path / "new.db") == 0
    assert "far.db stays apart" in capsys.readouterr().out
    assert frames(tmp_path / "new.db") == [0, 2] and not loop_ids(tmp_path / "new.db")


def test_what_two_copies_of_a_map_share_is_kept_once(first, both, tmp_path):
    assert command("merge", first, both, "-o", tmp_path / "new.db") == 0
    assert poses_by_stamp(tmp_path / "new.db").keys() == poses_by_stamp(both).keys()
    assert frames(tmp_path / "new.db") == [0, 0]


def test_maps_of_other_features_are_refused(first, second, tmp_path, capsys):
    other = copied(second, tmp_path)
    ask(other, "UPDATE properties SET value = 'sift' WHERE name = 'features'")
    assert command("merge", first, other, "-o", tmp_path / "new.db") == 2
    assert "holds sift features" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [other]


def test_refining_closes_the_loops_that_a_run_missed_and_none_twice(tmp_path):
    paths = [tmp_path / f"{step}.db" for step in range(4)]
    mapped(paths[0], drive(6, 1.25), "search.skip_recent:=1000")
    assert not loop_ids(paths[0])
    assert command("refine", paths[0], "-o", paths[1]) == 0
    found = loop_ids(paths[1])
    assert len(found) >= 10
    assert shape_error(paths[1]) < min(0.1, shape_error(paths[0]))
    assert command("retract", paths[1], found[3], "-o", paths[2]) == 0
    assert command("refine", paths[2], "-o", paths[3]) == 0
    queries = [loop.partition(":")[0] for loop in loop_ids(paths[3])]
    assert len(set(queries)) == len(queries) and found[3].partition(":")[0] not in queries


@pytest.mark.parametrize(
    ("conditions", "goes"),
    [
        (["--session", 0], lambda stamp, x, y: stamp < START + 10**12),
        (["--robot", "", "--since", "2023-11-15"], lambda stamp, x, y: stamp > START + 10**12),
        (["--since", 1700000002, "--until", "2023-11-14T23:13:24+01:00"], lambda t, x, y: 2e9 <= t - START <= 4e9),
        (["--area", -9, 9, 0, 6.5], lambda stamp, x, y: x <= 0 and 6.5 <= y <= 9),
    ],
)
def test_removed_keyframes_are_gone_and_the_rest_stay_where_they_were(both, tmp_path, conditions, goes):
    new = tmp_path / "new.db"
    assert command("remove", both, *conditions, "-o", new) == 0
    before = poses_by_stamp(both)
    gone = {stamp for stamp, pose in before.items() if goes(stamp, *pose[:2, 3])}
    assert gone and poses_by_stamp(new).keys() == before.keys() - gone
    assert most_moved(both, new) < 0.25  # Without its loops, a session relaxes to its own drift.
    data = new.read_bytes()
    for stamp, image in ask(both, "SELECT stamp, image FROM keyframes JOIN view_images ON keyframe = id"):
        pieces = [image[start : start + 64] for start in (1000, 3000, 6000)]
        assert any(piece in data for piece in pieces) == (stamp not in gone)
    with opened(new) as stored:
        graph = solved_graph(stored)
        assert all(
            graph.covariance(pose.id) is not None and graph.anchored(pose.id.session_id) for pose in stored.poses()
        )
    assert command("check", new) == 0


@pytest.mark.parametrize(
    ("conditions", "words"),
    [([], "say what to remove"), (["--session", 7], "no keyframe"), (["--since", 0], "would leave no map")],
)
def test_a_selection_of_nothing_or_everything_is_refused(both, tmp_path, capsys, conditions, words):
    assert command("remove", both, *conditions, "-o", tmp_path / "new.db") == 2
    assert words in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_retracting_a_join_parts_its_sessions(first, second, tmp_path, capsys):
    merged, new = tmp_path / "merged.db", tmp_path / "new.db"
    assert command("merge", first, second, "-o", merged) == 0
    assert command("retract", merged, "/0/1:/0/0", "-o", new) == 2
    assert command("retract", merged, *loop_ids(merged), "--reason", "another aisle", "-o", new) == 0
    assert "Session /1 is not joined" in capsys.readouterr().out
    assert frames(new) == [0, 2]
    with opened(new) as stored:
        assert {reason for _, reason in stored.loops()} == {"another aisle"}
    assert most_moved(new, first) < 0.01 and most_moved(new, second) < 0.01
