"""`loop-closure train`: fit a back end's vocabulary, mixture or PCA to a recording."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from loop_closure_ros.cli.options import add_config_arguments, config_from
from loop_closure_ros.cli.run import with_progress
from loop_closure_ros.errors import InputError, ParameterError
from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.intake.stage import keyframes_of
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.backend import Sample
from loop_closure_ros.places.model_file import check_writable, learners, write_model
from loop_closure_ros.places.registry import make_members
from loop_closure_ros.recordings import options
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.threads import limit_threads


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="bag, video, or folder of images")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="model file to write")
    add_config_arguments(parser)
    options.add_arguments(parser)


def main(args: argparse.Namespace) -> int:
    config = config_from(args)
    limit_threads(config.threads)
    if not (members := learners(make_members(config))):
        raise ParameterError(
            f"backend {config.backend} needs no training; "
            "set backend to bovw, vocabulary_tree, vlad, fisher or gist, as in -p backend:=vlad"
        )
    check_writable(args.output)
    write_model(
        args.output, config, {name: member.train(_samples(args, config, name)) for name, member in members.items()}
    )
    print(f"Wrote {args.output}; set retrieval.model to it")
    return 0


def _samples(args: argparse.Namespace, config: Config, name: str) -> Iterator[Sample]:
    recordings = [open_recording(path, options.from_arguments(args, config), "mono") for path in args.inputs]
    count = 0
    for path, recording in zip(args.inputs, recordings, strict=True):
        print(f"{name}: reading {recording.frames} frames of {path}", file=sys.stderr)
        extractor = Extractor(config)
        for keyframe in keyframes_of(with_progress(recording), config):
            if len(features := extractor.extract(keyframe)):
                count += 1
                yield keyframe, features
    if count < 2:
        raise InputError(f"training needs at least 2 keyframes that show something, and the input gave {count}")
    print(f"{name}: fitting to {count} keyframes", file=sys.stderr)
