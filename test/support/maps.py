"""Helpers for tests of maps."""

import hashlib
import multiprocessing
import os
import resource
import shutil
import signal
import sqlite3
import time
from dataclasses import replace
from itertools import count

import cv2
import numpy as np

from loop_closure_ros.errors import MapError
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed
from loop_closure_ros.places.stage import PlaceStage, Prepared
from loop_closure_ros.records.keyframes import Keyframe, KeyframeId, KeyframePose


def configured(path="", **changes):
    """`keyframes__keep_all=True` sets `keyframes.keep_all`."""
    return changed(Config(), {"map.path": str(path)} | {k.replace("__", "."): v for k, v in changes.items()})


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def speckled(place, number=None, session=0, robot=""):
    """A keyframe whose image is like no other place's."""
    spots = np.random.default_rng(place).integers(256, size=(30, 40), dtype=np.uint8)
    pose = KeyframePose(KeyframeId(robot, session, place if number is None else number), place, place)
    return Keyframe(pose, cv2.resize(spots, (240, 180), interpolation=cv2.INTER_CUBIC))


def feed(stage, keyframe):
    """Search for a keyframe and store it. Returns the candidates' ids."""
    prepared = stage.prepare(keyframe)
    proposed = stage.propose(prepared)
    stage.store(prepared)
    return [candidate.view.pose.id for candidate in proposed.candidates]


def in_own_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(timeout=600)


def kill_writers(path, kills):
    """Kill writers as they open, fill and close the map. Returns the acknowledged and the stored ids after each."""
    warm = PlaceStage(configured())  # Compiles once for all the children.
    for place in range(2):
        feed(warm, speckled(place, session=place))
    random, acknowledged, history = np.random.default_rng(0), set(), []
    for _ in range(kills):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                _write_forever(path, warm, writing)
            finally:
                os._exit(1)
        os.close(writing)
        with os.fdopen(reading) as lines:
            first = lines.readline()
            time.sleep(random.uniform(0, 0.04))
            os.kill(child, signal.SIGKILL)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
            acknowledged |= {line.strip() for line in (first, *lines)}
        with MapFile(path, read_only=True) as stored:
            history.append((set(acknowledged), {str(pose.id) for pose in stored.poses()}))
    return history


def _write_forever(path, warm, pipe):
    """Features are extracted beforehand, so that nearly all the time goes to the file."""
    view = warm.prepare(speckled(0)).view
    while True:
        stage = PlaceStage(configured(path))
        session = stage.next_session("")
        for number in range(5):
            keyframe = speckled(0, number, session)
            stage.store(Prepared(keyframe, replace(view, pose=keyframe.pose)))
            os.write(pipe, f"{keyframe.pose.id}\n".encode())
        stage.close()


def kill_migrations(original, folder, stride):
    """Write to copies of an old map, and kill each writer `stride` SQL statements later than the last.

    Returns the copies, up to the first whose writer finished.
    """
    copies = []
    for statements in count(0, stride):
        copies.append(shutil.copy(original, folder / f"{statements}.db"))
        child = os.fork()
        if not child:
            try:
                _write_until_killed(copies[-1], statements)
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if not status:
            return copies
        assert status == -signal.SIGKILL


def _write_until_killed(path, statements):
    connect = sqlite3.connect
    executed = count()

    def trace(_):
        if next(executed) == statements:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA cache_size = 1")  # Unfinished changes reach the disk, as those of a large map do.
        connection.set_trace_callback(trace)
        return connection

    sqlite3.connect = traced
    with MapFile(path) as stored:
        stored.set_properties(note="written")


def fill_disk(path, size):
    """Store until the file may grow no more, then lift the limit. Returns the refusals, by keyframe."""
    warm = PlaceStage(configured())
    for place in range(2):
        feed(warm, speckled(place, session=place))
    stage, refusals = PlaceStage(configured(path)), {}
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, unlimited[1]))
    for place in range(24):
        if place == 20:
            shutil.copytree(path.parent, path.parent.with_name("while full"))
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        try:
            feed(stage, speckled(place))
        except MapError as error:
            refusals[place] = str(error)
    found = feed(stage, speckled(22, 0, session=1))
    stage.close()
    return refusals, found
