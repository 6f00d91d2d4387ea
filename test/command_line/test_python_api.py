import threading
import time
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numba.core import event as numba_event
from support.streams import CAMERA, drive, view

from loop_closure_ros import stopwatch
from loop_closure_ros.errors import InputError
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.profiler import Profiler
from loop_closure_ros.records.inputs import Frame


def test_a_buffer_that_is_used_again_does_not_change_waiting_frames():
    seen, grey, colour = [], np.empty((240, 320), np.uint8), np.empty((240, 320, 3), np.uint8)
    with Pipeline(observer=lambda prepared, *_: seen.append(prepared.keyframe.image)) as pipeline:
        for seconds in range(4):
            grey[:], colour[:] = view(seconds), view(seconds)[..., None]
            pipeline.add_image(colour if seconds % 2 else grey, seconds, CAMERA)
        pipeline.finish()
    assert np.array_equal(seen, [view(seconds) for seconds in range(4)])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"image": None}, "grey, BGR or BGRA"),
        ({"image": view(0) / 255}, "float64"),
        ({"seconds": 1.7e18}, "in seconds"),
        ({"seconds": float("nan")}, "in seconds"),
        ({"depth": np.ones((240, 320), np.uint16)}, "in metres"),
        ({"camera": CAMERA.matrix}, "must be a Camera"),
        ({"T_odom_camera": [0, 0, 0, 0, 0, 0, 1]}, "4 x 4"),
    ],
)
def test_bad_arguments_are_refused(arguments, words):
    with Pipeline() as pipeline, pytest.raises(InputError, match=words):
        pipeline.add_image(**{"image": view(0), "seconds": 0, **arguments})


def test_an_error_in_the_reading_thread_reaches_the_caller_and_leaves_no_thread():
    def events():
        yield from drive(range(3))
        raise InputError("the bag is damaged")

    before = threading.active_count()
    with Pipeline(load_config([], ["threads:=3", "keyframes.keep_all:=true"])) as pipeline:
        with pytest.raises(InputError, match="damaged"):
            pipeline.run(events())
        assert len(pipeline.keyframes) == 3
    assert threading.active_count() == before


def test_each_second_is_charged_once_to_the_innermost_section(monkeypatch):
    now, store = [0.0], stopwatch.Stopwatch()
    monkeypatch.setattr(stopwatch, "_clock", lambda: now[0])
    with closing(Profiler()) as profiler, profiler("search"):
        profiler.included.append(store)
        now[0] += 1
        with store("store"):
            now[0] += 2
            with numba_event.trigger_event("numba:compiler_lock"):
                now[0] += 4
        now[0] += 8
    charged = {activity: seconds for activity, seconds in profiler.seconds().items() if seconds}
    assert charged == pytest.approx({"search": 9, "store": 2, "start-up": 4})


def test_a_threaded_run_charges_each_threads_time_to_its_own_activity():
    """Work on other threads must not reach a section that merely lasts meanwhile."""

    def slowly(load):
        end = time.thread_time() + 0.03
        while time.thread_time() < end:
            pass
        return load()

    events = [replace(e, load=partial(slowly, e.load)) if isinstance(e, Frame) else e for e in drive(range(10))]
    with Pipeline(load_config([], ["threads:=3", "keyframes.keep_all:=true"])) as pipeline:
        start, before = time.process_time(), sum(pipeline.cpu.seconds().values())
        pipeline.run(events)
        seconds, whole = pipeline.cpu.seconds(), time.process_time() - start
    assert seconds["decoding"] >= 0.3
    assert sum(seconds.values()) - before <= whole + 0.01
