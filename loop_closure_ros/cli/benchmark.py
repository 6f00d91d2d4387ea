"""`loop-closure benchmark`: time per stage, memory and start-up, beside the yardstick."""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from loop_closure_ros.cli.options import add_config_arguments, config_from
from loop_closure_ros.errors import InputError, ParameterError
from loop_closure_ros.nodes.launching.private import use_private_network
from loop_closure_ros.nodes.launching.processes import require_ros
from loop_closure_ros.pixels import check_size
from loop_closure_ros.places.registry import built_in_names, make_backend
from loop_closure_ros.recordings import options
from loop_closure_ros.recordings.files.layouts import IMAGE_SUFFIXES, visible_files
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.threads import limit_threads
from loop_closure_ros.tools.benchmark.inputs import READERS, Size
from loop_closure_ros.tools.benchmark.measurement import Case
from loop_closure_ros.tools.benchmark.suite import Row, Suite
from loop_closure_ros.tools.evaluation.loop_matrix import read_loop_matrix
from loop_closure_ros.tools.experiments.results import write_table

T = TypeVar("T")

SENSORS = ("mono", "rgbd", "stereo")
SIZES = ((320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160))
LIVE_SIZE = (1280, 720)
ROAMED_KEYFRAMES = 25_000
SIMULATED = "simulated"
MAX_FRAMES = 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", type=Path, nargs="*", metavar="INPUT", help="recordings (default: a simulated one)")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="folder for the tables")
    each = parser.add_argument_group("further cases on each INPUT")
    each.add_argument("--backends", nargs="*", metavar="NAME", help="these back ends (default: all)")
    each.add_argument("--pad", type=int, nargs="+", default=[], metavar="N", help="maps padded to N keyframes")
    each.add_argument(
        "--photos", type=Path, metavar="DIR", help="images for half of the padding; the rest is simulated"
    )
    each.add_argument("--maps", type=Path, metavar="DIR", help="keep the padded maps here, or take them from here")
    simulated = parser.add_argument_group("further cases, simulated")
    simulated.add_argument("--sensors", nargs="*", choices=SENSORS, help="these sensors (default: all)")
    simulated.add_argument("--readers", nargs="*", choices=READERS, help="these kinds of recording (default: all)")
    simulated.add_argument("--sizes", type=_size, nargs="*", metavar="WxH", help="these sizes (default: 320x240 to 4K)")
    simulated.add_argument("--size", type=_size, default=(640, 480), metavar="WxH", help="of the other cases (640x480)")
    simulated.add_argument("--frames", type=int, default=210, metavar="N", help="of each recording (210)")
    simulated.add_argument(
        "--live", type=_size, nargs="*", metavar="WxH", help="the ROS 2 nodes, at 30 Hz (default: 1280x720)"
    )
    simulated.add_argument(
        "--roam", type=int, nargs="*", metavar="N", help="the graph of N keyframes in a grid of aisles (default: 25000)"
    )
    add_config_arguments(parser)
    options.add_arguments(parser)


def main(args: argparse.Namespace) -> int:
    if args.live is not None:
        require_ros()
        use_private_network()
    config = config_from(args)
    if config.map.path:
        raise ParameterError("the benchmark makes its own maps, so map.path must be empty")
    if not 1 <= args.frames <= MAX_FRAMES:
        raise InputError(f"--frames must be from 1 to {MAX_FRAMES}, not {args.frames}")
    for keyframes in args.roam or ():
        if not 3 <= keyframes <= MAX_FRAMES:
            raise InputError(f"--roam must be from 3 to {MAX_FRAMES}, not {keyframes}")
    limit_threads(config.threads)
    args.output.mkdir(parents=True, exist_ok=True)
    rows = []
    table = ""
    with TemporaryDirectory(prefix=".scratch-", dir=args.output) as scratch:
        suite = Suite(config, Path(scratch), args.maps or Path(scratch), args.size, args.frames)
        for name, case, figures in _cases(args, suite):
            print(f"{name}, {case}: {figures['yardsticks']:.2f} yardsticks", file=sys.stderr)
            rows.append({"input": name, "case": case, **figures})
            table = write_table(args.output / "benchmark.csv", rows)  # At once, so that an interruption loses little.
    print(table)
    if args.live is not None:
        from loop_closure_ros.tools.benchmark.live import measure_nodes

        rows = [measure_nodes(config, size, args.frames) for size in args.live or [LIVE_SIZE]]
        print("", write_table(args.output / "live.csv", rows), sep="\n")
    if args.roam is not None:
        from loop_closure_ros.tools.benchmark.roaming import measure_roaming  # GTSAM takes long to load.

        rows = [measure_roaming(config.graph, keyframes) for keyframes in args.roam or [ROAMED_KEYFRAMES]]
        print("", write_table(args.output / "roaming.csv", rows), sep="\n")
    return 0


def _cases(args: argparse.Namespace, suite: Suite) -> Iterator[tuple[str, str, Row]]:
    """All that can be refused is looked at before the first run."""
    backends = _chosen(args.backends, built_in_names())
    for backend in backends:
        make_backend(replace(suite.config, backend=backend))
    photos = visible_files(args.photos, IMAGE_SUFFIXES) if args.photos else []
    if args.photos and not photos:
        raise InputError(f"{args.photos} holds no images")
    reading = options.from_arguments(args, suite.config)
    recordings = []
    for path in args.inputs:
        frames = open_recording(path, reading, suite.config.sensor).frames
        matrix = path / "truth" / "loops.png"
        truth = read_loop_matrix(matrix, frames) if matrix.is_file() else None
        recordings.append((path.resolve().name, Case(suite.config, path, reading), truth))
    for name, case, truth in recordings or [(SIMULATED, suite.simulated(), None)]:
        yield from ((name, *row) for row in suite.on_recording(case, truth, backends, args.pad, photos))
    choices = _chosen(args.sensors, SENSORS), _chosen(args.readers, READERS), _chosen(args.sizes, SIZES)
    yield from ((SIMULATED, *row) for row in suite.on_simulations(*choices))


def _chosen(given: Sequence[T] | None, every: Sequence[T]) -> Sequence[T]:
    """An option without values stands for all."""
    return () if given is None else given or every


def _size(text: str) -> Size:
    if not (sides := re.fullmatch(r"(\d+)[xX](\d+)", text)):
        raise argparse.ArgumentTypeError(f"write a size as 640x480, not {text!r}")
    check_size(int(sides[1]), int(sides[2]))
    return int(sides[1]), int(sides[2])
