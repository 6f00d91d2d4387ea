import csv
from contextlib import closing

import cv2
import pytest
from support.maps import feed, speckled
from support.streams import view

from loop_closure_ros.cli.main import main
from loop_closure_ros.intake.stage import keyframes_of
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.graph import GraphParameters
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.places.stage import PlaceStage
from loop_closure_ros.recordings.files.side_files import with_side_files
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.tools.benchmark.inputs import READERS, scenario, write_input
from loop_closure_ros.tools.benchmark.padding import pad
from loop_closure_ros.tools.benchmark.roaming import measure_roaming


def test_each_case_gets_a_row_of_figures(tmp_path, capsys):
    arguments = "--size 320x240 --frames 6 --pad 3 --sensors rgbd -p keyframes.keep_all:=true"
    assert main(["benchmark", "-o", str(tmp_path), *arguments.split()]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["benchmark.csv"]
    rows = list(csv.DictReader((tmp_path / "benchmark.csv").read_text().splitlines()))
    assert [(row["case"], row["keyframes"]) for row in rows] == [("voting", "6"), ("map of 3", "6"), ("rgbd", "6")]
    for row in rows:
        stages = sum(
            float(row[f"{stage}_ms"]) for stage in ("camera", "extraction", "tracking", "search", "verification")
        )
        assert float(row["cpu_ms"]) == pytest.approx(stages, abs=0.3)
        assert float(row["yardsticks"]) == pytest.approx(stages / float(row["yardstick_ms"]), rel=0.1)
        assert float(row["peak_mb"]) > 50
    assert "| map of 3 |" in capsys.readouterr().out


@pytest.mark.parametrize("reader", READERS)
def test_every_kind_of_simulated_input_has_calibration_and_odometry(tmp_path, reader):
    path = write_input(tmp_path / "input", scenario((320, 180), "mono", 3), reader)
    recording = open_recording(path, with_side_files(RecordingOptions(), tmp_path / "input"))
    keyframes = list(keyframes_of(recording.events(), Config()))
    assert [(keyframe.camera is None, keyframe.pose.T_odom_body is None) for keyframe in keyframes] == [
        (False, False)
    ] * 3


def test_padding_grows_a_map_with_distinct_keyframes(tmp_path):
    cv2.imwrite(str(photo := tmp_path / "photo.png"), view(0))
    config = load_config([], [f"map.path:={tmp_path / 'map.db'}"])
    pad(config, 3, [photo])
    with closing(PlaceStage(config)) as place:
        feed(place, speckled(0))
    pad(config, 8, [photo])
    with closing(MapFile(config.map.path, read_only=True)) as stored:
        assert len({stored.image(pose.id).tobytes() for pose in stored.poses()}) == 8
        assert {pose.id.robot for pose in stored.poses()} == {"padding"}


@pytest.mark.parametrize("arguments", ["--backends nothing", "--frames 0", "-p map.path:=mine.db", "absent"])
def test_bad_choices_are_refused_before_any_run(tmp_path, capsys, arguments):
    assert main(["benchmark", "-o", str(tmp_path), *arguments.split()]) == 2
    assert "yardsticks" not in capsys.readouterr().err


def test_the_roaming_robot_closes_many_loops_and_its_map_stays_near_the_optimum():
    figures = measure_roaming(GraphParameters(), 1000)
    assert 300 < figures["loops"] < 700
    assert figures["error_m"] < figures["converged_error_m"] + 0.1 < 0.5


def test_a_roaming_drive_of_no_length_is_refused(tmp_path, capsys):
    assert main(["benchmark", "-o", str(tmp_path), "--roam", "0"]) != 0
    assert "--roam must be from 3" in capsys.readouterr().err
