import sqlite3
from contextlib import closing

from support.maps import configured, fill_disk, in_own_process, kill_writers

from loop_closure_ros.places.stage import PlaceStage


def whole_keyframes(path):
    """The numbers of the keyframes, once the file has passed SQLite's own checks and each has been read."""
    with closing(PlaceStage(configured(path))) as stage:
        poses = stage.map.poses()
        assert all(stage.map.keyframe(pose.id).image.shape == (180, 240) for pose in poses)
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return [pose.id.number for pose in poses]


def test_fifty_kills_lose_no_acknowledged_keyframe(tmp_path):
    history = in_own_process(kill_writers, tmp_path / "map.db", 50)
    assert [acknowledged - stored for acknowledged, stored in history] == [set()] * 50
    assert len(whole_keyframes(tmp_path / "map.db")) >= len(history[-1][0]) >= 50


def test_a_full_disk_refuses_keyframes_until_there_is_room(tmp_path):
    path = tmp_path / "robot" / "map.db"
    refusals, found = in_own_process(fill_disk, path, 600_000)
    acknowledged = [number for number in range(24) if number not in refusals]
    assert 0 < min(refusals) < max(refusals) == 19
    assert all(f"cannot write the map {path}" in message for message in refusals.values())
    assert whole_keyframes(tmp_path / "while full" / "map.db") == acknowledged[:-4]
    assert whole_keyframes(path) == [*acknowledged, 0]
    assert found[0].number == 22
