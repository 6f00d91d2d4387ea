"""A rig's loops are shown with the cameras that closed them."""

from contextlib import closing

import numpy as np
from pages import is_picture_of, lines, opened, rows, shown_images
from support.scenes import LAP, small

from loop_closure_ros.cli.main import main
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.simulation.recording import RigCamera
from loop_closure_ros.simulation.routes import laps, mount, there_and_back
from loop_closure_ros.tools.report.search_log import SearchLog
from loop_closure_ros.tools.results.folder import write_outputs


def test_on_the_way_back_the_front_camera_is_shown_beside_the_rear_one(browser, tmp_path):
    ahead = laps(0.3, LAP)
    simulation = small(route=there_and_back(ahead, ahead, 10), rig=[RigCamera(mount(yaw=np.pi))])
    config = load_config([], [f"map.path:={tmp_path / 'rig.db'}", "keyframes.keep_all:=true"])
    with closing(SearchLog()) as log, Pipeline(config, log.add) as pipeline:
        pipeline.run(simulation.events())
        write_outputs(tmp_path, pipeline, "rig", log)
    assert main(["map", "report", str(tmp_path / "rig.db")]) == 0

    for name in ("report.html", "rig.html"):
        with opened(browser, tmp_path / name) as page:
            page.get_by_role("button", name="Query frame").first.dblclick()  # The last loops first.
            assert len(rows(page, "loops")) >= 5
            for k, row in enumerate(rows(page, "loops")[:5]):
                page.locator("#loops tbody tr").nth(k).click()
                query_view = int(f"frame {row['Query frame']}, camera 1." in page.inner_text("#pair"))
                match, query = shown_images(page)
                assert is_picture_of(query, simulation.pixels(int(row["Query frame"]), query_view).image)
                assert is_picture_of(match, simulation.pixels(int(row["Match frame"]), 1 - query_view).image)
                assert len(lines(page, "#pair .lines")) >= 12
