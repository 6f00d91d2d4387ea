"""`loop-closure compare`: run back ends over sequences with known loops, and tabulate how they do."""

import argparse
import shlex
import sys
from pathlib import Path

from loop_closure_ros.cli.options import add_config_arguments, config_from
from loop_closure_ros.cli.run import with_progress
from loop_closure_ros.errors import InputError, ParameterError
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.places.registry import make_backend
from loop_closure_ros.recordings import options
from loop_closure_ros.recordings.files.trajectories import read_trajectory
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.tools.evaluation.loop_matrix import read_loop_matrix
from loop_closure_ros.tools.evaluation.trajectory_error import Stamped
from loop_closure_ros.tools.experiments.comparison import measure, plot
from loop_closure_ros.tools.experiments.results import write_table

WITHOUT_TORCH = ("voting", "bovw", "vocabulary_tree", "adaptive_tree", "vlad", "fisher", "gist", "motion_codewords")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="bag, video, or folder of images")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="folder for table and plots")
    parser.add_argument(
        "-b",
        "--backend",
        action="append",
        metavar="'NAME [PARAMETER:=VALUE]...'",
        help="a back end to run, with any parameters of its own; repeat it (default: all that need no torch)",
    )
    parser.add_argument(
        "--matrix",
        type=Path,
        action="append",
        metavar="FILE",
        help="true loops, once for each INPUT (default: INPUT/truth/loops.png)",
    )
    add_config_arguments(parser)
    options.add_arguments(parser)


def main(args: argparse.Namespace) -> int:
    shared = config_from(args)
    if shared.map.path:
        raise ParameterError("every run starts from an empty map, so map.path must be empty")
    configs = {choice: _config(args, choice) for choice in args.backend or WITHOUT_TORCH}
    matrices = args.matrix or [path / "truth" / "loops.png" for path in args.inputs]
    if len(matrices) != len(args.inputs):
        raise InputError(f"there are {len(args.inputs)} inputs, but --matrix names {len(matrices)} files")
    reading = options.from_arguments(args, shared)
    frames = [open_recording(path, reading, shared.sensor).frames for path in args.inputs]
    truths = list(map(read_loop_matrix, matrices, frames))
    args.output.mkdir(parents=True, exist_ok=True)
    rows = []
    table = ""
    for path, truth in zip(args.inputs, truths, strict=True):
        for choice, config in configs.items():
            print(f"{choice} on {path}", file=sys.stderr)
            events = with_progress(open_recording(path, reading, config.sensor))
            figures = measure(config, events, truth, _true_poses(path))
            rows.append({"sequence": path.resolve().name, "backend": choice, **figures})
            table = write_table(args.output / "comparison.csv", rows)  # At once, so that an interruption loses little.
    plot(args.output / "comparison.png", rows)
    print(table)
    return 0


def _config(args: argparse.Namespace, choice: str) -> Config:
    """A bad choice is refused before the first run starts."""
    try:
        name, *own = shlex.split(choice)
    except ValueError as error:
        raise ParameterError(f"--backend takes a name and then parameters, not {choice!r}") from error
    config = load_config(args.config, [*args.param, f"backend:={name}", *own, "map.path:=''"])
    make_backend(config)
    return config


def _true_poses(sequence: Path) -> Stamped | None:
    path = sequence / "truth" / "poses.txt"
    stamps, poses = read_trajectory(path) if path.is_file() else (None, None)
    return None if stamps is None or poses is None else (stamps, poses)
