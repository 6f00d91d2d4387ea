import csv
import json
import shutil
import signal
import subprocess
import sys
from functools import partial
from importlib import metadata

import numpy as np
import pytest

from loop_closure_ros.cli.main import COMMANDS, main
from loop_closure_ros.geometry.poses import between, distance, from_row
from loop_closure_ros.recordings.files.trajectories import read_trajectory
from loop_closure_ros.simulation.recording import simulate
from loop_closure_ros.tools.benchmark.inputs import scenario, write_input
from loop_closure_ros.tools.results import folder as output_folder

SCENARIO = scenario((320, 240), "mono", 72)
MODULE = [sys.executable, "-m", "loop_closure_ros"]
RESULTS = ("loops.csv", "keyframes.csv", "trajectory.txt", "graph.g2o")
HEADER = "query_frame,match_frame,query_stamp,match_stamp,score,inliers,kind,tx,ty,tz,qx,qy,qz,qw,"


def run(recording, output, *parameters):
    return main(["run", str(recording), "-o", str(output), *(f"-p{parameter}" for parameter in parameters)])


def contents(folder, names=None):
    return {path.name: path.read_bytes() for path in folder.iterdir() if names is None or path.name in names}


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write_input(tmp_path_factory.mktemp("input") / "bag", SCENARIO, "sqlite3")


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return write_input(tmp_path_factory.mktemp("input") / "images", scenario((320, 240), "mono", 6), "folder")


@pytest.fixture(scope="module")
def output(bag, tmp_path_factory):
    folder = tmp_path_factory.mktemp("output") / "new" / "folder"
    assert run(bag, folder, "keyframes.keep_all:=true", "robot:==1+1") == 0
    return folder


def test_loops_are_written_with_their_frames_stamps_and_poses(output):
    assert (output / "loops.csv").read_text().startswith(HEADER)
    simulation, rows = simulate(SCENARIO), table(output / "loops.csv")
    metric = [row for row in rows if row["kind"] == "metric"]
    assert len(metric) >= 10
    for row in metric:
        query, match = int(row["query_frame"]), int(row["match_frame"])
        assert int(row["query_stamp"].replace(".", "")) == simulation.stamps[query]
        pose = from_row([float(row[name]) for name in HEADER.split(",")[7:14]])
        assert distance(between(pose, between(simulation.truth[match], simulation.truth[query]))) < 0.3
    assert {(row["match_session"], row["match_robot"]) for row in rows} == {("0", "'=1+1")}


def test_the_summary_charges_only_the_three_stages_to_a_keyframe(output):
    summary = json.loads((output / "summary.json").read_text())
    seconds = summary["cpu_seconds"]
    assert (summary["frames"], summary["keyframes"], summary["loops"]) == (72, 72, len(table(output / "loops.csv")))
    charged = sum(seconds[name] for name in ("camera", "extraction", "tracking", "search", "verification"))
    assert summary["cpu_ms_per_keyframe"] == pytest.approx(1000 * charged / 72, abs=0.01)
    assert {"start-up", "decoding", "store", "training", "optimisation", "report"} < set(seconds)
    assert summary["parameters"]["keyframes.keep_all"] is True
    assert set(summary["counts"]) == {"camera", "place", "verification", "graph"}
    assert set(contents(output)) == {*output_folder.FILES, ".loop-closure.json"}


@pytest.mark.parametrize("threads", [2, 3])
def test_overlapped_stages_give_identical_results(bag, output, tmp_path, threads):
    assert run(bag, tmp_path, "keyframes.keep_all:=true", "robot:==1+1", f"threads:={threads}") == 0
    assert contents(tmp_path, RESULTS) == contents(output, RESULTS)


