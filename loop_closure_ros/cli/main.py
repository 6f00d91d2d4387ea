"""Chooses the subcommand, and turns a fault in the user's input into one message."""

import argparse
import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module, metadata

from loop_closure_ros.errors import LoopClosureError

COMMANDS = {
    "run": "Find the loops in a recording, without ROS.",
    "live": "Start the ROS 2 nodes.",
    "play": "Publish a recording on ROS 2 topics.",
    "demo": "Play a simulated route through the nodes.",
    "simulate": "Write a simulated recording as a bag.",
    "doctor": "Say what a bag or a running robot offers, and what is missing.",
    "map": "Inspect, export, repair, merge, edit or align map files.",
    "evaluate": "Score a run against ground truth.",
    "models": "Manage the weights of the neural networks.",
    "compile": "Compile the hot loops now, so that no first start waits for that.",
    "train": "Train a back end's model on your own images.",
    "compare": "Compare back ends on recordings with known loops.",
    "trees": "Compare vocabulary trees.",
    "benchmark": "Measure time and memory.",
}
RESEARCH_COMMANDS = ("train", "compare", "trees", "benchmark")
EPILOG = (
    "Start with: loop-closure run my_bag -o results. Each command has its own --help. "
    f"For research on the methods there are also: {', '.join(RESEARCH_COMMANDS)}."
)
BAD_INPUT = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    _set_up_process()
    try:
        args = make_parser(argv[0] if argv else "").parse_args(argv)
        return args.main(args)
    except (LoopClosureError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"loop-closure: error: {cause}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def _set_up_process() -> None:
    # Set before numpy loads, or its idle threads spin through start-up. The `threads` parameter lifts it later.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The decoders' own complaints name no file, and ours follow them.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    warnings.filterwarnings("ignore", module="PIL")
    logging.basicConfig(format="%(levelname)s: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file's name may be any bytes.


def make_parser(chosen: str) -> argparse.ArgumentParser:
    """Only the chosen command is imported, since each loads heavy libraries."""
    parser = argparse.ArgumentParser(prog="loop-closure", description="Visual loop closure for ROS 2.", epilog=EPILOG)
    version = metadata.version("loop_closure_ros") if chosen == "--version" else ""
    parser.add_argument("--version", action="version", version=f"%(prog)s {version}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        if name in RESEARCH_COMMANDS:
            command = commands.add_parser(name, description=summary)  # Without `help`, it is not listed.
        else:
            command = commands.add_parser(name, description=summary, help=summary)
        if name == chosen:
            module = import_module(f"{__package__}.{name}")
            module.add_arguments(command)
            command.set_defaults(main=module.main)
    return parser
