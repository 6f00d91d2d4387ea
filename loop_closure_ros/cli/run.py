"""`loop-closure run`: find the loops in a recording."""

import argparse
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from loop_closure_ros.cli.options import add_config_arguments, config_from
from loop_closure_ros.errors import InputError, MapError
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.recordings import options
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.recordings.recording import Recording
from loop_closure_ros.records.inputs import Event, Frame
from loop_closure_ros.records.loops import Kind
from loop_closure_ros.tools.report.search_log import SearchLog
from loop_closure_ros.tools.results.folder import prepare_folder, write_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help="bag, video, or folder of images")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="folder for the results")
    add_config_arguments(parser)
    options.add_arguments(parser)


def main(args: argparse.Namespace) -> int:
    config = config_from(args)
    reading = options.from_arguments(args, config)
    recording = open_recording(args.input, reading, config.sensor)
    prepare_folder(args.output, [reading.odometry, reading.camera, reading.right_camera, config.map.path, *args.config])
    started = time.process_time()
    with closing(SearchLog()) as log, Pipeline(config, log.add) as pipeline:
        pipeline.cpu.charge("start-up", started)
        with logging_redirect_tqdm():
            pipeline.run(with_progress(recording))
        if not pipeline.keyframes:
            reasons = "; ".join(pipeline.camera.warnings.current()) or "keyframes.triggered needs triggers"
            raise InputError(f"no image of {args.input} could be used: {reasons}")
        summary = write_outputs(args.output, pipeline, args.input.resolve().name, log)
    metric = sum(loop.kind is Kind.METRIC for loop in pipeline.loops)
    print(
        "{frames} frames, {keyframes} keyframes, {loops} loops ({metric} metric, {retracted} retracted), "
        "{cpu_ms_per_keyframe:.1f} ms of CPU a keyframe".format(metric=metric, **summary)
    )
    if config.graph.enabled and not (args.output / "trajectory.txt").exists():
        print("There was neither odometry nor a usable calibration, so there is no trajectory")
    print(f"Results are in {args.output}; open {args.output / 'report.html'}")
    if pipeline.place.fault:
        raise MapError(f"the map is incomplete: {pipeline.place.fault}")
    return 0


def with_progress(recording: Recording) -> Iterator[Event]:
    """The bar shows only on a terminal."""
    with tqdm(total=recording.frames, unit="frame", disable=None, leave=False) as bar:
        for event in recording.events():
            bar.update(isinstance(event, Frame) and event.view == event.rig[0])
            yield event
