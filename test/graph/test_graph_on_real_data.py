"""The loops of real sequences, whose odometry is simulated, with wrong ones added; and public pose graphs."""

import gtsam
import numpy as np
import pytest
from support.drives import feed, make_stage, wrong_loops
from support.maps import configured

from loop_closure_ros.graph.edges import Links
from loop_closure_ros.graph.network import FULL_EFFORT
from loop_closure_ros.graph.noise import BIAS_SIZE, Steps
from loop_closure_ros.graph.solver import Problem, Solution
from loop_closure_ros.graph.stacks import FREE_AXES
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.recordings.files.trajectories import read_trajectory
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.records.loops import Kind, LoopConstraint
from loop_closure_ros.tools.evaluation.trajectory_error import position_rmse

TRANSLATION_FIRST = np.ix_([3, 4, 5, 0, 1, 2], [3, 4, 5, 0, 1, 2])


def solved(keyframes, loops):
    retracted = feed(stage := make_stage(), keyframes, loops)
    return np.array(list(stage.poses().values()))[:, :3, 3], retracted


@pytest.mark.parametrize("sequence", ["kitti00", "tum_desk"])
def test_three_wrong_loops_in_ten_raise_the_error_by_a_tenth_at_most(data, sequence):
    with Pipeline(configured(keyframes__keep_all=True, graph__enabled=False, sensor="mono")) as run:
        run.run(open_recording(data / sequence, RecordingOptions(), "mono").events())
    truth = np.array(read_trajectory(data / sequence / "truth/poses.txt")[1])[:, :3, 3]
    clean = position_rmse(solved(run.keyframes, run.loops)[0], truth)
    for seed in range(3):
        wrong = wrong_loops(run.keyframes, run.loops, np.random.default_rng(seed))
        positions, retracted = solved(run.keyframes, run.loops + wrong)
        error, caught = position_rmse(positions, truth), len(retracted & {loop.id for loop in wrong})
        print(f"{sequence}: {clean:.4f} m becomes {error:.4f} m; {caught} of {len(wrong)} wrong loops retracted")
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

    def links(self, edges):
        return Links.between(*self.ends[edges].T, [self.measured[edge] for edge in edges])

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
        covariance[np.ix_(FREE_AXES[3], FREE_AXES[3])] = edge.noiseModel().covariance()
        return covariance


@pytest.mark.parametrize("name", ["intel", "parking-garage", "sphere2500"])
def test_the_solver_reaches_the_batch_result_of_gtsam(data, name):
    graph = PublicGraph(data / "pose_graphs" / f"{name}.g2o")
    count, odometry = len(graph.guess), graph.links([graph.steps[0], *graph.steps])
    problem = Problem(
        poses=graph.guess,
        steps=Steps(odometry.motions, odometry.covariances, np.zeros((count, 6, BIAS_SIZE)), np.ones(count)),
        chains=np.array([0]),
        fixed=np.array([0]),
        loops=graph.links(graph.loops),
        watched=np.array([], int),
        biases=np.zeros((1, BIAS_SIZE)),
        bias_priors=(np.zeros((1, BIAS_SIZE)), np.eye(BIAS_SIZE)[None]),
        axes=FREE_AXES[3 if graph.planar else 6],
    )
    poses = Solution(problem, FULL_EFFORT).poses
    error, apart = graph.error(poses), position_rmse(poses[:, :3, 3], graph.best[:, :3, 3])
    print(f"{name}: error {error:.3f} against GTSAM's {graph.least_error:.3f}, {apart:.4f} m apart")
    assert error == pytest.approx(graph.least_error, rel=0.002) and apart < 0.02


def test_the_parking_garage_sheds_200_wrong_loops(data):
    graph = PublicGraph(data / "pose_graphs/parking-garage.g2o")
    odometry = [np.eye(4)]
    for motion in graph.links(graph.steps).motions:
        odometry.append(odometry[-1] @ motion)
    keyframes = [KeyframePose(KeyframeId("", 0, n), n, n * 10**9, pose) for n, pose in enumerate(odometry)]
    covariance = np.diag(np.repeat([0.05, 0.01], 3) ** 2)  # The file's own claims a metre and 30 degrees.
    true = [
        LoopConstraint(keyframes[query], keyframes[match], Kind.METRIC, graph.measured[edge][0], covariance, 50, 1)
        for edge, (match, query) in zip(graph.loops, graph.ends[graph.loops], strict=True)
    ]
    wrong = wrong_loops(keyframes, true, np.random.default_rng(0), share=200 / (200 + len(true)))
    stage = make_stage()
    stage.restore(keyframes, true + wrong)
    retracted = {each.constraint_id for each in stage.finish()}
    apart = position_rmse(np.array(list(stage.poses().values()))[:, :3, 3], graph.best[:, :3, 3])
    print(f"{len(retracted)} loops retracted; {apart:.3f} m from the clean result")
    assert retracted == {loop.id for loop in wrong} and apart < 0.3
