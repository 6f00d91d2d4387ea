"""Makes verification compile its code at start-up. In mid-run, that would outlast the time-out for a verdict."""

import numpy as np

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import exp
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.keyframes import Features, KeyframeId, KeyframePose, View
from loop_closure_ros.records.loops import Candidate, LoopCandidates, Verdict
from loop_closure_ros.verification.stage import VerificationStage

CAMERA = Camera(640, 480, 400.0, 400.0, 319.5, 239.5)
POINTS = 200


def warm_up(config: Config) -> Verdict:
    """Verify one revisit of a cloud of points."""
    random = np.random.default_rng(0)
    points = random.uniform((-2, -1.5, 4), (2, 1.5, 7), (POINTS, 3))
    descriptors = random.integers(0, 256, (POINTS, 32), np.uint8)
    if config.features.type != "orb":
        vectors = random.standard_normal((POINTS, 64), np.float32)
        descriptors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def view(number: int, x: float) -> View:
        pose = KeyframePose(KeyframeId("", 0, number), number, number, exp(np.array([x, 0, 0, 0, 0, 0])))
        pixels = CAMERA.project(points - (x, 0, 0)) + random.normal(0, 0.3, (POINTS, 2))
        features = Features(pixels.astype(np.float32), np.ones(POINTS, np.float32), descriptors)
        return View(pose, (CAMERA.width, CAMERA.height), CAMERA, features)

    candidate = Candidate(view(1, 0.0), (view(0, -0.3), view(2, 0.3)), 1.0)
    return VerificationStage(Config()).verify(LoopCandidates(view(100, 0.2), (view(99, -0.1),), (candidate,)))
