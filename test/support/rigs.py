"""Simulated rigs, and how well a run on one did."""

import os
from dataclasses import replace

import numpy as np

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import angle, between, distance
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.records.inputs import Frame, Pixels
from loop_closure_ros.records.loops import Kind
from loop_closure_ros.simulation.recording import RigCamera, Scenario, simulate
from loop_closure_ros.simulation.routes import laps, mount, there_and_back

FRONT = Camera(320, 240, 225.0, 225.0, 159.5, 119.5)
REAR = RigCamera(mount(-0.3, yaw=np.pi), replace(FRONT, fx=170.0, fy=170.0), lag=0.04)
OUT = laps(0.5, 100)
BACK = laps(0.5, 100, start=1.0)
RETURN_TRIP = there_and_back(OUT, BACK)
TURNED_BACK = RETURN_TRIP[-len(BACK) :]


def rig(route=RETURN_TRIP, others=(REAR,), seed=0, **options):
    seed += int(os.environ.get("SCENE_SEED", 0))
    return simulate(Scenario(route=route, camera=FRONT, rate=5.0, rig=others, **options), seed)


def run(events, *parameters):
    with Pipeline(load_config([], parameters)) as pipeline:
        pipeline.run(events)
    return pipeline


def failing(simulation, view, first, image=None):
    """From the frame `first` on, one camera shows what `image` gives. Without that, it is dead."""
    for event in simulation.events():
        if not isinstance(event, Frame) or event.view != view or event.stamp < simulation.stamps[first]:
            yield event
        elif image is not None:
            yield replace(event, load=lambda shown=image(): Pixels(shown))  # noqa: B008


def closed(pipeline, simulation, matched=None, T_body_frame=None):
    """The frames with a metric loop, after a check that none is wrong. `matched` is the drive that made the map."""
    frames = set()
    worst = np.zeros(2)
    for loop in pipeline.loops:
        T_world_match = (matched or simulation).truth_at(loop.match.stamp)
        T_world_query = simulation.truth_at(loop.query.stamp)
        if T_body_frame is not None:
            T_world_match, T_world_query = T_world_match @ T_body_frame, T_world_query @ T_body_frame
        error = between(loop.T_match_query, between(T_world_match, T_world_query))
        assert loop.kind is Kind.PLACE or np.degrees(angle(error)) < 5
        if loop.kind is Kind.METRIC:
            assert distance(error) < max(0.3, 3 * loop.covariance[:3, :3].diagonal().max() ** 0.5)
            worst = np.maximum(worst, (distance(error), np.degrees(angle(error))))
            frames.add(round(np.interp(loop.query.stamp, simulation.stamps, range(simulation.frames))))
    print(f"largest error {worst[0]:.2f} m and {worst[1]:.1f} degrees")
    return frames
