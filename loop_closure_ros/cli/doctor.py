"""`loop-closure doctor`: what a bag or a running robot offers, what is missing, and parameters that suit it."""

import argparse
import logging
import shlex
from pathlib import Path

from loop_closure_ros.errors import InputError
from loop_closure_ros.nodes.launching.processes import require_ros
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed
from loop_closure_ros.recordings import options
from loop_closure_ros.recordings.bags.reading import Bag
from loop_closure_ros.recordings.files.side_files import with_side_files
from loop_closure_ros.recordings.opening import bag_files, open_recording
from loop_closure_ros.tools.doctor.diagnosis import diagnose
from loop_closure_ros.tools.doctor.findings import Diagnosis
from loop_closure_ros.tools.doctor.set_up import check_set_up

FAULTS_FOUND = 1
MAX_SECONDS = 600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", type=Path, metavar="BAG", help="without it, the live graph is examined")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the parameters here, not on screen")
    parser.add_argument("--seconds", type=float, default=4.0, help="how long to listen to a live graph (default: 4)")
    options.add_arguments(parser)


def main(args: argparse.Namespace) -> int:
    reading = options.from_arguments(args)
    if args.output and args.output.exists():
        raise InputError(f"{args.output} exists already, and is not overwritten")
    if args.input:
        if not (files := bag_files(args.input)):
            raise InputError(f"{args.input} is not a bag; for a folder or a video, `run` says what it lacks")
        survey = Bag(files).survey
        reading = with_side_files(reading, args.input)
    else:
        if not 0 < args.seconds <= MAX_SECONDS:
            raise InputError(f"--seconds must be above 0 and at most {MAX_SECONDS}, not {args.seconds}")
        require_ros()
        from loop_closure_ros.nodes.launching.survey import survey_graph

        survey = survey_graph(args.seconds)
    logging.disable(logging.WARNING)  # What would be logged becomes a finding.
    try:
        diagnosis = diagnose(survey, reading, live=not args.input)
        if not args.input:
            diagnosis.note("set-up", "to check mount, clock and lens, give `doctor` a bag of a few metres with turns")
        elif diagnosis.parameters.get("topics.image"):
            _track_first_metres(diagnosis, args)
    finally:
        logging.disable(logging.NOTSET)
    print(diagnosis.text())
    if diagnosis.parameters.get("topics.image"):
        if args.output:
            args.output.write_text(diagnosis.parameter_file(), encoding="utf-8")
            command = ["run", str(args.input), "-o", "out"] if args.input else ["live"]
            print(f"\nNext: {shlex.join(['loop-closure', *command, '-c', str(args.output)])}")
        else:
            print(f"\n{diagnosis.parameter_file()}", end="")
    return 0 if diagnosis.healthy else FAULTS_FOUND


def _track_first_metres(diagnosis: Diagnosis, args: argparse.Namespace) -> None:
    config = changed(Config(), diagnosis.parameters)
    try:
        recording = open_recording(args.input, options.from_arguments(args, config), config.sensor)
        check_set_up(diagnosis, recording.events(), config)
    except InputError as error:
        if diagnosis.healthy:  # Otherwise the cause has been named.
            diagnosis.fault("set-up", str(error))
