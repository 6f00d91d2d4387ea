"""Measuring the four nodes under a camera of 30 Hz. Needs ROS 2."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from loop_closure_ros.nodes.launching.measurement import measure_live
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.recordings.recording import Stream
from loop_closure_ros.records.inputs import Frame
from loop_closure_ros.simulation.recording import simulate
from loop_closure_ros.tools.benchmark.inputs import Size, scenario

RATE = 30
FRAMES_FACTOR = 3  # A camera this fast takes more frames of the same route.


def measure_nodes(config: Config, size: Size, frames: int) -> dict[str, Any]:
    """All frames are rendered first, since rendering cannot keep the pace."""
    simulation = simulate(replace(scenario(size, config.sensor, FRAMES_FACTOR * frames), rate=RATE))
    events = [
        replace(event, load=cache(event.load)) if isinstance(event, Frame) else event for event in simulation.events()
    ]
    for event in events:
        if isinstance(event, Frame):
            event.load()
    figures = measure_live(Stream(simulation.frames, lambda: iter(events)), config)
    latencies = figures.pop("latencies_ms")
    by_node = figures.pop("cores_by_node")
    figures["loops"] = len(latencies)
    if latencies:
        figures |= {"latency_ms": float(np.mean(latencies)), "latency_p99": float(np.percentile(latencies, 99))}
    return {"size": "{}x{}".format(*size), **figures, **{f"{node}_cores": cores for node, cores in by_node.items()}}
