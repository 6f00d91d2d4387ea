"""`loop-closure play`: publish a recording on the topics that the camera node listens to."""

import argparse
import math
from pathlib import Path

from tqdm import tqdm

from loop_closure_ros.cli.live import add_name_arguments, checked_name_arguments
from loop_closure_ros.cli.options import add_config_arguments
from loop_closure_ros.errors import InputError
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.recordings import options
from loop_closure_ros.recordings.opening import open_recording


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help="bag, folder or video")
    parser.add_argument("--rate", type=float, default=1.0, help="times the recorded pace; 0 for no pauses (default: 1)")
    parser.add_argument("--no-wait", action="store_true", help="keep the pace even if the nodes have to drop frames")
    parser.add_argument("--clock", action="store_true", help="publish /clock, for use_sim_time")
    add_config_arguments(parser)
    add_name_arguments(parser)
    options.add_arguments(parser)


def main(args: argparse.Namespace) -> int:
    if not 0 <= args.rate < math.inf:
        raise InputError(f"--rate must be 0 or a positive number, not {args.rate}")
    config = load_config(args.config, args.param, args.namespace)
    recording = open_recording(args.input, options.from_arguments(args, config), config.sensor)
    arguments = checked_name_arguments(args)
    from loop_closure_ros.nodes.launching.player import Pace, play_recording

    with tqdm(total=recording.frames, unit="frame", disable=None) as bar:
        pace = Pace(rate=args.rate, wait=not args.no_wait, clock=args.clock)
        play_recording(recording.events(), config, arguments, pace, lambda _: bar.update())
    return 0
