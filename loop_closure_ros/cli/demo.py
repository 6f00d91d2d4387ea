"""`loop-closure demo`: play a simulated bag through the real nodes, and say what they made of it."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from loop_closure_ros.geometry.poses import distance
from loop_closure_ros.nodes.launching.processes import require_ros
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.recordings.bags.writer import write_bag
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.records.loops import Kind, LoopConstraint
from loop_closure_ros.simulation.recording import simulate
from loop_closure_ros.tools.evaluation.trajectory_error import poses_at, trajectory_error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--watch",
        type=int,
        choices=range(102),
        metavar="DOMAIN",
        help="play in real time, in this ROS domain, for RViz",
    )


def main(args: argparse.Namespace) -> int:
    require_ros()
    from loop_closure_ros.nodes.launching.player import Pace, messages_of
    from loop_closure_ros.nodes.launching.trial import run_trial

    with TemporaryDirectory(prefix="loop-closure-demo-") as folder:
        print("Simulating two laps of a hall, with one camera and drifting odometry...", flush=True)
        simulation, bag = simulate(), Path(folder, "hall")
        write_bag(bag, simulation.events())
        print("Playing the bag through the four nodes. Their first start compiles code, and takes longer.", flush=True)
        config = load_config(overrides=["sensor:=mono", f"map.path:={folder}/map.db"])
        messages, rate = messages_of(open_recording(bag).events()), 0.0 if args.watch is None else 1.0
        trial = run_trial(config, messages, Pace(rate), args.watch, _print_loop)
    print(f"{simulation.frames} frames, {trial.keyframes} keyframes, {len(trial.loops)} loops")
    truth, stamps = (simulation.stamps, simulation.truth), trial.path[0]
    odometry = [pose for pose in poses_at((simulation.stamps, simulation.odometry), stamps) if pose is not None]
    print(f"Trajectory error before, from odometry: {trajectory_error((stamps, odometry), truth):.3f} m")
    print(f"Trajectory error after closing loops:   {trajectory_error(trial.path, truth):.3f} m")
    return 0 if trial.loops else 1


def _print_loop(loop: LoopConstraint) -> None:
    apart = f", {distance(loop.T_match_query):.2f} m apart" if loop.kind is Kind.METRIC else ""
    print(f"  loop: frame {loop.query.frame} to {loop.match.frame}, {loop.kind.value}, {loop.inliers} inliers{apart}")
