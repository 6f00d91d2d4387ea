"""The camera node's inputs alone, without its process."""

from collections import Counter

import numpy as np
from support.bags import messages_of, raw
from support.streams import frame

from loop_closure_ros.intake.troubles import Troubles
from loop_closure_ros.nodes.camera.inputs import CameraInputs
from loop_closure_ros.parameters.loading import load_config


def test_the_depth_scale_parameter_gives_the_unit_of_16_bit_depth(bench):
    config = load_config([], ["topics.depth_scale:=4000"])
    inputs = CameraInputs(bench.node, config, Troubles(Counter()), lambda event: None)
    _, image = (each.message for each in messages_of([frame(0)]))
    depth = raw(np.full((240, 320), 10_000, np.uint16), "16UC1", image.header)
    assert np.all(inputs._messages.frame(image, depth).load().depth == 2.5)
