"""No command loses a user's file, shows images to others, or fills the disk."""

import io
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from types import SimpleNamespace

import pytest
from PIL import Image
from sites import FORMAT_1, command, copied, drive, mapped, opened

from loop_closure_ros.cli.main import main
from loop_closure_ros.maps.encoding import unpack_image
from loop_closure_ros.maps.home import discard_if_empty, new_dated_path
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.outputs.ownership import MANIFEST
from loop_closure_ros.recordings.bags.writer import write_bag

KILLED_BEFORE_THE_END = """
import os, signal, sys
from loop_closure_ros.cli.main import main
from loop_closure_ros.maps.map_file import MapFile
MapFile.set_corrected = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "bag"
    write_bag(path, drive(2, 0.1).events())
    return path


@pytest.mark.parametrize("name", ["trajectory.txt", "points.ply", "graph.g2o", "images/000001.jpg", "images"])
def test_an_export_replaces_no_file_of_the_user(tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert command("export", FORMAT_1, "-o", tmp_path, "--images") == 2
    assert contents(tmp_path) == {name: b"mine"}
    assert str(tmp_path / name) in capsys.readouterr().err


def test_an_export_replaces_its_own_files_until_they_are_edited(first, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert command("export", first, "-o", tmp_path, "--images") == 0
    (tmp_path / "images/000007.jpg").write_text("retouched")
    assert command("export", FORMAT_1, "-o", tmp_path) == 0
    assert contents(tmp_path / "images") == {"000007.jpg": b"retouched"}
    (tmp_path / "trajectory.txt").write_text("edited")
    before = contents(tmp_path)
    assert command("export", first, "-o", tmp_path) == 2
    assert contents(tmp_path) == before and before["notes.txt"] == b"mine"


def test_nothing_outside_the_folder_is_deleted(tmp_path):
    assert command("export", FORMAT_1, "-o", tmp_path / "kept") == 0
    before = contents(tmp_path / "kept")
    (tmp_path / "out").mkdir()
    listed = {f"../kept/{name}": sums for name, sums in json.loads(before[MANIFEST]).items()}
    (tmp_path / "out" / MANIFEST).write_text(json.dumps(listed))
    assert command("export", FORMAT_1, "-o", tmp_path / "out") == 0
    assert contents(tmp_path / "kept") == before


def test_a_run_leaves_no_file_of_an_export_and_spares_an_edited_one(bag, tmp_path):
    assert command("export", FORMAT_1, "-o", tmp_path, "--colmap") == 0
    assert main(["run", str(bag), "-o", str(tmp_path)]) == 0
    expected = {"loops.csv", "keyframes.csv", "trajectory.txt", "graph.g2o", "report.html", "summary.json", MANIFEST}
    assert {path.name for path in tmp_path.iterdir()} == expected
    (tmp_path / "trajectory.txt").write_text("mine")
    assert main(["run", str(bag), "-o", str(tmp_path)]) == 2
    assert (tmp_path / "trajectory.txt").read_text() == "mine"


def test_maps_are_their_owners_alone(first, tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    (tmp_path / "loop_closure_ros").mkdir(0o755)
    assert mode(new_dated_path().parent) == 0o700
    assert command("repair", FORMAT_1, "-o", tmp_path / "new.db") == 0
    assert mode(first) == mode(tmp_path / "new.db") == 0o600


def test_dated_maps_are_listed_and_an_empty_one_is_not_kept(first, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    full = shutil.copy(first, new_dated_path())
    paths = [full, new_dated_path(), tmp_path / "named.db"]
    for path in paths:
        with MapFile(path) as stored:
            pass
        discard_if_empty(stored)
    assert [path.exists() for path in paths] == [True, False, True]
    full.with_name("other.db").write_text("no map" * 100)
    assert command("list") == 0
    listed, other, total = capsys.readouterr().out.splitlines()
    assert f"{full.stat().st_size / 1e6:.1f} MB  {full}  36 keyframes, 2023-11-14T22:13:20" in listed
    assert "not a map" in other and "2 maps" in total


def test_mapping_stops_before_the_disk_is_full_and_localisation_goes_on(first, tmp_path, monkeypatch, caplog):
    free = iter([10**9] * 3 + [499 * 10**6])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free)))
    path = copied(first, tmp_path)
    pipeline = mapped(path, drive(3, 0.3, start=1.1), "keyframes.keep_all:=true")
    with opened(path) as stored:
        assert len(stored) == 36 + 3
    assert sum(loop.query.frame >= 3 for loop in pipeline.loops) >= 12
    assert pipeline.graph.anchored(("", 1))
    (error,) = [record.message for record in caplog.records if record.levelname == "ERROR"]
    assert "499 MB free" in error and error == pipeline.place.fault
    assert command("check", path) == 0


def test_a_run_whose_mapping_stopped_says_so_by_its_status(bag, tmp_path, capsys):
    options = [f"-pmap.path:={tmp_path}/map.db", "-pmap.min_free_megabytes:=1000000000"]
    assert main(["run", str(bag), "-o", str(tmp_path), *options]) == 2
    assert "the map is incomplete" in capsys.readouterr().err
    assert (tmp_path / "trajectory.txt").exists()


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_an_image_of_absurd_size_is_refused_by_its_header(kind, monkeypatch):
    stream = io.BytesIO()
    Image.new("L", (20000, 8)).save(stream, kind)
    monkeypatch.setattr("cv2.imdecode", None)
    with pytest.raises(ValueError, match="20000 x 8 pixels"):
        unpack_image(stream.getvalue())


@pytest.mark.parametrize(
    "words",
    [
        ["repair"],
        ["refine"],
        ["reindex"],
        ["merge", FORMAT_1],
        ["remove", "--robot", "second"],
        ["retract", "second/0/0:/0/1"],
    ],
)
def test_a_format_1_map_is_taken_and_left_as_it_is(tmp_path, words):
    path = copied(FORMAT_1, tmp_path)
    with opened(path) as stored:
        words = [stored.constraints()[0].id if ":" in str(word) else word for word in words]
    new = tmp_path / "new.db"
    assert [command(words[0], path, *words[1:], "-o", new) for _ in range(2)] == [0, 2]
    assert command("check", new) == 0
    assert path.read_bytes() == FORMAT_1.read_bytes()
    assert set(tmp_path.iterdir()) == {path, new}


def test_reading_a_format_1_map_changes_nothing(tmp_path):
    path = copied(FORMAT_1, tmp_path)
    assert [command(action, path) for action in ("info", "check", "places")] == [0, 0, 0]
    assert command("list", tmp_path) == command("export", path, "-o", tmp_path / "export", "--colmap") == 0
    assert command("place", path, "nowhere", "--remove") == 2
    assert path.read_bytes() == FORMAT_1.read_bytes()


def test_a_kill_leaves_the_input_as_it_was_and_no_output(tmp_path):
    path = copied(FORMAT_1, tmp_path)
    words = ["map", "remove", path, "--robot", "second", "-o", tmp_path / "new.db"]
    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_END, *map(os.fspath, words)])
    assert killed.returncode == -signal.SIGKILL
    assert path.read_bytes() == FORMAT_1.read_bytes()
    assert not (tmp_path / "new.db").exists()
