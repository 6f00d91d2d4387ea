"""Measures the running nodes, for `loop-closure benchmark`."""

import time
from collections.abc import Iterable, Iterator
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
from rclpy.node import Node

from loop_closure_ros.nodes.common.channels import KEYFRAME_POSES
from loop_closure_ros.nodes.common.context import make_executor, ros_context
from loop_closure_ros.nodes.conversion.basics import packed
from loop_closure_ros.nodes.launching.live_process import LiveProcess
from loop_closure_ros.nodes.launching.player import Pace, Player, messages_of
from loop_closure_ros.nodes.launching.replay import replay, require_free_domain
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed
from loop_closure_ros.recordings.messages.writing import TOPICS, Outgoing
from loop_closure_ros.recordings.recording import Recording

AS_A_CAMERA = Pace(1.0, wait=False)


def measure_live(recording: Recording, config: Config) -> dict[str, Any]:
    """Play the recording as a colour camera would send it: at its own pace, whether the nodes keep up or not.

    Call `use_private_network` first.
    """
    require_free_domain()
    with TemporaryDirectory(prefix="loop-closure-benchmark-") as folder:
        result = replay(changed(config, {"map.path": f"{folder}/replay.db"}), _in_colour(recording), AS_A_CAMERA)
        start_up = _start_up(changed(config, {"map.path": f"{folder}/start_up.db"}), _in_colour(recording))
    received = int(result.camera.get("frames", 0))
    return {
        "cores": sum(result.cores.values()),
        "cores_by_node": result.cores,
        "rss_mb": result.resident_bytes / 1e6,
        "start_up_s": start_up,
        "frames": received,
        "keyframes": result.keyframes,
        "dropped": recording.frames - received + int(result.camera.get("dropped", 0)),
        "latencies_ms": [1000 * latency for latency in result.latencies],
    }


def _start_up(config: Config, messages: Iterable[Outgoing]) -> float | None:
    """Seconds from `loop-closure live`, beside a camera that is running, until its first keyframe is stored."""
    stored: list[float] = []
    with ros_context():
        node = Node("loop_closure_benchmark")
        player = Player(node, make_executor(node), config.topics, AS_A_CAMERA)
        started = time.monotonic()
        KEYFRAME_POSES.subscribe(node, lambda _: stored.append(time.monotonic() - started))
        with LiveProcess(config, ["--log-level=error"]):
            for outgoing in messages:
                player.publish(outgoing)
                if stored:
                    break
        node.destroy_node()
    return min(stored, default=None)


def _in_colour(recording: Recording) -> Iterator[Outgoing]:
    for outgoing in messages_of(recording.events()):
        if outgoing.topic == TOPICS.image:
            image = outgoing.message
            grey = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width)
            image.data = packed(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), "B")
            image.encoding = "bgr8"
            image.step = 3 * image.width
        yield outgoing
