"""The camera node's inputs alone, without its process."""

from collections import Counter

import numpy as np
from sensor_msgs.msg import CompressedImage
from support.bags import messages_of, raw
from support.streams import frame, view
from support.video import video_packets

from loop_closure_ros.nodes.camera.inputs import CameraInputs
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.warning_log import WarningLog


def test_the_depth_scale_parameter_gives_the_unit_of_16_bit_depth(bench):
    config = load_config([], ["topics.depth_scale:=4000"])
    inputs = CameraInputs(bench.node, config, WarningLog(Counter()), lambda event: None)
    _, image = (each.message for each in messages_of([frame(0)]))
    depth = raw(np.full((240, 320), 10_000, np.uint16), "16UC1", image.header)
    assert np.all(inputs._cameras[0]._messages.frame(image, depth).load().depth == 2.5)


def test_h264_on_a_live_topic_is_decoded(bench):
    publisher = bench.node.create_publisher(CompressedImage, "image/compressed", 10)
    frames = []
    inputs = CameraInputs(bench.node, load_config([], ["sensor:=mono"]), WarningLog(Counter()), frames.append)

    def subscribed():
        inputs.poll()
        return publisher.get_subscription_count()

    bench.wait(subscribed)
    for packet in video_packets(map(view, (0, 0.1, 0.2))):
        publisher.publish(CompressedImage(format="h264", data=bytes(packet)))
    bench.wait(lambda: len(frames) == 3)
    assert np.abs(frames[2].load().image.astype(int) - view(0.2)).mean() < 3
