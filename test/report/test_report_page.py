"""The report of a run, in a real browser."""

import re

import cv2
import numpy as np
import pytest
from pages import (
    CLIPPED,
    CLOSING,
    MARKUP,
    chosen,
    click_in,
    is_picture_of,
    lines,
    opened,
    rows,
    shown_images,
    summary_of,
)
from support.faults import slipped
from support.scenes import small

from loop_closure_ros.cli.main import main
from loop_closure_ros.geometry.poses import between, exp
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.recordings.bags.writer import write_bag
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.records.loops import FailedTest, Kind, LoopConstraint
from loop_closure_ros.simulation.routes import laps
from loop_closure_ros.tools.evaluation.loops_file import read_loops
from loop_closure_ros.tools.report.content import content
from loop_closure_ros.tools.report.narrative import events
from loop_closure_ros.tools.report.page import page as page_of
from loop_closure_ros.tools.report.pictures import Album, thumbnails
from loop_closure_ros.tools.report.similarity import MATRIX_SIDE, SimilarityMatrix
from loop_closure_ros.tools.report.subject import Attempt, ImagePair, ShownLoop, Subject

SLIP_FRAME, SLIP_METRES = 30, 0.5


@pytest.fixture(scope="module")
def simulation():
    return slipped(small(depth=True), SLIP_FRAME, exp(np.array([SLIP_METRES, 0, 0, 0, 0, 0])))


@pytest.fixture(scope="module")
def results(simulation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_bag(folder / "bag", simulation.events())
    bag = (folder / "bag").rename(folder / MARKUP)
    assert main(["run", str(bag), "-o", str(folder / "out"), "-p", "search.candidates:=4"]) == 0
    return folder / "out"


@pytest.fixture
def page(browser, results):
    with opened(browser, results / "report.html") as page:
        yield page


def frames(row):
    return int(row["Query frame"]), int(row["Match frame"])


def test_the_top_says_what_happened_and_names_stay_text(page, results):
    assert page.inner_text("h1") == MARKUP
    assert page.locator("script").count() == 2
    notes = page.inner_text("#notes")
    assert f"{summary_of(results)['loops']} loops stand" in notes
    assert float(re.search(r"up to ([\d.]+) m from the odometry", notes)[1]) > SLIP_METRES / 2
    page.locator("#notes li", has_text="slipped").get_by_text("Show").click()
    assert page.input_value("#inspector input") == str(SLIP_FRAME)
    assert len(lines(page, "#plan .corrected:not(.dots)")) == summary_of(results)["steps"]["corrected"] > 0


def test_a_click_on_a_line_opens_that_loop_beside_the_plot(page, results, simulation):
    loops = read_loops(results / "loops.csv")
    arcs = lines(page, "#timeline .loop.arcs")
    assert len(arcs) == len(loops) > 10
    for loop, arc in zip(loops, arcs, strict=True):
        click_in(page, "timeline", arc[-2])
        assert frames(chosen(page, "loops")) == (loop.query, loop.match)
        (highlight,) = lines(page, "#plan .highlight")
        assert page.locator("#plan .end").count() == 2
    assert highlight == pytest.approx(lines(page, "#plan .loop:not(.dots)")[-1])

    images = shown_images(page)
    assert is_picture_of(images[0], simulation.pixels(loop.match).image)
    assert is_picture_of(images[1], simulation.pixels(loop.query).image)
    assert len(lines(page, "#pair .lines")) > 20
    page.locator("#loops tbody tr").last.click()
    box = page.locator("#pair svg").bounding_box()
    assert 0 < box["y"] < 800 - box["height"]


def test_on_a_real_route_a_click_in_the_middle_of_a_line_opens_that_loop(browser, data, tmp_path):
    assert main(["run", str(data / "tum_desk"), "-o", str(tmp_path)]) == 0
    loops = read_loops(tmp_path / "loops.csv")
    with opened(browser, tmp_path / "report.html") as page:
        edges = lines(page, "#plan .loop:not(.dots)")
        assert len(edges) == len(loops) > 30
        hits = 0
        for loop, edge in zip(loops, edges, strict=True):
            click_in(page, "plan", edge.mean(axis=0))
            hits += f"frame {loop.query} to frame {loop.match}" in page.inner_text("#pair")
        assert hits >= 0.9 * len(loops)  # Two lines may cross there.


def test_the_route_zooms_and_pans(page):
    (whole,) = lines(page, "#plan .before")
    page.hover("#plan .chart")
    page.mouse.wheel(0, -300)
    page.wait_for_selector("#plan .zoomed")
    (zoomed,) = lines(page, "#plan .before")
    assert np.ptp(zoomed, axis=0) == pytest.approx(1.6 * np.ptp(whole, axis=0), abs=1)
    keyframe = page.inner_text("#inspector h2")
    box = page.locator("#plan .chart").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 + 40, box["y"] + box["height"] / 2)
    page.mouse.up()
    assert lines(page, "#plan .before")[0] == pytest.approx(zoomed + np.array([40, 0]), abs=1)
    assert page.inner_text("#inspector h2") == keyframe
    page.keyboard.press("0")
    assert lines(page, "#plan .before")[0] == pytest.approx(whole)


def test_every_keyframe_says_what_was_tried_and_why_it_failed(page, results):
    page.focus("#timeline .chart")
    page.keyboard.press("Home")
    assert "No candidate" in page.inner_text("#pair")
    failures = 0
    for _ in range(summary_of(results)["keyframes"] - 1):
        page.keyboard.press("ArrowRight")
        text = page.inner_text("#pair")
        assert page.locator("#pair image").count() == (2 if "the query" in text else 1)
        if text.startswith("Too few inliers"):
            failures += 1
            measured, needed = re.search(r"Measured [a-z ]+: ([\d.e-]+)\. Needed: at least ([\d.]+)\.", text).groups()
            assert float(measured) < float(needed)
            assert "no inliers to draw" in text
    assert failures > 5


