"""Makes verification compile its code at start-up. In mid-run, that would outlast the time-out for a verdict."""

import numpy as np

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.verification import VerificationParameters
from loop_closure_ros.records.keyframes import Features, KeyframeId, KeyframePose, Unit, View
from loop_closure_ros.records.loops import Candidate, LoopCandidates, Prior
from loop_closure_ros.verification.stage import VerificationStage

CAMERA = Camera(640, 480, 400.0, 400.0, 319.5, 239.5)
POINTS = (200, 45)  # A weak match takes further steps.


def warm_up(binary_descriptors: bool) -> None:
    for count in POINTS:
        VerificationStage(VerificationParameters()).verify(_revisit(count, binary_descriptors))


def _revisit(count: int, binary: bool) -> LoopCandidates:
    """A cloud of points that is seen again, behind a candidate that shows another place."""
    random = np.random.default_rng(0)
    points = random.uniform((-2, -1.5, 4), (2, 1.5, 7), (count, 3))
    here, elsewhere = random.integers(0, 256, (2, count, 32), np.uint8)
    if not binary:
        vectors = random.standard_normal((2, count, 64), np.float32)
        here, elsewhere = vectors / np.linalg.norm(vectors, axis=2, keepdims=True)

    def view(number: int, x: float, descriptors: Array) -> View:
        seen = points - (x, 0, 0)
        pixels = CAMERA.project(seen) + random.normal(0, 0.3, (count, 2))
        depths = np.outer(1 / np.linalg.norm(seen, axis=1), (1, 0.01))
        features = Features(
            pixels.astype(np.float32), np.ones(count, np.float32), descriptors, depths.astype(np.float32)
        )
        pose = KeyframePose(KeyframeId("", 0, number), number, number)
        return View(pose, (CAMERA.width, CAMERA.height), CAMERA, features, Unit.SENSOR)

    prior = Prior(np.eye(4), np.eye(7), 10.0)
    candidates = Candidate(view(50, 0.0, elsewhere), 1.0), Candidate(view(1, 0.0, here), 1.0, prior)
    return LoopCandidates(view(100, 0.2, here), candidates)
