"""Small runs that call every compiled function. numba compiles for the types that it meets, so nothing less will do."""

import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.nodes.place import warm_up as place
from loop_closure_ros.nodes.verification import warm_up as verification
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.places.registry import built_in_names
from loop_closure_ros.recordings.messages.rvl import decode_rvl
from loop_closure_ros.simulation.recording import CAMERA, RECTIFIED, Scenario, simulate
from loop_closure_ros.simulation.routes import laps

LAP = 30  # Keyframes.
FEATURE_TYPES = ("orb", "sift")  # Binary and float descriptors. Learned ones are floats, as SIFT's are.
NETWORK_BACKENDS = ("cnn", "dinov2")  # They need weights, and share their index with gist.
EVERY_FRAME: dict[str, object] = {"keyframes.keep_all": True, "search.skip_recent": 3}


def exercises() -> dict[str, Callable[[], object]]:
    hall = Scenario(route=laps(1.6, LAP), camera=CAMERA.resized(320, 240))
    steps: dict[str, Callable[[], object]] = {
        "one camera": partial(_drive, hall, {"keyframes.max_rate": 20.0, "search.skip_recent": 10}),
        "no odometry": partial(_drive, replace(hall, route=laps(1.2, LAP), drift=None), EVERY_FRAME),
        "depth": partial(_drive, replace(hall, route=laps(1.2, LAP), depth=True), EVERY_FRAME),
        "stereo": partial(_drive, replace(hall, route=laps(0.2, LAP), T_camera_right=RECTIFIED), EVERY_FRAME),
        "float descriptors": partial(
            _drive, replace(hall, route=laps(1.2, LAP)), {**EVERY_FRAME, "features.type": "sift"}
        ),
        "the nodes": _warm_nodes_up,
        "compressed depth": partial(decode_rvl, memoryview(struct.pack("<III", 1, 1, 0x10000000))),
    }
    stretch = replace(hall, route=laps(0.3, LAP))
    for name in built_in_names():
        if name not in NETWORK_BACKENDS:
            steps[f"backend {name}"] = partial(_search_with, stretch, {"backend": name})
    steps["voting for words"] = partial(_search_with, stretch, {"backend": "bovw", "retrieval.similarity": "voting"})
    if find_spec("torch"):
        steps["learned features"] = _activate
    return steps


def _drive(scenario: Scenario, parameters: dict[str, object]) -> None:
    with Pipeline(changed(Config(), parameters)) as pipeline:
        pipeline.run(simulate(scenario).events())


def _warm_nodes_up() -> None:
    for binary_descriptors in (True, False):
        place.warm_up(binary_descriptors)
        verification.warm_up(binary_descriptors)


def _search_with(scenario: Scenario, backend: dict[str, object]) -> None:
    """Far enough for it to be trained, and to search by what it has learned."""
    for features in FEATURE_TYPES:
        with suppress(ParameterError):  # Some back ends take only one of them.
            _drive(scenario, {**EVERY_FRAME, **backend, "features.type": features, "features.count": 200})


def _activate() -> None:
    torch = import_module("torch")
    import_module("loop_closure_ros.networks.selu").Selu()(torch.from_numpy(np.zeros(1, np.float32)))
