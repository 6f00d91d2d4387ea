"""What goes wrong on real robots, as changes to a simulation or to its events."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from loop_closure_ros.geometry.poses import between, exp
from loop_closure_ros.records.inputs import NANOSECONDS, Frame, Transform
from loop_closure_ros.simulation.odometry import Drift
from loop_closure_ros.simulation.routes import laps, standing


@dataclass(frozen=True)
class PlanarDrift(Drift):
    """Wheel odometry, which never leaves the floor."""

    def odometry(self, route, random):
        poses = [np.eye(4)]
        for noisy_step in (between(*pair) for pair in pairwise(super().odometry(route, random))):
            heading = np.arctan2(noisy_step[1, 0], noisy_step[0, 0])
            poses.append(poses[-1] @ standing(*noisy_step[:2, 3], heading))
        return poses


def turned(*degrees):
    return exp(np.array([0, 0, 0, *np.radians(degrees)]))


def slipped(simulation, frame, T_error):
    """The odometry reports a step to `frame` that is wrong by `T_error`, and goes on from there."""
    odometry = simulation.odometry
    shift = odometry[frame] @ T_error @ np.linalg.inv(odometry[frame])
    return replace(simulation, odometry=odometry[:frame] + [shift @ pose for pose in odometry[frame:]])


def pushed(simulation, frame):
    """The odometry misses the step to `frame`."""
    return slipped(simulation, frame, between(simulation.odometry[frame], simulation.odometry[frame - 1]))


def rescaled(simulation, factors):
    """Each step of the odometry is longer by its own factor."""
    poses = [np.eye(4)]
    for (before, after), factor in zip(pairwise(simulation.odometry), factors, strict=False):
        step = between(before, after)
        step[:3, 3] *= factor
        poses.append(poses[-1] @ step)
    return replace(simulation, odometry=poses)


def misreported(simulation, T_body_camera=None, camera=None, late=0.0):
    """The events, with another mount in TF, another calibration, and images stamped so many seconds late."""
    events = []
    for event in simulation.events():
        if isinstance(event, Transform) and event.parent == "base_link" and T_body_camera is not None:
            event = Transform(event.stamp, event.parent, event.child, T_body_camera)
        if isinstance(event, Frame):
            event = replace(event, stamp=event.stamp + round(late * NANOSECONDS))
        if isinstance(event, Frame) and camera:
            event = replace(event, camera=camera, right_camera=event.right_camera and camera)
        events.append(event)
    return sorted(events, key=lambda event: -1 if isinstance(event, Transform) else event.stamp)


def stop_and_go(count, frames_a_lap):
    """Laps at a speed that varies, without which no clock offset shows."""
    fine = laps(count + 0.2, 16 * frames_a_lap)
    return [fine[round(16 * (k + 2.5 * np.sin(k / 4)))] for k in range(round(count * frames_a_lap))]
