import csv
import shutil

import cv2
import numpy as np
import pytest
from support.backends import configured, indexed, sample_of, similarities

from loop_closure_ros.cli.main import main
from loop_closure_ros.geometry.poses import angle, between, distance
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.records.loops import Kind
from loop_closure_ros.simulation import routes
from loop_closure_ros.simulation.recording import CAMERA, Scenario, simulate

pytest.importorskip("torch", reason="needs the extra `learned`")

DAY = [*range(0, 30, 3), *range(110, 134)]
UNMAPPED_NIGHT = list(range(370, 378))
NIGHT = list(range(320, 334))


def run(data, frames, folder, *parameters):
    """The exit status, and the loops as pairs of a frame in `frames` and a frame of the matched session's input."""
    folder.mkdir()
    for frame in frames:
        shutil.copyfile(data / "gardens_night" / f"{frame:04}.jpg", folder / f"{frame:04}.jpg")
    options = [word for parameter in ("keyframes.keep_all:=true", *parameters) for word in ("-p", parameter)]
    if status := main(["run", str(folder), "-o", str(folder / "out"), "-c", "learned", *options]):
        return status, []
    with (folder / "out" / "loops.csv").open(newline="") as file:
        return status, [(frames[int(row["query_frame"])], int(row["match_frame"])) for row in csv.DictReader(file)]


def test_a_map_made_by_day_serves_at_night(data, tmp_path):
    map_path = f"map.path:={tmp_path / 'garden.map'}"
    assert run(data, DAY, tmp_path / "day", map_path) == (0, [])
    status, loops = run(data, NIGHT + UNMAPPED_NIGHT, tmp_path / "night", map_path, "map.read_only:=true")
    truth = cv2.imread(str(data / "gardens_night" / "truth" / "loops.png"), cv2.IMREAD_GRAYSCALE)
    assert status == 0
    assert all(truth[query, DAY[match]] for query, match in loops)
    assert len({query for query, _ in loops}) >= len(NIGHT) - 2


def test_a_corridor_that_only_looks_alike_is_no_loop(data):
    """Frames 31 to 39 give about 30 inliers each with the first corridor, in the right order. The loop begins at 40."""
    frames = [*range(10), *range(31, 44)]
    with Pipeline(load_config(["learned"], ["keyframes.keep_all:=true", "search.skip_recent:=10"])) as pipeline:
        for frame in frames:
            pipeline.add_image(cv2.imread(str(data / "office_loop" / f"{frame:04}.jpg")), 1.0 + frame)
        pipeline.finish()
    truth = cv2.imread(str(data / "office_loop" / "truth" / "loops.png"), cv2.IMREAD_GRAYSCALE)
    pairs = [(frames[loop.query.frame], frames[loop.match.frame]) for loop in pipeline.loops]
    assert pairs and all(truth[pair] for pair in pairs), pairs


@pytest.mark.parametrize("name", ["dinov2", "cnn"])
def test_night_finds_the_day_although_the_map_began_in_other_scenery(data, garden, name):
    office = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted((data / "office_loop").glob("*.jpg"))[:8]]
    places = range(10, 200, 24)
    backend = indexed(configured(name), list(map(sample_of, [*office, *map(garden, places)])))
    best = [similarities(backend, sample_of(garden(200 + place)), 16).argmax() for place in places]
    assert np.count_nonzero(best == np.arange(8, 16)) >= 7
    assert not similarities(backend, sample_of(np.zeros_like(office[0])), 16).any()


def test_one_camera_gives_metric_loops_that_their_covariance_covers():
    route = routes.laps(count=1.25, frames_per_lap=48, offset=0.25)
    simulation = simulate(Scenario(route=route, camera=CAMERA.resized(480, 360)), seed=0)
    with Pipeline(load_config([], ["features.type:=edgepoint2", "keyframes.keep_all:=true"])) as pipeline:
        loops = [loop for loop in pipeline.run(simulation.events()) if loop.kind is Kind.METRIC]
    assert len(loops) >= 8
    for loop in loops:
        true = between(simulation.truth[loop.match.frame], simulation.truth[loop.query.frame])
        error = between(true, loop.T_match_query)
        assert distance(error) < min(0.3, 4 * np.sqrt(loop.covariance[:3, :3].trace()))
        assert angle(error) < min(np.radians(2), 4 * np.sqrt(loop.covariance[3:, 3:].trace()))
