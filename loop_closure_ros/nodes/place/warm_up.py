"""Makes extraction, tracking and the gate compile their code at start-up, so that no keyframe waits for that."""

from dataclasses import replace

import cv2
import numpy as np

from loop_closure_ros.consistency.network import Network
from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array, make_pose
from loop_closure_ros.geometry.similarity import composed, difference, reversed_, rigid
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed
from loop_closure_ros.records.inputs import NANOSECONDS
from loop_closure_ros.records.keyframes import Keyframe, KeyframeId, KeyframePose, View
from loop_closure_ros.tracking.self_checks import SelfChecks
from loop_closure_ros.tracking.tracker import Tracker

CAMERA = Camera(240, 180, 200.0, 200.0, 119.5, 89.5)
WALL_METRES = 2.0
STEP_PIXELS = 20
BASELINE_PIXELS = 8


def warm_up(binary_descriptors: bool) -> None:
    """A camera slides along a wall: alone, with depth, with a second camera, and at last upside down."""
    config = changed(Config(), {"features.type": "orb" if binary_descriptors else "sift"})
    extractor = Extractor(config)
    tracker = Tracker(config.odometry, SelfChecks())
    network = Network()
    for keyframe in _slide():
        view = View(keyframe.pose, (CAMERA.width, CAMERA.height), CAMERA, extractor.extract(keyframe))
        tracked = tracker.track(view.with_unit(metric_odometry=True))
        network.add_keyframe(keyframe.pose.id)
        for edge in tracked.edges:
            network.add_edge(edge)

    first = network.keyframes[0]
    prior = network.ways(network.keyframes[-1], [first]).prior(first)
    assert prior is not None
    way = prior.S_match_query, prior.covariance
    S_round_trip, _ = composed(*way, *reversed_(*way))
    difference(S_round_trip, rigid(S_round_trip))


def _slide() -> list[Keyframe]:
    noise = np.random.default_rng(0).integers(0, 256, (CAMERA.height // 5, 2 * CAMERA.width // 5), np.uint8)
    wall = cv2.resize(noise, (2 * CAMERA.width, CAMERA.height))

    def image(shift: int) -> Array:
        return wall[:, shift : shift + CAMERA.width].copy()

    def position(shift: int) -> Array:
        return make_pose(np.eye(3), (shift * WALL_METRES / CAMERA.focal, 0, 0))

    def keyframe(number: int) -> Keyframe:
        shift = number * STEP_PIXELS
        pose = KeyframePose(KeyframeId("", 0, number), number, number * NANOSECONDS, position(shift))
        return Keyframe(pose, image(shift), CAMERA)

    depth = np.full((CAMERA.height, CAMERA.width), WALL_METRES, np.float32)
    with_depth = replace(keyframe(2), depth=depth)
    right = image(3 * STEP_PIXELS + BASELINE_PIXELS)
    stereo = replace(keyframe(3), right=right, right_camera=CAMERA, T_camera_right=position(BASELINE_PIXELS))
    upside_down = replace(keyframe(4), image=cv2.rotate(image(4 * STEP_PIXELS), cv2.ROTATE_180))
    return [keyframe(0), keyframe(1), with_depth, stereo, upside_down]
