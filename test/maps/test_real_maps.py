"""tum_desk, cut up and shuffled. Its odometry is simulated."""

import csv
import shutil
from contextlib import closing
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
from support.maps import configured, digest

from loop_closure_ros.cli.main import main
from loop_closure_ros.geometry.poses import between, distance, from_row
from loop_closure_ros.intake.stage import keyframes_of
from loop_closure_ros.places.stage import PlaceStage
from loop_closure_ros.recordings.files.trajectories import read_trajectory, write_trajectory
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.records.keyframes import KeyframeId

FRAMES, CUT, REVISIT = 191, 95, 255


def excerpt(data, folder, frames):
    """Some of the frames as a recording of their own, with odometry that starts at the origin."""
    desk = data / "tum_desk"
    folder.mkdir()
    for name in ("rgb", "depth", "depth.txt", "camera.yaml"):
        (folder / name).symlink_to(desk / name)
    lines = (desk / "rgb.txt").read_text().splitlines(keepends=True)[1:]
    (folder / "rgb.txt").write_text("".join(lines[frames]))
    stamps, poses = (column[frames] for column in read_trajectory(desk / "odometry.txt"))
    write_trajectory(folder / "odometry.txt", stamps, [between(poses[0], pose) for pose in poses])
    return folder


def run(recording, output, map_path, *parameters):
    parameters = "keyframes.keep_all:=true", f"map.path:={map_path}", *parameters
    assert main(["run", str(recording), "-o", str(output), *(f"-p{one}" for one in parameters)]) == 0
    with (output / "loops.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def truth(data):
    return read_trajectory(data / "tum_desk/truth/poses.txt")[1]


@pytest.fixture(scope="module")
def even_map(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("even")
    run(excerpt(data, folder / "frames", slice(0, None, 2)), folder / "out", folder / "map.db")
    return folder / "map.db"


def test_two_commands_make_one_map(data, score, tmp_path):
    path = tmp_path / "map.db"
    run(excerpt(data, tmp_path / "first", slice(CUT)), tmp_path / "out", path)
    loops = run(excerpt(data, tmp_path / "second", slice(CUT, None)), tmp_path / "out", path)
    assert main(["map", "export", str(path), "-o", str(tmp_path / "export")]) == 0

    matrix = cv2.imread(str(data / "tum_desk/truth/loops.png"), cv2.IMREAD_GRAYSCALE)
    pairs = [
        (CUT + int(loop["query_frame"]), CUT * int(loop["match_session"]) + int(loop["match_frame"])) for loop in loops
    ]
    crossing = {query for query in range(CUT, FRAMES) if REVISIT in matrix[query, :CUT]}
    found = crossing & {query for query, match in pairs if match < CUT}
    assert all(matrix[pair] for pair in pairs)
    (tmp_path / "export/loops.csv").write_text("")  # Its frames count from the cut, which the scorer cannot know.
    error = score("tum_desk", tmp_path / "export")["ate_m"]
    print(f"{len(found)} of {len(crossing)} revisits across the cut; the exported map is within {error} m")
    assert len(found) >= 0.9 * len(crossing)
    assert error <= 0.02


def single_frames(folder, frames, sensor="mono"):
    """Each frame as the only keyframe of a robot without odometry."""
    config = configured(keyframes__keep_all=True, odometry__source="none")
    for keyframe in islice(keyframes_of(open_recording(folder, RecordingOptions(), sensor).events(), config), *frames):
        yield replace(keyframe, pose=replace(keyframe.pose, id=KeyframeId(f"visitor {keyframe.pose.frame}", 0, 0)))


def test_odd_frames_relocalise_among_the_even(data, even_map, truth):
    keyframes, errors = list(single_frames(data / "tum_desk", (1, None, 2))), []
    np.random.default_rng(0).shuffle(keyframes)
    with closing(PlaceStage(configured(even_map, map__read_only=True))) as stage:
        for keyframe in keyframes:
            if found := stage.relocalise(stage.prepare(keyframe)):
                errors.append(distance(between(truth[0] @ found.T_map_body, truth[keyframe.pose.frame])))
    close = sum(error <= 0.1 for error in errors)
    print(f"{len(errors)} of {len(keyframes)} found, {close} within 0.1 m, median {np.median(errors):.3f} m")
    assert close >= 0.95 * len(keyframes)
    assert max(errors) < 0.5


@pytest.mark.parametrize("sequence", ["kitti00", "euroc_v101", "office_loop", "gardens_day", "gardens_night"])
def test_no_frame_of_another_sequence_relocalises(data, even_map, sequence):
    with closing(PlaceStage(configured(even_map, map__read_only=True))) as stage:
        answers = [stage.relocalise(stage.prepare(k)) for k in single_frames(data / sequence, (0, 84, 4))]
    assert answers == [None] * 21


def test_a_read_only_run_lists_each_match_and_changes_nothing(data, even_map, truth, tmp_path):
    before, images = digest(even_map), sorted((data / "tum_desk/rgb").iterdir())
    order = np.random.default_rng(0).permutation(range(1, FRAMES, 2))
    (folder := tmp_path / "shuffled").mkdir()
    shutil.copy(data / "tum_desk/camera.yaml", folder)
    for position, frame in enumerate(order):
        (folder / f"{position}.jpg").symlink_to(images[frame])
    loops = run(folder, tmp_path / "out", even_map, "map.read_only:=true")

    close = set()
    for loop in loops:
        query, match = order[int(loop["query_frame"])], 2 * int(loop["match_frame"])
        T_match_query = from_row([float(loop[name]) for name in ("tx", "ty", "tz", "qx", "qy", "qz", "qw")])
        if loop["kind"] == "metric" and distance(between(truth[match] @ T_match_query, truth[query])) <= 0.1:
            close.add(query)
    print(f"{len(loops)} rows, {len(close)} of {len(order)} frames within 0.1 m")
    assert len(close) >= 0.95 * len(order)
    assert digest(even_map) == before
