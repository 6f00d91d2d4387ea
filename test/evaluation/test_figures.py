import struct
import zlib

import cv2
import numpy as np
import pytest
import scipy.io
import scipy.sparse

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import between, exp
from loop_closure_ros.records.loops import Kind
from loop_closure_ros.simulation.routes import laps, line, standing
from loop_closure_ros.tools.evaluation.detection import LoopTruth, detection_figures, precision_recall_curve
from loop_closure_ros.tools.evaluation.loop_matrix import read_loop_matrix
from loop_closure_ros.tools.evaluation.loops_file import LoopRow
from loop_closure_ros.tools.evaluation.trajectory_error import poses_at, position_rmse
from loop_closure_ros.tools.evaluation.true_poses import default_radius, truth_from_poses

MATRIX = np.eye(50, k=-45, dtype=np.uint8) + np.eye(50, k=-1, dtype=np.uint8)


def test_figures_of_a_worked_example():
    truth = LoopTruth(frozenset({100, 101, 102, 103}), lambda loop: loop.match != 7)
    loops = [LoopRow(100, 1, 9), LoopRow(100, 2, 8), LoopRow(101, 7, 5), LoopRow(102, 3, 5), LoopRow(103, 90, 1)]
    assert precision_recall_curve(loops, truth) == [(9, 100, 25), (8, 100, 25), (5, 75, 50), (1, 80, 50)]
    assert detection_figures(loops, truth) == {
        "revisits": 4,
        "loops": 5,
        "false": 1,
        "precision": 80,
        "recall": 50,
        "recall_at_full_precision": 25,
        "average_precision": 43.75,
    }
    assert detection_figures([], truth)["recall"] == 0
    assert detection_figures([], truth.among([])) == {"revisits": 0, "loops": 0, "false": 0}


@pytest.mark.parametrize("matrix", [MATRIX, MATRIX.T, MATRIX | MATRIX.T], ids=["lower", "upper", "symmetric"])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.png", lambda path, m: cv2.imwrite(str(path), m * 255)),
        ("ones.png", lambda path, m: cv2.imwrite(str(path), m)),
        ("deep.png", lambda path, m: cv2.imwrite(str(path), m.astype(np.uint16) * 65535)),
        ("colour.BMP", lambda path, m: cv2.imwrite(str(path), np.dstack([m * 255] * 3))),
        ("a.txt", lambda path, m: np.savetxt(path, m)),
        ("a.csv", lambda path, m: np.savetxt(path, m, "%d", ",", "\r\n", encoding="utf-8-sig")),
        ("b.csv", lambda path, m: np.savetxt(path, m * 255, "%d", ";", header="true loops")),
        ("a.mat", lambda path, m: scipy.io.savemat(path, {"truth": m > 0, "name": "x", "count": 50})),
        ("sparse.mat", lambda path, m: scipy.io.savemat(path, {"gt": scipy.sparse.csc_matrix(m, dtype=float)})),
    ],
)
def test_every_form_of_a_matrix_gives_the_same_truth(tmp_path, name, write, matrix):
    write(tmp_path / name, matrix)
    truth = read_loop_matrix(tmp_path / name, frames=50)
    assert truth.revisits == set(range(45, 50))
    assert [truth.is_right(LoopRow(46, match, 1)) for match in range(3)] == [False, True, False]


def test_grey_pairs_are_neither_required_nor_false(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), MATRIX * 127)
    truth = read_loop_matrix(tmp_path / "a.png")
    assert not truth.revisits
    assert truth.is_right(LoopRow(46, 1, 1))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "0 1\n1 0\n0 0\n", "3 rows and 2 columns"),
        ("a.txt", "0 1\n1\n", "line 2"),
        ("a.txt", "0 1\n1 x\n", "line 2"),
        ("a.txt", "0 nan\n1 0\n", "nan"),
        ("a.txt", "0 3\n1 0\n", "largest value"),
        ("a.txt", "0 0 0\n0 0 0\n1 0 0\n", "for 3 frames, but the run had 2"),
        ("a.png", "text", "not a readable image"),
        ("a.mat", "text", "not a readable MATLAB file"),
    ],
)
def test_a_bad_matrix_is_refused_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        read_loop_matrix(tmp_path / name, frames=2)


def huge_png(path):
    png = bytearray(cv2.imencode(".png", np.zeros((8, 8), np.uint8))[1])
    png[16:24] = struct.pack(">II", 30_000, 30_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    path.write_bytes(png)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.png", huge_png),
        ("a.txt", lambda path: path.write_text("0 " * 30_000)),
        ("a.mat", lambda path: scipy.io.savemat(path, {"gt": scipy.sparse.csc_matrix((30_000, 30_000))})),
    ],
)
def test_a_huge_matrix_is_refused_before_it_is_unpacked(tmp_path, name, write):
    write(tmp_path / name)
    with pytest.raises(InputError, match="limit"):
        read_loop_matrix(tmp_path / name)


def test_revisits_are_the_second_lap_but_not_a_pause_or_the_way_back():
    def revisits(route):
        poses = dict(enumerate(route))
        return truth_from_poses(poses, default_radius(poses)).revisits

    assert set(range(140, 280)) <= revisits(laps()) <= set(range(136, 280))
    assert not revisits([standing(0, 0)] * 100)
    assert not revisits(line((0, 0, 0), (10, 0, 0), 50) + line((10, 0, np.pi), (0, 0, np.pi), 50))


def test_a_loop_between_distant_frames_is_right_only_if_its_pose_is():
    poses = {0: standing(0, 0), 50: standing(20, 0, 0.1)}
    true, is_right = between(poses[0], poses[50]), truth_from_poses(poses, 1.0).is_right
    assert is_right(LoopRow(50, 0, 1, kind=Kind.METRIC, T_match_query=true))
    assert is_right(LoopRow(50, 0, 1, kind=Kind.DIRECTION, T_match_query=standing(1, 0, 0.1)))
    assert not is_right(LoopRow(50, 0, 1, kind=Kind.METRIC, T_match_query=standing(1, 0, 0.1)))
    assert not is_right(LoopRow(50, 0, 1))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("extent", [(5, 3, 1), (5, 3, 0), (5, 0, 0), (0, 0, 0)])
def test_a_rigid_motion_is_no_trajectory_error(extent):
    random = np.random.default_rng(0)
    true, motion = random.normal(size=(40, 3)) * extent, exp(random.normal(size=6))
    assert position_rmse(true @ motion[:3, :3].T + motion[:3, 3], true) == pytest.approx(0, abs=1e-6)


def test_the_truth_is_interpolated_but_not_across_gaps_or_past_its_ends():
    tenth = 100_000_000
    truth = [tenth, 2 * tenth, 20 * tenth], [standing(x, 0) for x in (1, 2, 20)]
    found = poses_at(truth, [0, tenth - 500, 15 * tenth // 10, 10 * tenth, 20 * tenth, 21 * tenth])
    assert [None if pose is None else pose[0, 3] for pose in found] == [None, 1, 1.5, None, 20, None]
