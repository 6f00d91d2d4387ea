"""Drives with known poses, drifting odometry and matches, for the judge and the pose graph."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from loop_closure_ros.consistency.judge import Judge, graph_edge
from loop_closure_ros.consistency.network import Network
from loop_closure_ros.geometry.drift import step_sigmas
from loop_closure_ros.geometry.poses import between, exp, inverse, make_pose
from loop_closure_ros.geometry.similarity import from_pose
from loop_closure_ros.graph.stage import PoseGraphStage
from loop_closure_ros.maps.rows import loop_ends
from loop_closure_ros.parameters.camera import OdometryParameters
from loop_closure_ros.parameters.graph import GraphParameters
from loop_closure_ros.parameters.verification import VerificationParameters
from loop_closure_ros.records.edges import Edge, EdgeId, EdgeKind, GraphChange, StepKind
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.records.loops import Evidence, Kind, LoopConstraint, Match, Rejection, Verdict
from loop_closure_ros.tools.evaluation.trajectory_error import position_rmse

LOOP_SIGMAS = np.repeat([0.02, 0.004], 3)
DECISIVE = Evidence(score=60.0, chance=4.0, shortfall=0.0, overlap=0.9)
SCENE_RANGE = 4.0


def circuit(count, lap=100, radius=8.0, start=0):
    """True poses round a hilly ring. Each lap runs a little to the side of the one before."""
    angles = 2 * np.pi * (start + np.arange(count)) / lap
    radii = radius * (1 + 0.15 * np.cos(2 * angles)) + 0.4 * np.sin(angles / 3.3)
    turns = np.column_stack([angles + np.pi / 2, 0.1 * np.sin(angles), 0.05 * np.cos(2 * angles)])
    positions = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), 0.3 * np.sin(angles)])
    return [make_pose(*each) for each in zip(Rotation.from_euler("ZYX", turns).as_matrix(), positions, strict=True)]


def matched(query, match, T_match_query, covariance, evidence=DECISIVE):
    """A metric match between two keyframes, as verification gives it."""
    constraint = LoopConstraint(query, match, Kind.METRIC, T_match_query, covariance, 50, evidence.score)
    edge = Edge(match.id, query.id, EdgeKind.LOOP, *from_pose(T_match_query, covariance))
    return Match(constraint, edge, evidence, SCENE_RANGE)


def odometry_edges(keyframes):
    """With the first guess of the odometry's noise."""
    edges = []
    for older, newer in pairwise(keyframes):
        motion = between(older.T_odom_body, newer.T_odom_body)
        covariance = np.diag(step_sigmas(motion, OdometryParameters()) ** 2)
        edges.append(Edge(older.id, newer.id, EdgeKind.ODOMETRY, *from_pose(motion, covariance), StepKind.UNVERIFIED))
    return edges


@dataclass
class Drive:
    truth: list
    keyframes: list
    edges: list  # Of the steps.
    rng: np.random.Generator

    def loop(self, query, match, into=None, sigmas=LOOP_SIGMAS, evidence=DECISIVE):
        """A metric match with honest noise; `into` is the drive that holds the old keyframe."""
        into = into or self
        pose = between(into.truth[match], self.truth[query]) @ exp(self.rng.normal(0, sigmas))
        return matched(self.keyframes[query], into.keyframes[match], pose, np.diag(sigmas**2), evidence)

    def revisits(self, lap=100, every=1, **options):
        """A loop from every keyframe after the first lap to that lap."""
        return [self.loop(query, query % lap, **options) for query in range(lap, len(self.truth), every)]

    def direction(self, query, match):
        """A match without inverse depths, of which the graph uses the rotation."""
        loop = self.loop(query, match)
        constraint = replace(loop.constraint, kind=Kind.DIRECTION)
        return replace(loop, constraint=constraint, edge=loop.edge.rotation_only(), scene_range=math.nan)

    def wrong(self, query, match, believed, into=None, **options):
        """A loop that takes keyframe `match` for keyframe `believed`."""
        into = into or self
        true = self.loop(query, believed, into, **options)
        measured = true.constraint.T_match_query, true.constraint.covariance
        return matched(self.keyframes[query], into.keyframes[match], *measured, true.evidence)

    def break_step(self, number):
        """The images show that the step to this keyframe cannot be trusted."""
        self.edges[number - 1] = replace(self.edges[number - 1], step=StepKind.BROKEN)

    def changes(self, start=0, stop=None):
        """Each keyframe with the edges that lead to it."""
        leading = defaultdict(list)
        for edge in self.edges:
            leading[edge.target].append(edge)
        return [GraphChange((keyframe,), tuple(leading[keyframe.id])) for keyframe in self.keyframes[start:stop]]

    def whole(self, loops=()):
        """As a map holds it."""
        return GraphChange(tuple(self.keyframes), (*self.edges, *(loop.edge for loop in loops)))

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
    return Drive(truth, keyframes, odometry_edges(keyframes), rng)


