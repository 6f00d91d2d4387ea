"""A large map with many loops: a robot roams a grid of aisles. There are no images, only poses and edges."""

import math
import time
from collections.abc import Iterator
from itertools import islice

import numpy as np

from loop_closure_ros.consistency.network import Network
from loop_closure_ros.geometry.drift import step_sigmas
from loop_closure_ros.geometry.poses import Array, Pose, between, exp
from loop_closure_ros.geometry.similarity import from_pose
from loop_closure_ros.graph.stage import PoseGraphStage
from loop_closure_ros.parameters.camera import OdometryParameters
from loop_closure_ros.parameters.graph import GraphParameters
from loop_closure_ros.places.proposal import NEAREST_KEYFRAMES
from loop_closure_ros.records.edges import Edge, EdgeKind, GraphChange, StepKind
from loop_closure_ros.records.inputs import NANOSECONDS
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.simulation.routes import standing
from loop_closure_ros.threads import limit_threads
from loop_closure_ros.tools.benchmark.measurement import in_fresh_process, peak_megabytes
from loop_closure_ros.tools.evaluation.trajectory_error import position_rmse

AISLE_STEPS = 20
STEP_METRES = 0.5
KEYFRAMES_A_JUNCTION = 58  # The grid is so large that about half of the keyframes revisit a place.
ODOMETRY_SIGMAS = np.array([0.005, 0.005, 0, 0, 0, 0.001])  # Of one step. Wheel odometry is planar.
ODOMETRY_VEER = np.array([0, 0, 0, 0, 0, 0.0005])
TRACKING_SIGMAS = np.repeat([0.01, 0.002], 3)
LOOP_SIGMAS = np.repeat([0.02, 0.004], 3)
WARM_UP_KEYFRAMES = 200


def measure_roaming(parameters: GraphParameters, keyframes: int) -> dict[str, float]:
    """Times are CPU time. Memory is what a fresh process gains."""
    return in_fresh_process(_measure_warm, parameters, keyframes)


def roam(keyframes: int, seed: int = 0) -> Iterator[tuple[Pose, GraphChange, Edge | None]]:
    """Each keyframe's true pose, its step, and its loop to the first keyframe at that place, if it is not that one."""
    random = np.random.default_rng(seed)
    junctions = max(2, round(math.sqrt(keyframes / KEYFRAMES_A_JUNCTION)))

    def measured(kind: EdgeKind, source: tuple[KeyframeId, Pose], target: tuple[KeyframeId, Pose]) -> Edge:
        sigmas, step = (LOOP_SIGMAS, None) if kind is EdgeKind.LOOP else (TRACKING_SIGMAS, StepKind.CONFIRMED)
        motion = between(source[1], target[1]) @ exp(random.normal(0, sigmas))
        return Edge(source[0], target[0], kind, *from_pose(motion, np.diag(sigmas**2)), step)

    first_visits: dict[complex, tuple[KeyframeId, Pose]] = {}
    before = None
    T_odom_body = np.eye(4)
    for number, (place, heading) in enumerate(islice(_route(junctions, random), keyframes)):
        keyframe = KeyframeId("robot", 0, number)
        T_world_body = standing(STEP_METRES * place.real, STEP_METRES * place.imag, np.angle(heading))
        now = keyframe, T_world_body
        edges: tuple[Edge, ...] = ()
        if before is not None:
            motion = between(before[1], T_world_body) @ exp(random.normal(ODOMETRY_VEER, ODOMETRY_SIGMAS))
            T_odom_body = T_odom_body @ motion
            covariance = np.diag(step_sigmas(motion, OdometryParameters()) ** 2)
            odometry = Edge(before[0], keyframe, EdgeKind.ODOMETRY, *from_pose(motion, covariance), StepKind.CONFIRMED)
            edges = odometry, measured(EdgeKind.TRACKING, before, now)
        step = GraphChange((KeyframePose(keyframe, number, number * NANOSECONDS, T_odom_body),), edges)
        first = first_visits.setdefault(place, now)
        yield T_world_body, step, None if first is now else measured(EdgeKind.LOOP, first, now)
        before = now


def _route(junctions: int, random: np.random.Generator) -> Iterator[tuple[complex, complex]]:
    """Places in steps, and headings, in the complex plane. At a junction, the robot takes any way but back."""
    side = (junctions - 1) * AISLE_STEPS
    place = 0j
    heading = 1 + 0j
    while True:
        for _ in range(AISLE_STEPS):
            yield place, heading
            place += heading
        ahead = (place + heading * turn for turn in (1, 1j, -1j))
        inside = [each for each in ahead if 0 <= each.real <= side and 0 <= each.imag <= side]
        heading = inside[random.integers(len(inside))] - place


def _measure_warm(parameters: GraphParameters, keyframes: int) -> dict[str, float]:
    limit_threads(1)
    _measure(parameters, WARM_UP_KEYFRAMES)  # Compiled code is loaded on first use.
    return _measure(parameters, keyframes)


def _measure(parameters: GraphParameters, keyframes: int) -> dict[str, float]:
    megabytes_before = peak_megabytes()
    graph = PoseGraphStage(parameters)
    network = Network()  # The gate's.
    truth = np.empty((keyframes, 3))
    seconds = np.empty(keyframes)
    for number, (T_world_body, step, loop) in enumerate(roam(keyframes)):
        truth[number] = T_world_body[:3, 3]
        start = time.process_time()
        _add_keyframe(graph, network, step, loop)
        seconds[number] = time.process_time() - start
    figures = {
        "keyframes": keyframes,
        "loops": graph.counts["loops"],
        "mean_ms": 1000 * float(seconds.mean()),
        "p99_ms": 1000 * float(np.percentile(seconds, 99)),
        "longest_s": float(seconds.max()),
        "graph_mb": peak_megabytes() - megabytes_before,
        "error_m": _error(graph, truth),
    }

    start = time.process_time()
    graph.converge()
    figures["converge_s"] = time.process_time() - start
    figures["converge_mb"] = peak_megabytes() - megabytes_before
    figures["converged_error_m"] = _error(graph, truth)

    stored = GraphChange(tuple(graph.keyframes()), tuple(graph.edges()))
    corrected = graph.poses()
    del graph, network
    start = time.process_time()
    PoseGraphStage(parameters).restore(stored, corrected)
    figures["restore_graph_s"] = time.process_time() - start
    start = time.process_time()
    Network().apply(stored)
    figures["restore_gate_s"] = time.process_time() - start
    return figures


def _add_keyframe(graph: PoseGraphStage, network: Network, step: GraphChange, loop: Edge | None) -> None:
    """What the gate's network and the pose graph do for one keyframe."""
    network.apply(step)
    graph.apply(step)
    keyframe = step.keyframes[0]
    ways = network.ways(keyframe.id, [loop.source] if loop else [], NEAREST_KEYFRAMES)
    if loop:
        ways.prior(loop.source)
        network.add_edge(loop)
        graph.apply(GraphChange(edges=(loop,)))
    graph.optimise()
    graph.correction(keyframe)


def _error(graph: PoseGraphStage, truth: Array) -> float:
    return position_rmse(np.array(list(graph.poses().values()))[:, :3, 3], truth)
