"""`loop-closure evaluate`: score a run's output folder against the truth."""

import argparse
import csv
import json
import math
from pathlib import Path

from loop_closure_ros.errors import InputError
from loop_closure_ros.tools.evaluation.detection import CurvePoint
from loop_closure_ros.tools.evaluation.run_folder import READ, evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="output folder of `loop-closure run`")
    parser.add_argument("--poses", metavar="FILE", type=Path, help="true poses, in TUM, KITTI or EuRoC format")
    parser.add_argument("--matrix", metavar="FILE", type=Path, help="true loops, as an image, text or .mat matrix")
    parser.add_argument(
        "--radius",
        metavar="METRES",
        type=float,
        help="without a matrix, how near a revisit is (default: three keyframe steps, at least 0.5)",
    )
    parser.add_argument("--curve", metavar="FILE", type=Path, help="write the precision-recall curve as CSV")


def main(args: argparse.Namespace) -> int:
    if args.radius is not None and not 0 < args.radius < math.inf:
        raise InputError(f"--radius must be a positive number of metres, not {args.radius}")
    inputs = filter(None, [args.poses, args.matrix, *(args.folder / name for name in READ)])
    if args.curve and args.curve.resolve() in map(Path.resolve, inputs):
        raise InputError(f"{args.curve} is an input, and the curve would overwrite it")
    figures, curve = evaluate(args.folder, args.poses, args.matrix, args.radius)
    if args.curve:
        with args.curve.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([CurvePoint._fields, *curve])
    print(json.dumps({name: round(value, 4) for name, value in figures.items()}, indent=2))
    return 0