def test_frames_between_keyframes_are_corrected_smoothly(tmp_path):
    dense = scenario((320, 240), "mono", 144)
    simulation = simulate(dense)
    assert run(write_input(tmp_path / "bag", dense, "mcap"), tmp_path, "keyframes.max_rate:=2") == 0
    stamps, poses = read_trajectory(tmp_path / "trajectory.txt")
    assert stamps == simulation.stamps
    assert len(table(tmp_path / "keyframes.csv")) == 72
    shifts = poses[:, :3, 3] - np.array(simulation.odometry)[:, :3, 3]
    steps = np.linalg.norm(np.diff(shifts, axis=0), axis=1)
    assert np.linalg.norm(shifts, axis=1).max() > 10 * steps.max()
    assert 0.7 < steps[::2].sum() / steps[1::2].sum() < 1.4  # Into and out of the frames that are no keyframes.


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent"], "absent does not exist"),
        (["empty"], "empty"),
        (["empty.mcap"], "empty.mcap"),
        (["broken"], "no image of broken could be used"),
        (["good", "-p", "keyframes.keepall:=true"], "did you mean keyframes.keep_all?"),
        (["good", "-p", "features.count:=5"], "features.count must be from"),
        (["good", "-p", "keyframes.keep_all:=maybe"], "must be true or false"),
        (["good", "-p", "sensor=mono"], "name:=value"),
        (["good", "-p", "backend:=votin"], "unknown backend 'votin'"),
        (["good", "-p", "sensor:=stereo"], "right camera"),
        (["good", "-c", "~no-such-user/a.yaml"], "unknown user's home"),
        (["good", "-c", "absent.yaml"], "neither a parameter file nor a preset"),
        (["good", "--odometry", "out/trajectory.txt"], "would overwrite it"),
        (["good", "-o", "empty.mcap"], "cannot write into the folder empty.mcap: it is not a folder"),
        (["good"], "out/trajectory.txt is not from an earlier run"),
        (["good", "-p", "robot:=caf\udce9"], "robot must be UTF-8 text"),
        (["good", "-p", "map.path:=~no-such-user/site.db"], "unknown user's home"),
    ],
)
def test_bad_input_gives_status_2_and_one_message_and_loses_nothing(
    short, tmp_path, monkeypatch, capsys, caplog, arguments, words
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good").symlink_to(short)
    for name in ("empty", "broken", "out"):
        (tmp_path / name).mkdir()
    (tmp_path / "empty.mcap").touch()
    (tmp_path / "broken" / "0.jpg").write_text("not an image")
    shutil.copy(short / "odometry.txt", tmp_path / "out" / "trajectory.txt")
    if "earlier run" not in words and "overwrite" not in words:
        (tmp_path / "out" / "trajectory.txt").rename(tmp_path / "out" / "mine.txt")
    before = contents(tmp_path / "out")
    assert main(["run", "-o", "out", *arguments]) == 2
    (message,) = capsys.readouterr().err.splitlines() + caplog.messages
    assert words in message
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError(28, "No space left on device"), 2), (KeyboardInterrupt(), 130)]
)
def test_a_failure_while_writing_keeps_the_earlier_outputs(short, output, tmp_path, monkeypatch, failure, status):
    def fail(*_, **__):
        raise failure

    monkeypatch.setattr(output_folder, "write_report", fail)
    earlier = shutil.copytree(output, tmp_path / "out")
    assert run(short, earlier) == status
    assert contents(earlier) == contents(output)


def test_without_the_graph_no_earlier_trajectory_is_left_behind(short, output, tmp_path):
    folder = shutil.copytree(output, tmp_path / "out")
    assert run(short, folder, "graph.enabled:=false") == 0
    assert set(contents(folder)) == {"loops.csv", "keyframes.csv", "report.html", "summary.json", ".loop-closure.json"}


def test_the_input_may_be_the_output_folder_and_have_any_name(short, tmp_path, capsys):
    folder = shutil.copytree(short, tmp_path / "caf\udce9")
    for _ in range(2):
        assert run(folder, folder) == 0
        assert "6 frames" in capsys.readouterr().out
    assert contents(folder, contents(short)) == contents(short)


def test_the_module_exits_with_one_line_and_no_traceback(tmp_path):
    (tmp_path / "empty.mp4").touch()
    result = subprocess.run([*MODULE, "run", "empty.mp4", "-o", "out"], cwd=tmp_path, capture_output=True, text=True)
    (message,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert message.startswith("loop-closure: error: empty.mp4 is damaged")
    assert not (tmp_path / "out").exists()


def test_ctrl_c_ends_a_threaded_run_quietly_and_keeps_the_earlier_outputs(short, output, tmp_path):
    (images := tmp_path / "images").mkdir()
    (images / "0.jpg").touch()  # Its warning shows that the run is under way.
    for number in range(1, 5000):
        (images / f"{number}.jpg").symlink_to(short / f"{number % 6}.jpg")
    earlier = shutil.copytree(output, tmp_path / "out")
    command = [*MODULE, "run", images, "-o", earlier, "-pthreads:=3", "-pkeyframes.keep_all:=true"]
    restore = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A shell's background jobs ignore it.
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore) as process:
        assert "0.jpg" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert contents(earlier) == contents(output)


def test_the_version_is_the_packages(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"loop-closure {metadata.version('loop_closure_ros')}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: loop-closure {command}" in capsys.readouterr().out
