"""Drives with known poses, drifting odometry and loop constraints, for the pose graph."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from loop_closure_ros.geometry.poses import UNMEASURED, between, exp, inverse, make_pose
from loop_closure_ros.graph.stage import PoseGraphStage
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.records.loops import Kind, LoopConstraint
from loop_closure_ros.tools.evaluation.trajectory_error import position_rmse

LOOP_SIGMAS = np.repeat([0.02, 0.004], 3)


def circuit(count, lap=100, radius=8.0, start=0):
    """True poses round a hilly ring. Each lap runs a little to the side of the one before."""
    angles = 2 * np.pi * (start + np.arange(count)) / lap
    radii = radius * (1 + 0.15 * np.cos(2 * angles)) + 0.4 * np.sin(angles / 3.3)
    turns = np.column_stack([angles + np.pi / 2, 0.1 * np.sin(angles), 0.05 * np.cos(2 * angles)])
    positions = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), 0.3 * np.sin(angles)])
    return [make_pose(*each) for each in zip(Rotation.from_euler("ZYX", turns).as_matrix(), positions, strict=True)]


@dataclass
class Drive:
    truth: list
    keyframes: list
    rng: np.random.Generator

    def loop(self, query, match, into=None, sigmas=LOOP_SIGMAS):
        """A metric loop with honest noise; `into` is the drive that holds the match."""
        into = into or self
        pose = between(into.truth[match], self.truth[query]) @ exp(self.rng.normal(0, sigmas))
        return LoopConstraint(
            self.keyframes[query], into.keyframes[match], Kind.METRIC, pose, np.diag(sigmas**2), 50, 1
        )

    def revisits(self, lap=100, every=1, **options):
        """A loop from every keyframe after the first lap to that lap."""
        return [self.loop(query, query % lap, **options) for query in range(lap, len(self.truth), every)]

    def bearing(self, query, match, sigma=0.002):
        """A `direction` loop, measured between the two cameras."""
        ends, relative = (self.keyframes[query], self.keyframes[match]), between(self.truth[match], self.truth[query])
        sight = (relative @ ends[0].T_body_camera)[:3, 3] - ends[1].T_body_camera[:3, 3]
        pose = make_pose(relative[:3, :3], sight / np.linalg.norm(sight)) @ exp(self.rng.normal(0, sigma, 6))
        pose[:3, 3] /= np.linalg.norm(pose[:3, 3])
        along = np.append(pose[:3, :3].T @ pose[:3, 3], np.zeros(3))
        return LoopConstraint(
            *ends, Kind.DIRECTION, pose, sigma**2 * np.eye(6) + UNMEASURED * np.outer(along, along), 50, 1
        )

    def wrong(self, query, match, believed):
        """A loop that takes keyframe `match` for keyframe `believed`."""
        return replace(self.loop(query, believed), match=self.keyframes[match])

    def error(self, stage=None):
        """RMS position error of the stage's poses, or of the odometry, after a rigid alignment."""
        poses = [stage.pose(each.id) if stage else each.T_odom_body for each in self.keyframes]
        true, found = (np.array(each)[:, :3, 3] for each in (self.truth, poses))
        return position_rmse(found, true)


def drive(truth, seed=0, noise=0.01, turn=0.002, route=("robot", 0), slips=None, T_body_camera=None, dof=6):
    """Odometry starts at the origin, has `noise` per metre and veers by `turn` radians a metre.

    `slips` maps a keyframe to an extra error. Below 6 `dof`, it knows its tilt; at 3, also its height.
    """
    rng = np.random.default_rng(seed)
    yaw = Rotation.from_matrix(truth[0][:3, :3]).as_euler("ZYX")[0]
    T_odom_world = inverse(exp(np.array([*truth[0][:2, 3], 0, 0, 0, yaw])))
    keyframes = []
    for number, pose in enumerate(truth):
        moved = np.linalg.norm(pose[:3, 3] - truth[max(number - 1, 0)][:3, 3])
        error = moved * (rng.normal(0, noise * np.repeat([1, 0.2], 3)) + np.array([0, 0, 0, 0, 0, turn]))
        error += (slips or {}).get(number, 0)
        error *= [1, 1, dof > 3, dof > 4, dof > 4, 1]
        here = make_pose(np.eye(3), pose[:3, 3])
        T_odom_world = T_odom_world @ here @ exp(error) @ inverse(here)
        keyframe = KeyframePose(KeyframeId(*route, number), number, number * 500_000_000, T_odom_world @ pose)
        keyframes.append(keyframe if T_body_camera is None else replace(keyframe, T_body_camera=T_body_camera))
    return Drive(truth, keyframes, rng)


def wrong_loops(keyframes, true, rng, share=0.3):
    """So many that they are `share` of all loops. Each has a true loop's pose and covariance, between other keyframes.

    Half come in runs of three that agree, as where two places look alike.
    """
    metric, wrong = [loop for loop in true if loop.kind is Kind.METRIC], {}
    taken, count = {loop.id for loop in true}, round(len(true) * share / (1 - share))
    while len(wrong) < count:
        match, query = np.sort(rng.integers(len(keyframes) - 2, size=2))
        first = replace(metric[rng.integers(len(metric))], query=keyframes[query], match=keyframes[match])
        for step in range(min(3 if len(wrong) < count / 2 else 1, count - len(wrong))):
            ends = keyframes[query + step], keyframes[match + step]
            before = between(ends[1].T_odom_body, first.match.T_odom_body)
            pose = before @ first.T_match_query @ between(first.query.T_odom_body, ends[0].T_odom_body)
            loop = replace(first, query=ends[0], match=ends[1], T_match_query=pose)
            if query - match > 30 and loop.id not in taken:
                wrong[loop.id] = loop
    return list(wrong.values())


def make_stage(**parameters):
    return PoseGraphStage(changed(Config(), {name.replace("__", "."): value for name, value in parameters.items()}))


def feed(stage, keyframes, loops, finish=True):
    """Hand in each keyframe with its loops, as the pipeline does. Gives the ids of the retracted loops."""
    by_query = {}
    for loop in loops:
        by_query.setdefault(loop.query.id, []).append(loop)
    retractions = []
    for keyframe in keyframes:
        stage.add_keyframe(keyframe)
        for loop in by_query.get(keyframe.id, ()):
            stage.add_loop(loop)
        retractions += stage.optimise()
    return {retraction.constraint_id for retraction in retractions + (stage.finish() if finish else [])}
