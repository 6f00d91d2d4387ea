"""The matches of real sequences, whose odometry is simulated, with wrong ones added; and public pose graphs."""

from dataclasses import replace

import gtsam
import numpy as np
import pytest
from support.drives import JudgedGraph, ids, matched, odometry_edges, wrong_loops
from support.maps import configured

from loop_closure_ros.geometry.similarity import from_pose, rigid
from loop_closure_ros.graph.solver import Solver
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.recordings.files.trajectories import read_trajectory
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.records.edges import Edge, EdgeKind, GraphChange
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.tools.evaluation.trajectory_error import position_rmse
from loop_closure_ros.tracking.odometry_noise import MIN_FACTOR

TRANSLATION_FIRST = np.ix_([3, 4, 5, 0, 1, 2], [3, 4, 5, 0, 1, 2])
PLANAR_AXES = np.ix_([0, 1, 5], [0, 1, 5])


def node(number):
    return KeyframeId("", 0, number)


def positions(judged):
    return np.array(list(judged.graph.poses().values()))[:, :3, 3]


@pytest.mark.parametrize("sequence", ["kitti00", "tum_desk"])
def test_three_wrong_loops_in_ten_raise_the_error_by_a_tenth_at_most(data, sequence):
    changes, true = [], []

    def record(prepared, _, verdict):
        changes.append(prepared.change)
        true.extend(verdict.matches)

    with Pipeline(configured(keyframes__keep_all=True, graph__enabled=False, sensor="mono"), record) as run:
        run.run(open_recording(data / sequence, RecordingOptions(), "mono").events())
    truth = np.array(read_trajectory(data / sequence / "truth/poses.txt")[1])[:, :3, 3]
    clean = position_rmse(positions(JudgedGraph().feed(changes, true)), truth)
    for seed in range(3):
        wrong = wrong_loops(run.keyframes, true, np.random.default_rng(seed))
        judged = JudgedGraph().feed(changes, true + wrong)
        error = position_rmse(positions(judged), truth)
        standing = len(judged.standing & ids(wrong))
        print(f"{sequence}: {clean:.4f} m becomes {error:.4f} m; {standing} of {len(wrong)} wrong loops stand")
        assert error <= 1.1 * clean


class PublicGraph:
    """A g2o file as stacks, with GTSAM's own batch result. Planar graphs are lifted into space."""

    def __init__(self, path):
        self.planar = "SE2" in path.read_text()[:20]
        self.factors, guess = gtsam.readG2o(str(path), not self.planar)
        edges = [self.factors.at(index) for index in range(self.factors.size())]
        self.ends = np.array([edge.keys() for edge in edges])
        self.measured = [(self._matrix(edge.measured()), self._covariance(edge)) for edge in edges]
        self.guess = self._stack(guess)
        anchored = gtsam.NonlinearFactorGraph(self.factors)
        anchored.add(
            gtsam.NonlinearEqualityPose2(0, guess.atPose2(0))
            if self.planar
            else gtsam.NonlinearEqualityPose3(0, guess.atPose3(0))
        )
        best = gtsam.LevenbergMarquardtOptimizer(anchored, guess).optimize()
        self.best, self.least_error = self._stack(best), self.factors.error(best)
        is_step = self.ends[:, 1] == self.ends[:, 0] + 1
        self.steps = np.flatnonzero(is_step)[np.argsort(self.ends[is_step, 0])]
        self.loops = np.flatnonzero(~is_step)

    def edges(self):
        """Of the kind that has no robust kernel, as GTSAM's result has none."""
        return [
            Edge(*map(node, ends), EdgeKind.ODOMETRY, *from_pose(*measured))
            for ends, measured in zip(self.ends.tolist(), self.measured, strict=True)
        ]

    def error(self, poses):
        values = gtsam.Values()
        for key, pose in enumerate(poses):
            yaw = np.arctan2(pose[1, 0], pose[0, 0])
            values.insert(key, gtsam.Pose2(*pose[:2, 3], yaw) if self.planar else gtsam.Pose3(pose))
        return self.factors.error(values)

    def _matrix(self, pose):
        return (gtsam.Pose3(pose) if self.planar else pose).matrix()

    def _stack(self, values):
        at = values.atPose2 if self.planar else values.atPose3
        return np.array([self._matrix(at(key)) for key in range(values.size())])

    def _covariance(self, edge):
        if not self.planar:
            return edge.noiseModel().covariance()[TRANSLATION_FIRST]
        covariance = np.eye(6)
        covariance[PLANAR_AXES] = edge.noiseModel().covariance()
        return covariance


@pytest.mark.parametrize("name", ["intel", "parking-garage", "sphere2500"])
def test_the_solver_reaches_the_batch_result_of_gtsam(data, name):
    graph = PublicGraph(data / "pose_graphs" / f"{name}.g2o")
    initial = {node(number): pose for number, pose in enumerate(graph.guess)}
    solver = Solver(initial, graph.edges(), [node(0)])
    solver.solve()
    poses = np.array([rigid(solver.estimate(keyframe)) for keyframe in initial])
    error = graph.error(poses)
    apart = position_rmse(poses[:, :3, 3], graph.best[:, :3, 3])
    print(f"{name}: error {error:.3f} against GTSAM's {graph.least_error:.3f}, {apart:.4f} m apart")
    assert error == pytest.approx(graph.least_error, rel=0.002)
    assert apart < 0.02


def test_the_parking_garage_sheds_200_wrong_loops(data):
    graph = PublicGraph(data / "pose_graphs/parking-garage.g2o")
    odometry = [np.eye(4)]
    for step in graph.steps:
        odometry.append(odometry[-1] @ graph.measured[step][0])
    keyframes = [KeyframePose(node(n), n, n * 10**9, pose) for n, pose in enumerate(odometry)]
    # Tracking would learn that this odometry is far better than the first guess.
    learned = [replace(edge, covariance=MIN_FACTOR * edge.covariance) for edge in odometry_edges(keyframes)]
    steps = [(), *((edge,) for edge in learned)]
    changes = [GraphChange((keyframe,), edges) for keyframe, edges in zip(keyframes, steps, strict=True)]
    covariance = np.diag(np.repeat([0.05, 0.01], 3) ** 2)  # The file's own claims a metre and 30 degrees.
    true = [
        matched(keyframes[query], keyframes[match], graph.measured[edge][0], covariance)
        for edge, (match, query) in zip(graph.loops, graph.ends[graph.loops], strict=True)
    ]
    wrong = wrong_loops(keyframes, true, np.random.default_rng(0), share=200 / (200 + len(true)))
    judged = JudgedGraph().feed(changes, true + wrong)
    apart = position_rmse(positions(judged), graph.best[:, :3, 3])
    print(f"{len(judged.standing)} loops stand, {len(judged.retracted)} retracted; {apart:.3f} m from the clean result")
    assert not judged.standing & ids(wrong)
    assert apart < 0.5  # The judge takes one loop a keyframe, a fifth of those in the file.
