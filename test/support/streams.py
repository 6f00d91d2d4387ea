"""Cheap event streams for the camera stage: a camera that slides along a textured wall."""

from functools import cache

import cv2
import numpy as np

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import exp, to_row
from loop_closure_ros.intake.stage import keyframes_of
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.records.inputs import NANOSECONDS, Frame, Odometry, Pixels

START = 1_700_000_000 * NANOSECONDS
CAMERA = Camera(320, 240, 250.0, 250.0, 159.5, 119.5)
KEEP_ALL = "keyframes.keep_all:=true"


@cache
def wall():
    random = np.random.default_rng(0)
    layers = [cv2.resize(random.normal(size=(240 // k, 4000 // k)), (4000, 240)) for k in (4, 10, 40)]
    return np.clip(110 + 25 * sum(layers), 0, 255).astype(np.uint8)


def view(x, distance=2.0):
    """What the camera sees from `x` metres along the wall."""
    left = round(x * CAMERA.fx / distance) % (wall().shape[1] - CAMERA.width)
    return wall()[:, left : left + CAMERA.width]


def stamp(seconds):
    return START + round(seconds * NANOSECONDS)


def along(x, turn=0.0):
    return exp(np.array([x, 0, 0, 0, turn, 0]))


def frame(seconds, image=None, camera=CAMERA, depth=None, right=None, **fields):
    pixels = Pixels(view(seconds) if image is None else image, depth, right)
    return Frame(stamp(seconds), lambda: pixels, camera=camera, **fields)


def odometry(seconds, x=None, **fields):
    return Odometry(stamp(seconds), along(seconds if x is None else x), **fields)


def drive(times, position=lambda seconds: seconds):
    """An odometry sample and an image at each time; by default at 1 m/s."""
    return [event for t in times for event in (odometry(t, position(t)), frame(t, view(position(t))))]


def delayed(events, seconds, kind):
    """The events in their order of arrival, if those of one kind take longer on the way."""
    return sorted(events, key=lambda event: event.stamp + isinstance(event, kind) * round(seconds * NANOSECONDS))


def select(events, *overrides):
    return list(keyframes_of(events, load_config([], overrides)))


def feed(stage, events):
    """The keyframes that come out without `finish`."""
    keyframes = []
    for event in events:
        stage.add(event)
        keyframes += iter(stage.pop, None)
    return keyframes


def sessions(keyframes):
    return [keyframe.pose.id.session for keyframe in keyframes]


def described(keyframes):
    """All that is compared when two runs must agree."""
    return [
        (pose.id, pose.frame, pose.stamp, pose.body_frame, keyframe.camera, pose.T_body_camera.tolist())
        + (() if pose.T_odom_body is None else tuple(to_row(pose.T_odom_body)))
        for keyframe in keyframes
        for pose in [keyframe.pose]
    ]
