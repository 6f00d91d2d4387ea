import csv
import json
import shutil

import cv2
import numpy as np
import pytest
from support.scenes import LAP, REVISITS, small

from loop_closure_ros.cli.main import main
from loop_closure_ros.recordings.bags.writer import write_bag
from loop_closure_ros.recordings.files.trajectories import write_trajectory


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the output of a run on a simulated bag, and its truth."""
    folder, simulation = tmp_path_factory.mktemp("evaluated"), small()
    write_bag(folder / "bag", simulation.events())
    write_trajectory(folder / "tum.txt", simulation.stamps, simulation.truth)
    np.savetxt(folder / "kitti.txt", np.reshape(simulation.truth, (-1, 16))[:, :12])
    assert main(["run", str(folder / "bag"), "-o", str(folder / "out")]) == 0
    return folder


@pytest.fixture
def evaluate(capsys):
    def figures(*arguments):
        capsys.readouterr()
        assert main(["evaluate", *map(str, arguments)]) == 0
        return json.loads(capsys.readouterr().out)

    return figures


def test_true_poses_give_every_figure_and_the_curve(folder, evaluate, tmp_path):
    figures = evaluate(folder / "out", "--poses", folder / "tum.txt", "--curve", tmp_path / "curve.csv")
    assert REVISITS <= figures["revisits"] <= REVISITS + 4
    assert figures["precision"] == 100
    assert figures["recall"] > 60
    assert 0 < figures["median_m"] <= figures["worst_m"] < 0.5
    assert 0 < figures["ate_m"] < 0.1
    with (tmp_path / "curve.csv").open() as file:
        assert float(list(csv.DictReader(file))[-1]["recall"]) == pytest.approx(figures["recall"], abs=1e-3)
    assert evaluate(folder / "out", "--poses", folder / "kitti.txt") == pytest.approx(figures, abs=2e-4)


def test_evo_reads_the_trajectory_and_agrees_on_its_error(folder, evaluate, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # evo writes its settings there when it is imported.
    from evo.core import metrics, sync
    from evo.tools.file_interface import read_tum_trajectory_file

    truth, ours = sync.associate_trajectories(
        *(read_tum_trajectory_file(folder / name) for name in ("tum.txt", "out/trajectory.txt"))
    )
    assert ours.check()[0]
    assert ours.num_poses == LAP + REVISITS
    ours.align(truth)
    error = metrics.APE(metrics.PoseRelation.translation_part)
    error.process_data((truth, ours))
    theirs = error.get_statistic(metrics.StatisticsType.rmse)
    assert evaluate(folder / "out", "--poses", folder / "tum.txt")["ate_m"] == pytest.approx(theirs, abs=1e-4)


def test_a_matrix_overrules_the_poses(folder, evaluate, tmp_path):
    matrix = tmp_path / "caf\udce9.png"  # A name that is not UTF-8.
    matrix.write_bytes(cv2.imencode(".png", np.zeros((LAP + REVISITS,) * 2, np.uint8))[1])
    figures = evaluate(folder / "out", "--poses", folder / "tum.txt", "--matrix", matrix)
    assert figures["false"] == figures["loops"] > 0
    assert "ate_m" in figures


def test_the_figures_agree_with_the_scorer_of_the_real_data(data, score, evaluate, tmp_path):
    sequence = data / "office_loop"
    assert main(["run", str(sequence), "-o", str(tmp_path), "-p", "keyframes.keep_all:=true"]) == 0
    ours, theirs = evaluate(tmp_path, "--matrix", sequence / "truth/loops.png"), score("office_loop", tmp_path)
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tum.txt", "1 0 0 0 0 0 0 1\n", "no pose at any keyframe"),
        ("tum.txt", "1 0 0 0 0 1 0 0 0 0 1 0\n", "no stamps and 1 poses"),
        ("out/loops.csv", "query,match\n1,2\n", "no column"),
        ("out/keyframes.csv", "frame,stamp\n1,soon\n", "line 2"),
        ("out/summary.json", "[]", "not the summary of a run"),
    ],
)
def test_bad_input_is_refused_with_the_cause(folder, tmp_path, capsys, name, content, cause):
    shutil.copytree(folder, tmp_path, ignore=shutil.ignore_patterns("bag"), dirs_exist_ok=True)
    (tmp_path / name).write_text(content)
    assert main(["evaluate", str(tmp_path / "out"), "--poses", str(tmp_path / "tum.txt")]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("name", ["tum.txt", "out/loops.csv"])
def test_the_curve_overwrites_no_input(folder, capsys, name):
    assert main(["evaluate", str(folder / "out"), f"--poses={folder / 'tum.txt'}", f"--curve={folder / name}"]) == 2
    assert "is an input" in capsys.readouterr().err


def test_some_truth_is_needed(folder, capsys):
    assert main(["evaluate", str(folder / "out")]) == 2
    assert "nothing to score against" in capsys.readouterr().err
