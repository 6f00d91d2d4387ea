"""Pairing images with depth, in the orders in which a driver's messages arrive."""

import math

import pytest
from sensor_msgs.msg import Image

from loop_closure_ros.nodes.conversion.basics import header
from loop_closure_ros.recordings.messages.reading import stamp_of
from loop_closure_ros.recordings.pairing import TOLERANCE, nearest

pytest.importorskip("message_filters", reason="message_filters comes only with a ROS distribution")

from loop_closure_ros.nodes.camera import pairing

MILLISECOND = 1_000_000


@pytest.fixture
def pair(monkeypatch):
    """Gives the stamps of each image and its depth. The depth arrives `lag` frames late; None is a lost one."""
    monkeypatch.setattr(pairing, "PATIENCE_SECONDS", math.inf)

    def run(images, depths, lag):
        pairs = []

        def deliver(image, depth):
            pairs.append((stamp_of(image), depth and stamp_of(depth)))

        paired = pairing.Pairing(TOLERANCE["rgbd"], deliver)
        arrivals = [(index, paired.add_image, stamp) for index, stamp in enumerate(images)]
        arrivals += [(index + lag, paired.add_partner, stamp) for index, stamp in enumerate(depths) if stamp]
        for _, add, stamp in sorted(arrivals, key=lambda arrival: arrival[0]):
            add(Image(header=header(stamp, "camera")))
        monkeypatch.setattr(pairing, "PATIENCE_SECONDS", -1)
        paired.deliver_ready()
        return pairs

    return run


def stamps(rate, count=40, offset=0):
    return [10**9 + index * 10**9 // rate + offset for index in range(count)]


@pytest.mark.parametrize("lag", [-5.5, -0.5, 0.5, 5.5])
@pytest.mark.parametrize("offset", [-3 * MILLISECOND, 0, 7 * MILLISECOND])
@pytest.mark.parametrize("rate", [30, 60, 90])
def test_each_image_gets_the_nearest_depth_as_offline(pair, rate, offset, lag):
    images = stamps(rate)[1:]  # The first is lost, which leaves a depth over.
    depths = stamps(rate, offset=offset)
    wanted = [(stamp, depths[nearest(depths, stamp, TOLERANCE["rgbd"])]) for stamp in images]
    assert pair(images, depths, lag - 1) == wanted


@pytest.mark.parametrize("lag", [-2.5, 0.5, 2.5])
def test_a_looping_bag_with_lost_depths(pair, lag):
    images = 2 * stamps(30)
    depths = [None if index in (7, 39) else stamp for index, stamp in enumerate(images)]
    assert pair(images, depths, lag) == list(zip(images, depths, strict=True))


def test_images_do_not_pile_up_without_depth():
    delivered = []
    paired = pairing.Pairing(TOLERANCE["rgbd"], lambda image, depth: delivered.append(depth))
    for stamp in stamps(30, count=100):
        paired.add_image(Image(header=header(stamp, "camera")))
    assert len(delivered) >= 100 - pairing.MAX_WAITING_IMAGES
    assert not any(delivered)
