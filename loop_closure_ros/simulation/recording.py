"""A scenario played out as a recording."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import cv2
import numpy as np

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array, Pose, exp, interpolate
from loop_closure_ros.records.inputs import NANOSECONDS, Event, Frame, Odometry, Pixels, Transform
from loop_closure_ros.simulation.buildings import hall
from loop_closure_ros.simulation.odometry import Drift
from loop_closure_ros.simulation.routes import laps, mount
from loop_closure_ros.simulation.scene import Scene

ODOM_FRAME = "odom"
BODY_FRAME = "base_link"
OPTICAL_FRAME = "camera_optical"
RIGHT_FRAME = "right_optical"
CAMERA = Camera(640, 480, 450.0, 450.0, 319.5, 239.5)
RECTIFIED = exp(np.array([0.12, 0, 0, 0, 0, 0]))
UNRECTIFIED = exp(np.array([0.12, 0.004, -0.003, 0.015, -0.025, 0.02]))


@dataclass(frozen=True, eq=False)
class RigCamera:
    """A further camera on the body."""

    T_body_camera: Pose
    camera: Camera | None = None  # By default the scenario's.
    depth: bool = False
    lag: float = 0.0  # Seconds from the first camera's first frame to this one's.
    rate: float | None = None  # By default the scenario's.


@dataclass(frozen=True, eq=False)
class Scenario:
    """By default: two laps of the hall, with one camera and drifting odometry."""

    scene: Scene = field(default_factory=hall)
    route: Sequence[Pose] = field(default_factory=laps)  # T_world_body at each frame.
    camera: Camera = CAMERA
    T_body_camera: Pose = field(default_factory=mount)
    depth: bool = False
    T_camera_right: Pose | None = None  # Adds a second camera of the same kind: RECTIFIED, UNRECTIFIED or any pose.
    drift: Drift | None = Drift()  # None gives no odometry.
    pixel_noise: float = 2.0  # Standard deviation, in grey levels.
    depth_noise: float = 0.0015  # Standard deviation at 1 m, in metres; it grows with the square of the depth.
    max_depth: float = 8.0  # Anything further reads as 0.
    rate: float = 10.0  # Frames a second.
    start: int = 1_700_000_000 * NANOSECONDS
    rig: Sequence[RigCamera] = ()  # The cameras 1, 2 and so on.


@dataclass(frozen=True, eq=False)
class Simulation:
    """A recording that renders a frame when it is loaded, and knows the truth."""

    scenario: Scenario
    seed: int
    stamps: list[int]
    truth: list[Pose]  # T_world_body at each frame.
    odometry: list[Pose]  # T_odom_body at each frame; empty without odometry.

    @property
    def frames(self) -> int:
        return len(self.stamps)

    def stamps_of(self, view: int) -> list[int]:
        """Those of one camera's frames, as far as they lie within the route's time."""
        if view == 0:
            return self.stamps
        own = self.scenario.rig[view - 1]
        seconds = np.arange(
            own.lag, (self.frames - 1) / self.scenario.rate + 1e-9, 1 / (own.rate or self.scenario.rate)
        )
        return [self.scenario.start + round(each * NANOSECONDS) for each in seconds.tolist() if each >= 0]

    def truth_at(self, stamp: int) -> Pose:
        """`T_world_body` at any time of the route."""
        index = bisect_left(self.stamps, stamp, hi=self.frames - 1)
        if self.stamps[index] <= stamp or index == 0:
            return self.truth[index]
        start, end = self.stamps[index - 1 : index + 1]
        return interpolate(self.truth[index - 1], self.truth[index], (stamp - start) / (end - start))

    def events(self) -> Iterator[Event]:
        scenario = self.scenario
        yield Transform(scenario.start, BODY_FRAME, OPTICAL_FRAME, scenario.T_body_camera)
        if scenario.T_camera_right is not None:
            yield Transform(scenario.start, OPTICAL_FRAME, RIGHT_FRAME, scenario.T_camera_right)
        for view, own in enumerate(scenario.rig, 1):
            yield Transform(scenario.start, BODY_FRAME, _optical_frame(view), own.T_body_camera)
        odometry = (Odometry(*each, ODOM_FRAME, BODY_FRAME) for each in zip(self.stamps, self.odometry, strict=False))
        streams: list[Iterator[Event]] = [odometry, *map(self._frames, range(1 + len(scenario.rig)))]
        yield from heapq.merge(*streams, key=lambda event: event.stamp)

    def pixels(self, index: int, view: int = 0) -> Pixels:
        """What one camera's sensors give at one of its frames. The same index always gives the same pixels."""
        if view == 0:
            return self._rendered(self.scenario, self.truth[index], [self.seed, index])
        T_world_body = self.truth_at(self.stamps_of(view)[index])
        return self._rendered(self._scenario_of(view), T_world_body, [self.seed, index, view])

    def _scenario_of(self, view: int) -> Scenario:
        """As if that camera were the only one."""
        if view == 0:
            return self.scenario
        own = self.scenario.rig[view - 1]
        camera = own.camera or self.scenario.camera
        return replace(
            self.scenario, camera=camera, T_body_camera=own.T_body_camera, depth=own.depth, T_camera_right=None
        )

    def _frames(self, view: int) -> Iterator[Frame]:
        scenario = self._scenario_of(view)
        rig = tuple(range(1 + len(scenario.rig)))
        for index, stamp in enumerate(self.stamps_of(view)):
            load = partial(self.pixels, index, view)
            frame = Frame(stamp, load, _optical_frame(view), scenario.camera, view=view, rig=rig)
            if scenario.T_camera_right is not None:
                frame = replace(
                    frame, right_frame=RIGHT_FRAME, right_camera=scenario.camera, T_camera_right=scenario.T_camera_right
                )
            yield frame

    @staticmethod
    def _rendered(scenario: Scenario, T_world_body: Pose, seeds: list[int]) -> Pixels:
        random = np.random.default_rng(seeds)
        T_world_camera = T_world_body @ scenario.T_body_camera

        def exposed(brightness: Array) -> Array:
            return cv2.addWeighted(brightness, 1, _noise(brightness, random), scenario.pixel_noise, 0, dtype=cv2.CV_8U)

        brightness, exact = scenario.scene.render(scenario.camera, T_world_camera)
        image = exposed(brightness)
        depth = right = None
        if scenario.depth:
            depth = (exact + scenario.depth_noise * exact**2 * _noise(exact, random)) * (exact <= scenario.max_depth)
        if scenario.T_camera_right is not None:
            right = exposed(scenario.scene.render(scenario.camera, T_world_camera @ scenario.T_camera_right)[0])
        return Pixels(image, depth, right)


def simulate(scenario: Scenario | None = None, seed: int = 0) -> Simulation:
    """Play a scenario out. The seed decides the noise of the sensors and the odometry, not the scene."""
    scenario = scenario or Scenario()
    truth = list(scenario.route)
    stamps = [scenario.start + round(index * NANOSECONDS / scenario.rate) for index in range(len(truth))]
    odometry = scenario.drift.odometry(truth, np.random.default_rng(seed)) if scenario.drift else []
    return Simulation(scenario, seed, stamps, truth, odometry)


def _optical_frame(view: int) -> str:
    return f"camera{view}_optical" if view else OPTICAL_FRAME


def _noise(like: Array, random: np.random.Generator) -> Array:
    """Standard normal noise, cut from a pool at a random place: fresh numbers would cost as much as the rendering."""
    start = random.integers(like.size)
    return _noise_pool(2 * like.size)[start : start + like.size].reshape(like.shape)


@lru_cache(maxsize=2)
def _noise_pool(size: int) -> Array:
    return np.random.default_rng(0).standard_normal(size, np.float32)
