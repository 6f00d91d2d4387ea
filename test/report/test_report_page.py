"""report.html, in a real browser."""

import os
import shutil
from contextlib import contextmanager
from dataclasses import replace

import cv2
import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from support.scenes import small

from loop_closure_ros.cli.main import main
from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.geometry.poses import between
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.stage import Prepared
from loop_closure_ros.recordings.bags.writer import write_bag
from loop_closure_ros.records.edges import Edge, EdgeKind
from loop_closure_ros.records.keyframes import Keyframe, KeyframeId, KeyframePose, View
from loop_closure_ros.records.loops import (
    Candidate,
    Evidence,
    Kind,
    LoopCandidates,
    LoopConstraint,
    Match,
    Rejection,
    Verdict,
)
from loop_closure_ros.simulation.routes import laps
from loop_closure_ros.tools.evaluation.loops_file import read_loops
from loop_closure_ros.tools.report.page import write_report
from loop_closure_ros.tools.report.search_log import MATRIX_SIDE, SearchLog

MARKUP = "<img src=x onerror=document.body.remove()><!--<script>$data &amp; \"'é`${1}"
CLOSING = "</script><script>document.body.remove()</script>"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def opened(browser, path):
    """The page, which must raise no error and ask for nothing but itself."""
    page, faults, requests = browser.new_page(offline=True), [], []
    page.set_default_timeout(120_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    yield page
    assert page.evaluate("Promise.all([...document.images].map(image => image.decode())).then(() => true)")
    assert not faults
    assert len([url for url in requests if not url.startswith("data:")]) == 1
    page.close()


def chosen(page, section="loops"):
    return page.locator(f"#{section} tr.chosen td").all_inner_texts()


def segments(page, selector):
    return page.locator(selector).get_attribute("d").count("L")


def test_a_run_is_shown_whole_and_its_names_stay_text(browser, tmp_path):
    write_bag(tmp_path / "bag", small().events())
    bag = (tmp_path / "bag").rename(tmp_path / MARKUP)
    assert main(["run", str(bag), "-o", str(tmp_path / "out"), "-p", "search.candidates:=4"]) == 0
    loops = read_loops(tmp_path / "out/loops.csv")
    with opened(browser, tmp_path / "out/report.html") as page:
        assert MARKUP in page.inner_text("h1")
        assert MARKUP in page.title()
        assert page.locator("script").count() == 2
        for plan in ("before", "after"):
            assert segments(page, f"#{plan} .route") == 71
            assert segments(page, f"#{plan} .edges") == len(loops) > 10

        page.locator("#loops tbody tr").nth(9).click()
        page.keyboard.press("ArrowDown")
        assert chosen(page)[:3] == [str(loops[10].query), str(loops[10].match), loops[10].kind.value]
        assert page.locator("#loops .pair img").count() == 2
        assert segments(page, "#loops .lines") > 20
        page.locator("#after svg").click(position={"x": 5, "y": 200})
        assert chosen(page)[0] != str(loops[10].query)

        assert chosen(page, "rejected")[3]
        assert page.locator("#similarity img").evaluate("image => image.naturalHeight") == 72
        assert "verification" in page.inner_text("#time")
        assert "search.candidates\t4" in page.inner_text("#parameters")


def test_a_run_on_one_image_says_what_is_missing(browser, tmp_path):
    cv2.imwrite(str(tmp_path / "0.png"), small().pixels(0).image)
    assert main(["run", str(tmp_path), "-o", str(tmp_path / "out")]) == 0
    with opened(browser, tmp_path / "out/report.html") as page:
        assert "no odometry" in page.inner_text("#before")
        assert "None" in page.inner_text("#loops")
        assert "Nothing was searched" in page.inner_text("#similarity")


def test_10000_keyframes_make_a_page_of_bounded_size(browser, tmp_path):
    route = laps(2, 5000)
    poses = [KeyframePose(KeyframeId(CLOSING, 0, k), k, k, pose) for k, pose in enumerate(route)]
    keyframe = Keyframe(poses[0], small().pixels(0).image)
    features = Extractor(Config()).extract(keyframe).select(slice(300))
    views = [View(pose, (320, 240), None, features) for pose in poses]
    log, loops = SearchLog(), []
    for k in range(len(poses)):
        tried = tuple(Candidate(views[k // part], 0.1) for part in (3, 4))
        matches = ()
        if k >= 5000:
            T_match_query = between(route[k - 5000], route[k])
            loops.append(LoopConstraint(poses[k], poses[k - 5000], Kind.METRIC, T_match_query, np.eye(6), 50, 1.0))
            edge = Edge(poses[k - 5000].id, poses[k].id, EdgeKind.LOOP, T_match_query, np.eye(7))
            matches = (Match(loops[-1], edge, Evidence(30, 4, 0, 1), 3.0),)
        rejections = tuple(Rejection(candidate.view.pose.id, MARKUP) for candidate in tried)
        prepared = Prepared(keyframe, views[k], similarity=1.0 * (np.arange(k) == k - 5000))
        log.add(prepared, LoopCandidates(views[k], tried), Verdict(poses[k].id, matches, rejections))
    assert max(log.matrix.shape) <= MATRIX_SIDE
    assert log.matrix[8000 // 16, 3000 // 16] == 1
    assert log.matrix.mean() < 0.002

    with MapFile() as map_file:
        with map_file.atomically():
            for view in views[:5000:8]:
                map_file.add(replace(keyframe, pose=view.pose), [view], [np.zeros(1)])
        write_report(
            tmp_path / "report.html",
            title=CLOSING,
            summary={"frames": 10000, "keyframes": 10000, "parameters": {"robot": CLOSING}},
            keyframes=poses,
            corrected={pose.id: pose.T_odom_body for pose in poses},
            loops=loops,
            retracted={loops[3].id: CLOSING},
            log=log,
            map_file=map_file,
        )
    assert (tmp_path / "report.html").stat().st_size < 20e6
    with opened(browser, tmp_path / "report.html") as page:
        assert page.inner_text("h1") == CLOSING
        assert page.locator("*").count() < 600
        assert segments(page, "#after .edges") == 4999
        assert chosen(page, "rejected")[3] == MARKUP
        page.select_option("#loops select", label="with a picture (157)")
        assert page.locator("#loops .pair img").count() == 2
        page.select_option("#loops select", label="retracted (1)")
        assert chosen(page)[-1] == CLOSING
