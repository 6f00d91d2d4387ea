"""A scenario played out as a recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

import cv2
import numpy as np

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array, Pose, exp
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

    def events(self) -> Iterator[Event]:
        scenario = self.scenario
        yield Transform(scenario.start, BODY_FRAME, OPTICAL_FRAME, scenario.T_body_camera)
        if scenario.T_camera_right is not None:
            yield Transform(scenario.start, OPTICAL_FRAME, RIGHT_FRAME, scenario.T_camera_right)
        for index, stamp in enumerate(self.stamps):
            if self.odometry:
                yield Odometry(stamp, self.odometry[index], ODOM_FRAME, BODY_FRAME)
            load = partial(self.pixels, index)
            camera = scenario.camera
            if scenario.T_camera_right is None:
                yield Frame(stamp, load, OPTICAL_FRAME, camera)
            else:
                yield Frame(stamp, load, OPTICAL_FRAME, camera, RIGHT_FRAME, camera, scenario.T_camera_right)

    def pixels(self, index: int) -> Pixels:
        """What the sensors give at one frame. The same index always gives the same pixels."""
        scenario = self.scenario
        random = np.random.default_rng([self.seed, index])
        T_world_camera = self.truth[index] @ scenario.T_body_camera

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


def _noise(like: Array, random: np.random.Generator) -> Array:
    """Standard normal noise, cut from a pool at a random place: fresh numbers would cost as much as the rendering."""
    start = random.integers(like.size)
    return _noise_pool(2 * like.size)[start : start + like.size].reshape(like.shape)


@lru_cache(maxsize=2)
def _noise_pool(size: int) -> Array:
    return np.random.default_rng(0).standard_normal(size, np.float32)