def test_tables_sort_and_agree_with_the_counts(page, results):
    summary = summary_of(results)
    counts = summary["counts"]["place"] | summary["counts"]["verification"]
    counted = {f"rejected.{row['Counted as']}": int(row["Candidates"]) for row in rows(page, "outcomes")}
    del counted["rejected."]
    assert counted == {name: count for name, count in counts.items() if name.startswith("rejected.") and count}
    (total,) = rows(page, "outcomes", "tfoot tr")
    assert (int(total["Candidates"]), int(total["Became loops"])) == (counts["candidates"], summary["loops"])
    assert f"({total['Did not']})" in page.inner_text("#failures h2")

    page.get_by_role("button", name="Residual (m)").focus()
    for descending in (False, True):
        page.keyboard.press("Enter")
        residuals = [float(row["Residual (m)"]) for row in rows(page, "loops") if row["Residual (m)"]]
        assert residuals == sorted(residuals, reverse=descending)
    assert 0 < residuals[0] < 0.1
    assert all(0 < float(row["Correction (m)"]) < SLIP_METRES for row in rows(page, "loops") if row["Kind"] == "metric")

    second = rows(page, "loops")[1]
    page.locator("#loops tbody tr").first.focus()
    page.keyboard.press("ArrowDown")
    assert chosen(page, "loops") == second
    page.select_option(
        "#parameters select", label=re.search(r"search \(\d+\)", page.text_content("#parameters"))[0], force=True
    )
    assert {"Name": "search.candidates", "Value": "4"} in rows(page, "parameters")


def test_images_are_enlarged_by_the_keyboard(page):
    small_width = page.locator("#pair svg").bounding_box()["width"]
    page.focus("#pair button")
    page.keyboard.press("Enter")
    assert page.locator("dialog > svg").bounding_box()["width"] > 2 * small_width
    page.get_by_label("Inliers", exact=True).uncheck()
    assert not page.locator("dialog .lines").is_visible()
    page.keyboard.press("Escape")
    assert not page.locator("dialog").is_visible()
    page.locator("#similarity summary").press("Enter")
    assert page.locator("#similarity img").evaluate("image => image.decode().then(() => image.naturalHeight)") == 72


@pytest.mark.parametrize("width", [400, 900, 1280])
def test_nothing_is_clipped(browser, results, width):
    with opened(browser, results / "report.html", width) as page:
        assert page.evaluate(CLIPPED) == []


def test_a_run_on_one_image_says_what_is_missing_and_what_to_try(browser, tmp_path):
    cv2.imwrite(str(tmp_path / "0.png"), small().pixels(0).image)
    assert main(["run", str(tmp_path), "-o", str(tmp_path / "out")]) == 0
    with opened(browser, tmp_path / "out/report.html") as page:
        notes = page.inner_text("#notes")
        assert all(words in notes for words in ("No loop", "--camera", "no odometry", "--odometry"))
        assert not page.locator("#plan").is_visible()
        assert page.locator("#timeline .end").is_visible()


def test_the_similarity_matrix_is_pooled():
    matrix = SimilarityMatrix()
    for k in range(10_000):
        matrix.add_row(1.0 * (np.arange(k) == k - 5000))
    assert max(matrix.cells.shape) <= MATRIX_SIDE
    assert matrix.cells[8000 // 16, 3000 // 16] == 1
    assert matrix.cells.mean() < 0.002


def test_10000_keyframes_make_a_page_of_bounded_size(browser, tmp_path):
    route = laps(2, 5000)
    poses = [KeyframePose(KeyframeId(CLOSING, 0, k), k, k, pose) for k, pose in enumerate(route)]
    inliers = np.random.default_rng(0).integers(0, 1000, (80, 4))
    test = FailedTest("epipolar inliers", float("nan"), 12)
    attempts, loops = [], []
    for k, query in enumerate(poses):
        attempts += [Attempt(ImagePair(query.view_id, poses[k // part].view_id), 0.1, MARKUP, test) for part in (3, 4)]
        if k >= 5000:
            match = poses[k - 5000]
            loop = LoopConstraint(query, match, Kind.METRIC, between(route[k - 5000], route[k]), np.eye(6), 50, 1.0)
            pair = ImagePair(query.view_id, match.view_id, inliers)
            loops.append(ShownLoop(loop, pair, CLOSING if k == 5003 else None, None))
    corrected = {pose.id: pose.T_odom_body for pose in poses}
    subject = Subject(CLOSING, poses, corrected, {(CLOSING, 0): 0}, {}, True, loops, attempts=attempts)
    album = Album()
    album.add(poses[0].view_id, small().pixels(0).image)
    thumbnail = album.get(poses[0].view_id)
    album.close()
    album.get = lambda _: thumbnail
    with MapFile() as map_file:
        data = content(subject, events(subject), thumbnails(subject, map_file, album))
    (tmp_path / "report.html").write_text(page_of(data), encoding="utf-8")

    assert (tmp_path / "report.html").stat().st_size < 20e6
    with opened(browser, tmp_path / "report.html") as page:
        assert page.inner_text("h1") == CLOSING
        assert page.locator("*").count() < 1000
        assert len(lines(page, "#plan .loop:not(.dots)")) == 4999
        assert rows(page, "failures")[0]["Reason"] == MARKUP
        page.select_option("#loops select", label="retracted (1)")
        page.locator("#loops tbody tr").click()
        assert f"Retracted: {CLOSING}" in page.inner_text("#pair")
        assert page.locator("#pair image").count() == 2
