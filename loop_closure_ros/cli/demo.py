"""`loop-closure demo`: play a simulated bag through the real nodes, and say what they made of it."""

import argparse
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

from loop_closure_ros.geometry.poses import distance
from loop_closure_ros.nodes.launching.private import network_variables, private_settings, use_private_network
from loop_closure_ros.nodes.launching.processes import require_ros
from loop_closure_ros.parameters.loading import PRESETS, load_config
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
    rate = 0.0
    if args.watch is not None:
        rate = 1.0
        print(f"To watch, run: {_rviz_command(args.watch)}", flush=True)
    use_private_network(args.watch)
    from loop_closure_ros.nodes.launching.player import Pace, messages_of
    from loop_closure_ros.nodes.launching.replay import replay, require_free_domain

    require_free_domain()
    with TemporaryDirectory(prefix="loop-closure-demo-") as folder:
        print("Simulating two laps of a hall, with one camera and drifting odometry...", flush=True)
        simulation = simulate()
        bag = Path(folder, "hall")
        write_bag(bag, simulation.events())
        print("Playing the bag through the four nodes. Their first start compiles code, and takes longer.", flush=True)
        config = load_config(overrides=["sensor:=mono", f"map.path:={folder}/map.db"])
        messages = messages_of(open_recording(bag).events())
        result = replay(config, messages, Pace(rate), _print_loop)
    print(f"{simulation.frames} frames, {result.keyframes} keyframes, {len(result.loops)} loops")
    truth = (simulation.stamps, simulation.truth)
    stamps = result.path[0]
    odometry = [pose for pose in poses_at((simulation.stamps, simulation.odometry), stamps) if pose is not None]
    print(f"Trajectory error before, from odometry: {trajectory_error((stamps, odometry), truth):.3f} m")
    print(f"Trajectory error after closing loops:   {trajectory_error(result.path, truth):.3f} m")
    return 0 if result.loops else 1


def _rviz_command(domain: int) -> str:
    """The viewer has to leave the user's network settings behind, as the demo does."""
    removed = [f"--unset={name}" for name in network_variables()]
    added = [f"{name}={value}" for name, value in private_settings(domain).items()]
    return shlex.join(["env", *removed, *added, "rviz2", "-d", str(PRESETS / "loop_closure.rviz")])


def _print_loop(loop: LoopConstraint) -> None:
    text = f"  loop: frame {loop.query.frame} to {loop.match.frame}, {loop.kind.value}, {loop.inliers} inliers"
    if loop.kind is Kind.METRIC:
        text += f", {distance(loop.T_match_query):.2f} m apart"
    print(text)
