"""Measuring one offline run, in a process of its own so that memory and start-up are its alone."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.places.stage import Prepared
from loop_closure_ros.profiler import KEYFRAME_ACTIVITIES
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.records.loops import LoopConstraint

T = TypeVar("T")

COLUMNS = {
    "cpu": KEYFRAME_ACTIVITIES,
    "camera": ("camera",),
    "extraction": ("extraction",),
    "tracking": ("tracking",),
    "search": ("search",),
    "verification": ("verification",),
    "read": ("reading", "decoding"),
    "store": ("store",),
    "graph": ("optimisation",),
}
YARDSTICK_FEATURES = 1000


@dataclass(frozen=True)
class Case:
    config: Config
    path: Path
    reading: RecordingOptions = field(default_factory=RecordingOptions)


@dataclass(frozen=True)
class Result:
    figures: dict[str, Any]
    keyframes: list[int]  # Their frames.
    loops: list[LoopConstraint]


def measure(case: Case) -> Result:
    return in_fresh_process(_measure, case, time.time())


def in_fresh_process(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _measure(case: Case, launched: float) -> Result:
    totals: list[dict[str, float]] = []  # CPU seconds by activity, at the start and after each keyframe.
    yardsticks: list[float] = []
    judged: list[float] = []
    orb = cv2.ORB.create(YARDSTICK_FEATURES)

    def observe(prepared: Prepared, *_: object) -> None:
        """The yardstick runs between the keyframes, so that it meets the same load on the machine."""
        judged.append(time.time())
        totals.append(pipeline.cpu.seconds())
        start = time.thread_time()
        orb.detectAndCompute(prepared.keyframe.image, None)  # type: ignore[call-overload]
        yardsticks.append(time.thread_time() - start)

    recording = open_recording(case.path, case.reading, case.config.sensor)
    opening = time.time()
    with Pipeline(case.config, observe) as pipeline:
        opened = time.time()
        totals.append(pipeline.cpu.seconds())
        pipeline.run(recording.events())
        if not judged:
            raise InputError(f"no image of {case.path} could be used")
        final = pipeline.cpu.seconds()
    stages = {}
    for column, activities in COLUMNS.items():
        spent = 1000 * np.array([sum(total[activity] for activity in activities) for total in (*totals, final)])
        stages[f"{column}_ms"] = float(spent[-1] - spent[0]) / len(judged)
        stages[f"{column}_p99"] = float(np.percentile(np.diff(spent[:-1]), 99))
    yardstick = 1000 * float(np.mean(yardsticks))
    figures = {
        "keyframes": len(judged),
        "loops": len(pipeline.loops),
        "yardstick_ms": yardstick,
        "yardsticks": stages["cpu_ms"] / yardstick,
        **stages,
        "training_s": final["training"],
        "open_s": opened - opening,
        "first_keyframe_s": judged[0] - launched,
        "peak_mb": peak_megabytes(),
    }
    return Result(figures, [pose.frame for pose in pipeline.keyframes], list(pipeline.loops))


def peak_megabytes() -> float:
    """Resident memory at its highest. `getrusage` would include that of the parent process."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6
