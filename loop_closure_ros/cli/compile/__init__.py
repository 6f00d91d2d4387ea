"""`loop-closure compile`: fill the caches of numba and of Python, which a first start would otherwise wait for."""

import argparse
import compileall
import logging
from pathlib import Path

from loop_closure_ros import compiled
from loop_closure_ros.cli.compile.exercises import exercises
from loop_closure_ros.errors import LoopClosureError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def main(args: argparse.Namespace) -> int:
    if compiled.uncached:
        raise LoopClosureError("nothing is compiled ahead, since it could not be kept")
    compileall.compile_dir(Path(compiled.__file__).parent, quiet=2)
    steps = exercises()
    logging.disable(logging.WARNING)  # What the stages think of these made-up inputs is of no interest.
    try:
        for number, (name, exercise) in enumerate(steps.items(), 1):
            print(f"[{number}/{len(steps)}] {name}", flush=True)
            exercise()
    finally:
        logging.disable(logging.NOTSET)
    return 0
