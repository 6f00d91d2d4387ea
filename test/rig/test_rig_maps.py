"""A rig's map: for a robot with one camera, and under the map tools."""

import csv
import shutil
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
from support.rigs import OUT, TURNED_BACK, closed, rig, run

from loop_closure_ros.cli.main import main
from loop_closure_ros.intake.stage import keyframes_of
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.places.stage import PlaceStage

THERE, BACK = OUT[:20], TURNED_BACK[-20:]
VIEWS = 2 * len(THERE) - 1  # The rear camera's last frame would come after the route's end.
TOMORROW = 1_700_100_000 * 10**9
TABLES = "views", "view_images", "view_features", "inverse_depths"


def command(*words):
    return main(["map", *map(str, words)])


def counts(path):
    with closing(sqlite3.connect(path)) as sql:
        return [sql.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in TABLES]


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    """A rig's map of the way there, and one camera's of the way back, each with its drive."""
    folder = tmp_path_factory.mktemp("rig")
    made = (folder / "rig.db", rig(THERE)), (folder / "one.db", rig(BACK, [], seed=1, start=TOMORROW))
    for path, drive in made:
        run(drive.events(), f"map.path:={path}")
    return made


@pytest.mark.parametrize("order", [1, -1], ids=["one camera in a rig's map", "a rig in one camera's map"])
@pytest.mark.parametrize("backend", [[], ["retrieval.filter:=bayes"]], ids=["", "filtered"])
def test_either_robot_finds_itself_in_the_map_of_the_other(maps, order, backend):
    (path, mapped), (_, drive) = maps[::order]
    parameters = [f"map.path:={path}", "map.read_only:=true", *backend]
    assert len(closed(run(drive.events(), *parameters), drive, mapped)) >= (10 if backend else 16)

    config = load_config([], parameters)
    keyframe = list(keyframes_of(drive.events(), config))[10]
    with closing(PlaceStage(config)) as stage:
        found = stage.relocalise(stage.prepare(keyframe)).loop
    assert (found.query.view, found.match.view) == (0, 1)[::order]


def test_merging_joins_them_and_removing_and_reindexing_keep_every_view(maps, tmp_path):
    (of_rig, _), (of_one, _) = maps
    merged, removed = tmp_path / "merged.db", tmp_path / "removed.db"
    assert command("merge", of_one, of_rig, "-o", merged) == 0
    assert counts(merged) == list(np.add(counts(of_rig), counts(of_one)))
    with MapFile(merged, read_only=True) as stored:
        assert len(stored.constraints()) >= 15
    assert command("remove", merged, "--session", 0, "-o", removed) == 0
    assert counts(removed) == counts(of_rig) == [VIEWS] * 4

    assert command("reindex", removed, "-p", "features.type:=sift", "-p", "backend:=vlad") == 0
    assert command("check", removed) == 0
    with MapFile(removed, read_only=True) as stored:
        assert all(stored.view(pose.id, 1).features.descriptors.shape[1] == 128 for pose in stored.poses()[:-1])


def test_an_export_has_every_image_where_its_camera_was(maps, tmp_path):
    path, _ = maps[0]
    assert command("export", path, "-o", tmp_path, "--colmap") == 0
    with (tmp_path / "views.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert sorted(row["image"] for row in rows) == sorted(file.name for file in (tmp_path / "images").iterdir())
    assert struct.unpack_from("<Q", (tmp_path / "sparse/0/images.bin").read_bytes()) == (len(rows),) == (VIEWS,)
    front, rear = (np.array([float(row[axis]) for axis in ("tx", "ty", "tz")]) for row in rows[:2])
    assert np.linalg.norm(front - rear) == pytest.approx(0.55, abs=0.03)


@pytest.mark.parametrize(("table", "lost"), [("views", 1), ("view_images", 0), ("view_features", 0)])
@pytest.mark.parametrize("view", [0, 1])
def test_damage_to_one_view_is_found_and_costs_no_other(maps, tmp_path, table, lost, view):
    path = shutil.copy(maps[0][0], tmp_path)
    with closing(sqlite3.connect(path)) as sql, sql:
        sql.execute(f"DELETE FROM {table} WHERE keyframe = 5 AND view = ?", (view,))
    assert command("check", path) == 1
    PlaceStage(load_config([], [f"map.path:={path}", "map.read_only:=true"])).close()
    assert command("repair", path, "-o", tmp_path / "new.db") == 0
    assert command("check", tmp_path / "new.db") == 0
    assert counts(tmp_path / "new.db")[:3] == [VIEWS - lost] * 3
