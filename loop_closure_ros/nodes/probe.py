"""Measures the running nodes, for `loop-closure benchmark`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from loop_closure_ros.nodes.conversion.basics import packed
from loop_closure_ros.nodes.player import Pace, messages_of
from loop_closure_ros.nodes.trial import run_trial
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.recordings.message_writing import TOPICS, Outgoing
from loop_closure_ros.recordings.recording import Recording


def measure_live(recording: Recording, config: Config) -> dict[str, Any]:
    """Play the recording as a colour camera would send it: at its own pace, whether the nodes keep up or not."""
    with TemporaryDirectory(prefix="loop-closure-probe-") as folder:
        config = replace(config, map=replace(config.map, path=config.map.path or str(Path(folder, "map.db"))))
        trial = run_trial(config, _in_colour(messages_of(recording.events())), Pace(1.0, wait=False))
    received = int(trial.camera.get("frames", 0))
    return {
        "cores": sum(trial.cores.values()),
        "cores_by_node": trial.cores,
        "rss_mb": trial.resident_bytes / 1e6,
        "start_up_s": trial.start_up,
        "frames": received,
        "keyframes": trial.keyframes,
        "dropped": recording.frames - received + int(trial.camera.get("dropped", 0)),
        "latencies_ms": [1000 * latency for latency in trial.latencies],
    }


def _in_colour(messages: Iterable[Outgoing]) -> Iterator[Outgoing]:
    for outgoing in messages:
        if outgoing.topic == TOPICS.image:
            image = outgoing.message
            grey = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width)
            image.data = packed(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), "B")
            image.encoding, image.step = "bgr8", 3 * image.width
        yield outgoing
