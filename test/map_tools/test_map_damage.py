"""`map check`, `map repair`, and runs in a damaged map."""

import numpy as np
import pytest
from sites import FORMAT_1, PAGE, ask, command, copied, drive, mapped, opened, pages_of, shape_error, zero_page

from loop_closure_ros.map_tools.damage.check import find_damage
from loop_closure_ros.maps.placement import solved_graph
from loop_closure_ros.places.backends.voting import Voting

TABLES = "keyframes views view_images view_features inverse_depths descriptions edges loops graph properties"


def counts(path):
    return {table: ask(path, f"SELECT count(*) FROM {table}")[0][0] for table in TABLES.split()}


def repaired(path):
    new = path.with_name("repaired.db")
    assert command("check", path) == 1
    before = path.read_bytes()
    assert command("repair", path, "-o", new) == 0
    assert find_damage(new) == []
    assert path.read_bytes() == before
    return new


def test_a_sound_map_passes_and_is_repaired_to_itself(both, tmp_path):
    assert command("check", both) == 0
    assert command("repair", both, "-o", tmp_path / "new.db") == 0
    for table in TABLES.split():
        assert ask(tmp_path / "new.db", f"SELECT * FROM {table}") == ask(both, f"SELECT * FROM {table}")


@pytest.mark.parametrize("table", TABLES.split())
def test_a_lost_leaf_costs_few_keyframes_and_keeps_the_shape(both, tmp_path, capsys, table):
    path = copied(both, tmp_path)
    leaves = pages_of(path, table, "leaf")
    zero_page(path, leaves[len(leaves) // 2])
    new = repaired(path)
    lost = counts(both)["keyframes"] - counts(new)["keyframes"]
    assert lost <= (25 if table in ("keyframes", "views") else 0)
    said = capsys.readouterr().out
    assert f"Damaged tables: {table}\nLost {lost} keyframes" in said
    with opened(new) as stored:
        assert all(len(stored.view(pose.id).features) > 100 for pose in stored.poses())
        if table not in ("keyframes", "views"):  # Those may take all loops between the sessions with them.
            stored_poses = stored.corrected()
            for keyframe, pose in solved_graph(stored, {}).poses().items():
                np.testing.assert_allclose(pose, stored_poses[keyframe], atol=0.15)
            assert shape_error(new) < 0.1


@pytest.mark.parametrize("table", ["keyframes", "view_images", "edges", "descriptions"])
def test_a_lost_root_costs_nothing(both, tmp_path, table):
    path = copied(both, tmp_path)
    zero_page(path, pages_of(path, table, "internal")[0])
    query = f"SELECT * FROM {table} ORDER BY 1, 2, 3 " if table == "edges" else f"SELECT * FROM {table} ORDER BY 1"
    assert ask(repaired(path), query) == ask(both, query)


@pytest.mark.parametrize("old", [False, True])
def test_the_blank_last_page_of_any_long_row_is_noticed(first, tmp_path, old):
    """SQLite itself sees nothing wrong with such a page."""
    path = copied(FORMAT_1 if old else first, tmp_path)
    sound = path.read_bytes()
    overflow = ask(path, "SELECT name, pageno FROM dbstat WHERE pagetype = 'overflow'")
    last_pages = {name: page for name, page in overflow if sound[(page - 1) * PAGE :][:4] == bytes(4)}
    assert len(last_pages) >= 3
    for name, page in last_pages.items():
        path.write_bytes(sound)
        zero_page(path, page)
        assert find_damage(path)[0].startswith(name)


def test_any_page_of_a_format_1_map(tmp_path):
    """One page holds all five keyframes' poses, so that one is left out."""
    path = copied(FORMAT_1, tmp_path)
    pages = ask(path, "SELECT pageno FROM dbstat WHERE name NOT IN ('keyframes', 'sqlite_schema', 'sqlite_master')")
    for (page,) in np.random.default_rng(0).permutation(pages)[:8]:
        path = copied(FORMAT_1, tmp_path)
        zero_page(path, page)
        repaired(path).unlink()


def test_a_format_1_map_without_its_first_page(tmp_path):
    path = copied(FORMAT_1, tmp_path)
    zero_page(path, 1)
    with opened(repaired(path)) as new, opened(FORMAT_1) as old:
        assert [new.jpeg(pose.id) for pose in new.poses()] == [old.jpeg(pose.id) for pose in old.poses()]
        assert [(loop.id, why) for loop, why in new.loops()] == [(loop.id, why) for loop, why in old.loops()]


def test_a_truncated_map_keeps_its_older_keyframes(first, tmp_path):
    path = tmp_path / "cut.db"
    path.write_bytes(first.read_bytes()[: first.stat().st_size * 3 // 4 + 100])
    assert counts(repaired(path))["keyframes"] >= 18


def test_a_lost_first_page_costs_nothing(both, tmp_path):
    path = copied(both, tmp_path)
    zero_page(path, 1)
    new = repaired(path)
    assert counts(new) == counts(both)
    assert shape_error(new) == pytest.approx(shape_error(both), abs=0.005)


@pytest.mark.parametrize(("content", "status"), [(None, 2), (b"", 1), (b"image: map.pgm\n" * 1000, 1)], ids=range(3))
def test_what_is_no_map_gives_none(tmp_path, capsys, content, status):
    path = tmp_path / "map.db"
    if content is not None:
        path.write_bytes(content)
    assert command("check", path) == status
    assert command("repair", path, "-o", tmp_path / "new.db") == 2
    assert str(path) in capsys.readouterr().err
    assert set(tmp_path.iterdir()) <= {path}


@pytest.mark.parametrize(("table", "read_only"), [("view_features", True), ("descriptions", False)])
def test_a_run_goes_on_without_a_damaged_keyframe(first, tmp_path, caplog, table, read_only):
    path = copied(first, tmp_path)
    zero_page(path, pages_of(path, table, "leaf")[2])
    pipeline = mapped(path, drive(4, 0.4, start=1.0), f"map.read_only:={read_only}")
    damaged = pipeline.place.map.damaged
    assert damaged and caplog.text.count("going on without keyframe") == len(damaged)
    assert len(pipeline.loops) >= 12


def test_a_damaged_keyframe_puts_training_off(tmp_path, caplog, monkeypatch):
    path = tmp_path / "map.db"
    mapped(path, drive(2, 0.1))
    ask(path, "UPDATE view_images SET image = substr(image, 1, 2000) WHERE keyframe = 2")
    monkeypatch.setattr(Voting, "wants_training", lambda _, keyframes: keyframes > 8)
    monkeypatch.setattr(Voting, "train", lambda _, samples: list(samples) and {})
    assert len(mapped(path, drive(3, 0.1), "keyframes.keep_all:=true").keyframes) == 6
    assert caplog.text.count("not trained again") == 1