def wrong_loops(keyframes, true, rng, share=0.3):
    """So many that they are `share` of all loops. Each has a true loop's pose and covariance, between other keyframes.

    Half come in runs of three that agree, as where two places look alike.
    """
    metric = [loop.constraint for loop in true if loop.constraint.kind is Kind.METRIC]
    taken = ids(true)
    count = round(len(true) * share / (1 - share))
    wrong = {}
    while len(wrong) < count:
        match, query = np.sort(rng.integers(len(keyframes) - 2, size=2))
        model = metric[rng.integers(len(metric))]
        for step in range(min(3 if len(wrong) < count / 2 else 1, count - len(wrong))):
            before = between(keyframes[match + step].T_odom_body, keyframes[match].T_odom_body)
            after = between(keyframes[query].T_odom_body, keyframes[query + step].T_odom_body)
            pose = before @ model.T_match_query @ after
            loop = matched(keyframes[query + step], keyframes[match + step], pose, model.covariance)
            if query - match > 30 and loop.constraint.id not in taken:
                wrong[loop.constraint.id] = loop
    return list(wrong.values())


def ids(loops):
    return {loop.constraint.id for loop in loops}


def make_stage(dof=0):
    return PoseGraphStage(GraphParameters(dof=dof), keep_history=True)


def feed(stage, changes, loops=(), converge=True):
    """Hand the graph each keyframe, and then its loops unjudged."""
    by_query = _by_query(loops)
    for change in changes:
        stage.apply(change)
        stage.apply(GraphChange(edges=tuple(loop.edge for loop in by_query[change.keyframes[-1].id])))
        stage.optimise()
    if converge:
        stage.converge()
    return stage


class JudgedGraph:
    """The judge in front of the pose graph, wired as in the place stage, for matches that come from no images."""

    def __init__(self, stored=None, **limits):
        self.graph = make_stage()
        self.network = Network()
        self.published = []  # Constraint ids.
        self.retracted = {}  # The reason, by constraint id.
        self.rejections = []  # Their reasons.
        self._limits = VerificationParameters(**limits)
        self._judges = defaultdict(lambda: Judge(self.network, self._limits))
        if stored is not None:
            self.graph.restore(stored, {})
            self.network.apply(stored)

    @property
    def standing(self):
        return set(self.published) - self.retracted.keys()

    def feed(self, changes, matches=(), predicted=None):
        """`predicted` is an old keyframe that is proposed for each new one, and does not match."""
        by_query = _by_query(matches)
        for change in changes:
            self._apply(change)
            query = change.keyframes[-1].id
            self._decide(query, by_query[query], predicted)
        self.graph.converge()
        return self

    def _decide(self, query, matches, predicted):
        judge = self._judges[query.session_id]
        ways = self.network.ways(query, [match.edge.source for match in matches])
        with_priors = []
        for match in matches:
            prior = ways.prior(match.edge.source)
            with_priors.append(replace(match, prior=prior and replace(prior, on_trial=judge.runs.on_trial)))
        failures = (Rejection(predicted, "few_inliers"),) if predicted else ()
        decision = judge.decide(Verdict(query, tuple(with_priors), failures), predicted)
        for retraction in decision.retractions:
            target, source = loop_ends(retraction.constraint_id)
            loop = EdgeId(source, target, EdgeKind.LOOP)
            self._apply(GraphChange(removed=(loop,)))
            judge.retract(loop)
            self.retracted[retraction.constraint_id] = retraction.reason
        self._apply(GraphChange(edges=tuple(filter(None, map(graph_edge, decision.loops)))))
        self.published += [loop.constraint.id for loop in decision.loops]
        self.rejections += [rejection.reason for rejection in decision.rejections]

    def _apply(self, change):
        self.network.apply(change)
        self.graph.apply(change)


def _by_query(loops):
    by_query = defaultdict(list)
    for loop in loops:
        by_query[loop.edge.target].append(loop)
    return by_query
