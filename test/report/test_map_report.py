"""`map report`, and the report of a run in a stored map, in a real browser."""

import shlex
import sqlite3
import stat
from contextlib import closing
from pathlib import Path
from shutil import copy

import pytest
from pages import CLIPPED, MARKUP, chosen, is_picture_of, lines, opened, rows, shown_images
from support.scenes import LAP, small

from loop_closure_ros.cli.main import main
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.recordings.bags.writer import write_bag
from loop_closure_ros.simulation.routes import laps

ODD_ROBOT = "-o'dd $(robot)"
FORMAT_1 = Path(__file__).parents[1] / "maps" / "format_1.db"


def command(*words):
    return main(list(map(str, words)))


@pytest.fixture(scope="module")
def drives():
    """By robot: the second overlaps the first, and the third is on the far side of the hall."""
    starts = {"first": 0.0, ODD_ROBOT: 0.1, "far": 0.6}
    return {robot: small(route=laps(0.22, LAP, start=start)) for robot, start in starts.items()}


@pytest.fixture(scope="module")
def site(drives, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    path = folder / "mapped.db"
    for k, (robot, drive) in enumerate(drives.items()):
        write_bag(folder / f"bag{k}", drive.events())
        parameters = ["-p", f"map.path:={path}", "-p", f"robot:={robot}", "-p", "keyframes.keep_all:=true"]
        assert command("run", folder / f"bag{k}", "-o", folder / f"out{k}", *parameters) == 0
    assert command("map", "place", path, MARKUP, "--at", 1, 2) == 0
    with MapFile(path, read_only=True) as stored:
        loop = stored.constraints()[1].id
    assert command("map", "retract", path, "--reason", MARKUP, "-o", folder / "my site.db", "--", loop) == 0
    assert command("map", "report", folder / "my site.db") == 0
    return folder / "my site.db"


def test_a_map_shows_its_sessions_robots_places_and_loops(browser, site, drives):
    with MapFile(site, read_only=True) as stored:
        loops = [loop for loop, _ in stored.loops()]
    with opened(browser, site.with_suffix(".html")) as page:
        assert "Not joined to the map's frame: session 0 of far" in page.inner_text("#notes")
        frames = {row["Robot"]: row["Coordinate frame"] for row in rows(page, "sessions")}
        assert frames == {"first": "map", ODD_ROBOT: "map", "far": "not joined"}
        assert rows(page, "sessions", "tfoot tr")[0]["Standing loops"] == str(len(loops) - 1)
        (place,) = rows(page, "places")
        assert (place["Name"], float(place["x (m)"])) == (MARKUP, pytest.approx(1, abs=0.05))
        assert MARKUP in page.text_content("#plan")

        page.locator("#loops tbody tr").nth(1).click()
        assert f"Retracted: {MARKUP}" in page.inner_text("#pair")
        assert is_picture_of(shown_images(page)[1], drives[ODD_ROBOT].pixels(loops[1].query.frame).image)
        assert len(lines(page, "#pair .lines")) > 20
        assert len(lines(page, "#plan .retracted:not(.dots)")) == 1

        page.select_option("#plan select", label="Frame of session 0 of far")
        assert chosen(page, "sessions")["Robot"] == "far"
        assert not lines(page, "#plan .loop")
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate(CLIPPED) == []


def test_the_commands_on_the_page_remove_what_is_chosen(browser, site, tmp_path, monkeypatch):
    with opened(browser, site.with_suffix(".html")) as page:
        commands = page.locator("#commands code").all_text_contents()
    with MapFile(site, read_only=True) as stored:
        loop = stored.constraints()[0]
        keyframes = {pose.id for pose in stored.poses()}
    session = {keyframe for keyframe in keyframes if keyframe.robot == ODD_ROBOT}
    monkeypatch.chdir(tmp_path)
    for text, removed in zip(commands, (set(), {loop.query.id}, session), strict=True):
        assert main(shlex.split(text)[1:]) == 0
        with MapFile("new.db", read_only=True) as new:
            assert keyframes - {pose.id for pose in new.poses()} == removed
            assert loop.id not in [each.id for each in new.constraints()]
        Path("new.db").unlink()


def test_a_run_in_a_stored_map_shows_the_earlier_sessions_too(browser, site, drives):
    with opened(browser, site.parent / "out1/report.html") as page:
        loop = chosen(page, "loops")
        assert loop["Sessions"] == f"{ODD_ROBOT}/0 → first/0"
        assert is_picture_of(shown_images(page)[0], drives["first"].pixels(int(loop["Match frame"])).image)
        assert len(lines(page, "#plan .earlier.dots")) == drives["first"].frames


def test_only_an_earlier_report_is_replaced(site, tmp_path, capsys):
    path = tmp_path / "new" / "page.html"
    for _ in range(2):
        assert command("map", "report", site, "-o", path) == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_text("mine")
    for taken in (path, site, tmp_path):
        assert command("map", "report", site, "-o", taken) == 2
        assert "is no report" in capsys.readouterr().err
    assert path.read_text() == "mine"


def test_old_empty_and_damaged_maps_have_a_page(browser, site, tmp_path):
    MapFile(tmp_path / "empty.db").close()
    damaged = Path(copy(site, tmp_path / "damaged.db"))
    with closing(sqlite3.connect(damaged)) as sql, sql:
        sql.execute("UPDATE view_images SET image = x'00' WHERE keyframe = 1")
    expected = {FORMAT_1: "5 keyframes", tmp_path / "empty.db": "0 keyframes", damaged: "1 keyframe could not be read"}
    for path, words in expected.items():
        assert command("map", "report", path, "-o", tmp_path / "page.html") == 0
        with opened(browser, tmp_path / "page.html") as page:
            assert words in page.inner_text("#notes")
